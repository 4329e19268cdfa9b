// One case, with its trajectories.

const FINISHES = { length: "cut off at max_tokens", limit: "over its limit", filtered: "filtered" };

function openCase(id) {
  const [dialog, row] = [byId("case"), caseById.get(id)];
  if (!row) return dialog.close();
  const focused = document.activeElement?.id;
  view.case = id;
  const step = (name, words, sign, by) =>
    h(
      "button",
      { id: name, "aria-label": words, title: words, disabled: !neighbour(by), onclick: () => stepCase(by) },
      sign,
    );
  const outcomes = row.outcomes.map(([place, score]) => h("span", `${systems[place]} `, mark(score)));
  fill(
    dialog,
    h(
      "header.row",
      h("h2.clip", { id: "case-name" }, id),
      step("case-back", "Previous case", "←", -1),
      step("case-on", "Next case", "→", 1),
      h("button", { id: "case-close", onclick: () => dialog.close() }, "Close"),
    ),
    h(
      "div.stack",
      h("div.row", badge(row.split), row.state in STATES && badge(row.state, STATES[row.state])),
      facts([
        ["Class", texts[row.class]],
        ["Input", texts[row.input]],
        ["Expected", texts[row.expected]],
        ...row.facts.map(([title, text]) => [title, texts[text]]),
        ...caseFacts.flatMap((more) => more(row)),
        ["Results", outcomes.length > 0 && h("div.row", outcomes)],
      ]),
      row.tries.length > 0 && h("h3", "Tries"),
      inOrder(row.tries).map((result, place) => tryFold(result, `try-${id}-${result.on}`, place === 0)),
      triesNote(row),
    ),
  );
  if (!dialog.open) dialog.showModal();
  dialog.scrollTo(0, 0);
  (dialog.contains(byId(focused)) && !byId(focused).disabled ? byId(focused) : dialog).focus();
  saveSoon();
}

function neighbour(by) {
  const place = found.indexOf(caseById.get(view.case));
  return place < 0 ? undefined : found[place + by];
}

function stepCase(by) {
  if (neighbour(by)) openCase(neighbour(by).id);
}

/** Versions from the latest back, and then candidates. */
const inOrder = (tries) => tries.toSorted((a, b) => systems.indexOf(b.on) - systems.indexOf(a.on));

function triesNote({ stored, tries, outcomes }) {
  if (stored > tries.length) {
    return h(
      "p.note",
      `${tries.length} of ${count(stored, "try", "tries")} shown. `,
      h("code", "tuner show"),
      " with this id has them all.",
    );
  }
  return (
    !stored && h("p.note", outcomes.length ? "Its tries are on the machine that ran them." : "It has not been run.")
  );
}

function tryFold(result, id, begins) {
  const { score, passed, turns, start, tokens, seconds, stage, parts } = result;
  const [word, tone] = score === null ? ["failed to run", "warn"] : passed ? ["passed", "good"] : ["missed", "bad"];
  const finish = FINISHES[texts[result.finish]];
  const summary = [
    h("b", result.on),
    badge(score > 0 && score < 1 ? `${word} with ${score.toFixed(2)}` : word, tone),
    h("span.note.clip", [stage, count(tokens, "token"), ...(seconds > 0 ? [`${seconds} s`] : [])].join(" · ")),
  ];
  const before = () => conversation(turns.slice(0, start).map(spelledOut));
  const grade = [
    finish && h("p", badge(finish, "warn")),
    result.feedback > 0 && h(`p.text.${tone}`, texts[result.feedback]),
    parts.length > 0 && facts(parts.map(([name, value]) => [shorten(texts[name], 40), value])),
  ];
  const body = () =>
    h(
      "div.stack",
      start > 0 &&
        fold("before", `${id}-before`, start > 1 ? `Prompt and ${count(start - 1, "example turn")}` : "Prompt", before),
      conversation(turns.slice(start).map(spelledOut)),
      grade.some(Boolean) &&
        h("div.turn.grade", h("span.note", score === null ? "error" : "grade"), h("div.stack", grade)),
    );
  return fold("try", id, summary, body, begins);
}

function prepareDialog() {
  const dialog = byId("case");
  dialog.addEventListener("close", () => {
    if (!dialog.open) view.case = "";
    save();
  });
  dialog.addEventListener(
    "pointerdown",
    ({ clientX }) => clientX < dialog.getBoundingClientRect().left && dialog.close(),
  );
  dialog.addEventListener("keydown", ({ key, altKey, metaKey, shiftKey }) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (by && !(altKey || metaKey || shiftKey)) stepCase(by);
  });
}
