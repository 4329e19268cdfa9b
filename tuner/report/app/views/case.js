// The open case in the view of cases.

/** The reasons that a list's line names too. */
const URGENT = {
  disagreement: ["disputed", "violet"],
  difficult: ["difficult", "bad"],
  label: ["label", "warn"],
  judge: ["judge", "warn"],
};
const EDITORS = {
  expected: ["Expected answer", "Enter saves. Shift+Enter begins a new line."],
  rubric: ["Rubric, one criterion a line", "Ctrl+Enter saves."],
};

function casePanel(row) {
  const item = row && desk.cases.get(row.id);
  const undo = keyButton("undo", "Undo", "u", undoLast, !desk.done.length);
  const head = h(
    "header.row",
    row && h("h2.clip", { id: "case-name" }, row.id),
    item && [badge(item.split), item.class && item.class !== item.expected && badge(shorten(item.class, 30))],
    item?.retired ? badge("retired", "warn") : item?.needs_review && badge("needs review", "warn"),
    h("div.row.push", undo, stepButtons(desk.place, desk.rows.length, goTo)),
  );
  if (!row) return [head, endOfList()];
  if (!item) return [head, empty(item === null ? "This case is no longer in the project." : "Loading…")];
  const reply = item.replies.find(({ id }) => id === desk.reply) ?? firstReply(item, row);
  desk.reply = reply?.id;
  const why = row.reasons.filter(([kind]) => kind !== "ungraded").map(([, sentence]) => sentence);
  return [
    head,
    h(
      "div.stack.body",
      why.length > 0 && h("p.why", { id: "why" }, why.join(" ")),
      item.logged?.system &&
        h("details.prompt", h("summary.row.note", "Logged system prompt"), h("p.text", item.logged.system)),
      asked(item),
      item.replies.length > 1 && replyChoice(item, reply),
      reply ? replyBlock(item, reply) : h("p.soft", noReply(item)),
      h("div.wanted.stack", desk.editing ? editor(item, desk.editing) : [wanted(item), editButtons(item, reply)]),
    ),
    reply && !desk.editing && caseVerdict(item, reply),
  ];
}

function endOfList() {
  if (desk.cut) return h("p.empty", h("button", { onclick: () => listCases() }, "List the next cases"));
  if (desk.rows.length) return empty("That was the last case of this list.");
  const filtered = desk.filter.search || desk.filter.split || desk.filter.show !== "new";
  return filtered
    ? empty("No case matches.")
    : empty("No case is waiting for you. Add some with ", h("code", "tuner dataset add"), ".");
}

function noReply({ split }) {
  if (split === "test") return "Replies to test cases are rated blind, in an audit.";
  return ["No version has replied to this case on this machine. ", h("code", "tuner eval"), " makes replies to rate."];
}

const isDisputed = ({ ratings }) => new Set(ratings.map(({ passed }) => passed)).size > 1;

/** The reply that raters dispute, or the one that a trace is listed for, or else the latest. */
function firstReply({ replies }, { reasons }) {
  const disputed = replies.find(isDisputed);
  return disputed ?? ((reasons[0]?.[0] === "trace" && replies.find(({ source }) => source === "logged")) || replies[0]);
}

function replyChoice({ replies }, open) {
  const next = replies[(replies.indexOf(open) + 1) % replies.length];
  const button = (reply) => {
    const onclick = () => ((desk.reply = reply.id), drawDesk());
    return h("button", { onclick, "aria-pressed": String(reply === open), "data-next": reply === next }, reply.source);
  };
  return h("div.row", { id: "replies" }, h("span.note", "Reply"), h("div.choice", replies.map(button)), kbd("v"));
}

