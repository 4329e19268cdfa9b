// Rating an audit's replies. The page is never told which version gave one, or how it was graded.

const sample = { audit: "", items: [], place: 0, done: [] };

async function drawAudit(params) {
  const audits = await api("audits");
  if (!audits.length) {
    const about =
      "An audit has people rate two versions' test replies, without knowing which is which. Begin one with ";
    return h("div.narrow", card("no-audit", "Audit", null, empty(about, h("code", "tuner audit A B --size 200"), ".")));
  }
  const { id: audit } =
    audits.find(({ id }) => id === params.get("id")) ??
    audits.findLast(({ size, rated }) => rated < size) ??
    audits.at(-1);
  const [items, done] = await Promise.all([api("audit_replies", { audit }), api("done", { audit })]);
  Object.assign(sample, { audit, items, done, panel: h("section.card", { id: "case" }) });
  showItem(nextUnrated(-1));
  const link = ({ id, size, rated }, place) =>
    h(
      id === audit ? "b" : "a",
      { href: id !== audit && `#audit?id=${id}` },
      `Audit ${place + 1} (${rated} of ${size})`,
    );
  return h("div.narrow.stack", audits.length > 1 && h("nav.row", audits.map(link)), sample.panel);
}

/** The next reply that this rater has not rated, coming round to skipped ones. Past the end if there is none. */
function nextUnrated(after) {
  const left = sample.items.flatMap(({ mine }, place) => (mine ? [] : [place]));
  return left.find((place) => place > after) ?? left[0] ?? sample.items.length;
}

function showItem(place) {
  const { items, done, panel } = Object.assign(sample, { place });
  const [item, rated] = [items[place], items.filter(({ mine }) => mine).length];
  const steps = [keyButton("undo", "Undo", "u", undoBlind, !done.length), stepButtons(place, items.length, showItem)];
  const reference = item && wanted(item);
  fill(
    panel,
    h(
      "header.row",
      h("h2", item ? `Reply ${place + 1} of ${items.length}` : "Audit"),
      h("span.note", { id: "progress" }, `${whole(rated)} rated by you`),
      h("div.row.push", steps),
      meter([[rated / items.length, "blue"]]),
    ),
    item
      ? [
          h("div.stack.body", asked(item), conversation(item.turns), reference && h("div.wanted", reference)),
          h(
            "div.stack.foot",
            h("p.note", "You are not shown which version gave this reply, or how it was graded."),
            verdictBox(`${item.id} note`, item.mine, (passed, note) => rateBlind(item, passed, note)),
          ),
        ]
      : auditEnd(items.length - rated),
  );
  scrollTo(0, 0);
}

function rateBlind(item, passed, note) {
  const what = `${passed ? "Pass" : "Fail"} reply ${sample.place + 1} of the audit`;
  const id = save("rate_blind", { audit: sample.audit, item: item.id, passed, note }, what, note);
  sample.done.push({ id, of: item.id, mark: passed ? "passed" : "failed", note });
  item.mine = { passed, note };
  showItem(nextUnrated(sample.place));
}

function undoBlind() {
  const { id, of, note } = sample.done.pop();
  save("undo", { undoes: id }, "Undo a rating of the audit");
  const place = sample.items.findIndex((item) => item.id === of);
  if (place < 0) return showItem(sample.place); // It was in an earlier sample.
  const earlier = sample.done.findLast((action) => action.of === of);
  sample.items[place].mine = earlier && { passed: earlier.mark === "passed", note: earlier.note };
  if (note) drafts.set(`${of} note`, note);
  showItem(place);
}

function auditEnd(left) {
  const goOn = () => showItem(nextUnrated(-1));
  if (left) return h("p.empty", h("button", { onclick: goOn }, `Rate the ${count(left, "reply", "replies")} left`));
  const reveal = async () => {
    await sending;
    if (outbox.length) return; // The banner says why, and a result without those ratings would be another.
    const result = await api("audit_result", { id: sample.audit }).catch((error) => ({ summary: error.message }));
    fill(
      end,
      h("p", { id: "result" }, auditBadge(result), " ", h("b", result.summary)),
      result.remarks?.map((remark) => h("p", remark)),
    );
  };
  const end = h(
    "div.empty.stack",
    h("p", "You have rated every reply. A verdict that you change after seeing the result widens its interval."),
    h("p", h("button.primary", { id: "reveal", onclick: reveal }, "Show the result")),
  );
  return end;
}

addView({ id: "audit", title: "Audit", order: 20, draw: drawAudit, keys: VERDICT_KEYS });