function replyBlock(item, { turns, source, grade, ratings }) {
  const logged = source === "logged" && item.logged;
  const remark = (mark, text) => h("div.remark", mark, h("span.text.soft", text));
  const feedback = ({ name, value, comment }) => {
    const score = typeof value === "string" || value === null ? value : JSON.stringify(value);
    return remark(
      badge("logged feedback"),
      [[name, score].filter(Boolean).join(": "), comment].filter(Boolean).join(" · "),
    );
  };
  // Agreement means something only if each gave a verdict before seeing the other's.
  const sees = ratings.some(({ rater }) => rater === session.rater) || isDisputed({ ratings });
  const origin = {
    logged: ["Logged reply", logged?.model].filter(Boolean).join(" · "),
    rated: "A reply that was rated",
  };
  return [
    conversation(turns),
    h(
      "div.stack.remarks",
      item.replies.length === 1 && h("p.note", origin[source] ?? `Reply of ${source}`),
      logged?.error && remark(badge("error", "bad"), logged.error),
      grade &&
        remark(
          grade.passed === null ? badge("No grade", "warn") : verdictBadge(grade.passed, "The grader"),
          grade.feedback,
        ),
      sees &&
        ratings.map(({ rater, passed, note }) =>
          remark(verdictBadge(passed, rater === session.rater ? "You" : rater), note),
        ),
      !sees &&
        ratings.length > 0 &&
        h("p.note", `Rated by ${count(ratings.length, "other")}. Their verdicts show after yours.`),
      logged && logged.feedback.map(feedback),
    ),
  ];
}

function editButtons(item, reply) {
  const open = (field, text) => {
    if (text) drafts.set(`${item.id} ${field}`, text);
    desk.editing = field;
    drawDesk();
    const box = byId("editor");
    box.focus();
    box.setSelectionRange(field === "expected" && box.value.length < 80 ? 0 : box.value.length, box.value.length);
  };
  return h(
    "div.row",
    keyButton("edit-expected", item.expected ? "Correct the answer" : "Write an answer", "e", () => open("expected")),
    reply?.text &&
      reply.text !== item.expected &&
      keyButton("adopt", "Start from this reply", "a", () => open("expected", reply.text)),
    keyButton("edit-rubric", item.rubric ? "Edit the rubric" : "Write a rubric", "r", () => open("rubric")),
    keyButton("retire", item.retired ? "Bring back" : "Retire", "x", () => retireCase(item)),
  );
}

function editor(item, field) {
  const [title, help] = EDITORS[field];
  const done = () => editCase(item, field, box.value.trim());
  const onkeydown = (event) => {
    const saves =
      event.key === "Enter" && (event.ctrlKey || event.metaKey || (field === "expected" && !event.shiftKey));
    if (event.isComposing || !(saves || event.key === "Escape")) return;
    event.preventDefault();
    if (saves) done();
    else closeEditor(item, field, true);
  };
  const box = draftBox("editor", `${item.id} ${field}`, item[field], { rows: 3, onkeydown });
  return [
    h("label", { for: "editor" }, h("b", title)),
    box,
    h(
      "div.row",
      h("button.primary", { onclick: done }, "Save"),
      h("button", { onclick: () => closeEditor(item, field) }, "Cancel"),
      h("span.note.wide", help),
      field === "rubric" && h("span.note.warn", item.judge_hint),
    ),
  ];
}

function closeEditor(item, field, keepDraft = false) {
  if (!keepDraft) drafts.delete(`${item.id} ${field}`);
  desk.editing = null;
  drawDesk();
}

function caseVerdict(item, reply) {
  const mine = reply.ratings.find(({ rater }) => rater === session.rater);
  const ungraded = item.needs_review && (mine?.passed === false || !reply.approval);
  const hints = [
    ungraded ? "Write an answer or a rubric, so that this case can be graded." : reply.approval,
    item.split !== "train" && "This case is held out, so your note will not steer tuning.",
  ];
  return h(
    "div.stack.foot",
    hints.some(Boolean) && h("p.note", { id: "hint" }, hints.filter(Boolean).join(" ")),
    verdictBox(`${item.id} note`, mine, (passed, note) => rateCase(item, reply, passed, note)),
  );
}
