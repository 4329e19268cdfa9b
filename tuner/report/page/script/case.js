// One case, with its tries, its logged trace and its ratings.

const FINISHES = {
  length: "cut off at max_tokens",
  limit: "over its limit",
  filtered: "blocked by the provider's content filter",
  too_long: "stopped early, as too long to be the answer",
};

/** Opens a case so that Back closes it. With a version or a candidate, it opens at that one's try. */
function openCase(id, entry) {
  const isNew = !byId("case").open;
  if (isNew) save();
  drawCase(id, entry);
  save(isNew);
}

function drawCase(id, entry) {
  const [dialog, row] = [byId("case"), caseById.get(id)];
  view.case = row ? id : "";
  if (!row) return dialog.close();
  const focused = document.activeElement?.id;
  const step = (name, words, sign, by) =>
    h(
      "button",
      { id: name, "aria-label": words, title: words, disabled: !neighbour(by), onclick: () => stepCase(by) },
      sign,
    );
  fill(
    dialog,
    h(
      "header.row",
      h("h2.clip", { id: "case-name" }, id),
      step("case-back", "Previous case", "←", -1),
      step("case-on", "Next case", "→", 1),
      h("button", { id: "case-close", onclick: () => dialog.close() }, "Close"),
    ),
    h("div.stack", aboutCase(row), peoplesRatings(row), triesOf(row, entry), loggedTrace(row)),
  );
  if (!dialog.open) dialog.showModal();
  dialog.scrollTo(0, 0);
  (dialog.contains(byId(focused)) && !byId(focused).disabled ? byId(focused) : dialog).focus();
  saveSoon();
}

function aboutCase(row) {
  const outcomes = row.outcomes.map(([place, score]) => h("span", `${systems[place]} `, mark(score)));
  const review = "Nothing grades this case yet. In `tuner review`, approve its reply or write an answer or a rubric.";
  return [
    h(
      "div.row",
      badge(splitName(row.split), needsReview(row) ? "warn" : "soft"),
      row.state in STATES && badge(row.state, STATES[row.state]),
    ),
    needsReview(row) && h("p.note", withCode(review)),
    facts([
      ["Class", texts[row.class]],
      ["Input", texts[row.input]],
      ["Expected", texts[row.expected]],
      ...row.facts.map(([title, text]) => [title, texts[text]]),
      ...caseFacts.flatMap((more) => more(row)),
      ["Results", outcomes.length > 0 && h("div.row", outcomes)],
    ]),
  ];
}

function neighbour(by) {
  const place = found.indexOf(caseById.get(view.case));
  return place < 0 ? undefined : found[place + by];
}

function stepCase(by) {
  if (neighbour(by)) openCase(neighbour(by).id);
}

/** Makes a test for the tries of a version or a candidate, which may stand under another name of the same content. */
function isTryOf({ hash }) {
  const names = [...data.versions, ...data.candidates].filter((each) => each.hash === hash).map(({ name }) => name);
  return ({ on }) => names.includes(on.split(" ")[0]);
}

/** The try that a link asked for, then versions from the latest back, and then the others. */
function triesOf(row, entry) {
  const asked = entry && row.tries.find(isTryOf(entry));
  const rank = (result) => (result === asked ? systems.length : systems.indexOf(result.on));
  const tries = row.tries.toSorted((a, b) => rank(b) - rank(a));
  const age = (result) => row.tries.filter(({ on }) => on === result.on).indexOf(result);
  const idOf = (result) => `try-${row.id}-${result.on}-${age(result)}`;
  if (asked) view.open[idOf(asked)] = true;
  return [
    tries.length > 0 && h("h3", "Tries"),
    entry && !asked && tries.length > 0 && h("p.note", `Its try on ${entry.name} is not in this report.`),
    tries.map((result, place) => tryFold(result, idOf(result), place === 0, age(result) > 0)),
    !needsReview(row) && triesNote(row),
  ];
}

function triesNote({ stored, tries, outcomes }) {
  if (stored > tries.length) {
    const shown = `${tries.length} of ${count(stored, "try", "tries")} shown.`;
    return h("p.note", withCode(`${shown} \`tuner show\` with this id has them all.`));
  }
  return (
    !stored && h("p.note", outcomes.length ? "Its tries are on the machine that ran them." : "It has not been run.")
  );
}

function tryFold(result, id, begins, isEarlier) {
  const { on, score, passed, tokens, seconds, parts } = result;
  const [word, tone] = score === null ? ["failed to run", "warn"] : passed ? ["passed", "good"] : ["missed", "bad"];
  const finish = FINISHES[texts[result.finish]];
  const [name] = on.split(" ");
  const candidate = data.candidates.findLast((each) => each.name === name);
  const kept = candidate?.version ? `became ${candidate.version}` : candidate && stateInWords(candidate);
  const summary = [
    h("b", on),
    isEarlier && h("span.soft", "earlier"),
    badge(score > 0 && score < 1 ? `${word} with ${score.toFixed(2)}` : word, tone),
    (kept || on === head?.name) && h("span.soft", kept ? `candidate, ${kept}` : "in place"),
    h("span.note.clip", count(tokens, "token"), seconds > 0 && ` · ${seconds} s`),
  ];
  const part = ([name, value]) => h("div.part", partMark(value), h("span.text", texts[name]));
  const body = () =>
    h(
      "div.stack",
      dialogue(result, id),
      remark("confidence", sureness(result)),
      remark(
        score === null ? "error" : "grade",
        finish && h("p", badge(finish, "warn")),
        result.feedback > 0 && h(`p.text.${tone}`, texts[result.feedback]),
        parts.length > 0 && h("div", parts.map(part)),
      ),
    );
  return fold("try", id, summary, body, begins);
}

/** A part may be a reward, which can be any number. */
const partMark = (value) => (value === 0 || value === 1 ? outcomeMark(value) : h("span.soft", String(value)));

const remark = (title, ...lines) =>
  lines.some(Boolean) && h("div.turn.grade", h("span.note", title), h("div.stack", lines));

function sureness({ confidence, first_confidence: first = confidence, handed_on: handedOn }) {
  if (handedOn === undefined) return given(confidence) && h("p", `The model was ${percent(confidence)} sure.`);
  const sure = given(first) ? `was ${percent(first)} sure` : "gave no confidence";
  return h(
    "p",
    `The cascade's first agent ${sure}, ${handedOn ? "so the second one answered" : "and its answer stood"}.`,
  );
}

function dialogue({ turns, start }, id) {
  const title = start > 1 ? `Prompt and ${count(start - 1, "example turn")}` : "Prompt";
  return [
    start > 0 && fold("before", `${id}-before`, title, () => conversation(turns.slice(0, start).map(spelledOut))),
    conversation(turns.slice(start).map(spelledOut)),
  ];
}

function loggedTrace({ id, logged, tries }) {
  if (!logged) return null;
  const summary = [h("b", "Logged"), h("span.soft", "not graded"), h("span.note.clip", texts[logged.source])];
  const body = () =>
    h(
      "div.stack",
      logged.left_out > 0 &&
        h(
          "p.note",
          `${count(logged.left_out, "earlier turn is", "earlier turns are")} left out, to keep this file small.`,
        ),
      dialogue(logged, `logged-${id}`),
      remark("error", logged.error > 0 && h("p.text.warn", texts[logged.error])),
      remark("feedback", logged.feedback > 0 && h("p.text", texts[logged.feedback])),
    );
  return [h("h3", "From the imported trace"), fold("try", `logged-${id}`, summary, body, !tries.length)];
}

function peoplesRatings({ id, ratings }) {
  const rated = ({ rater, passed, note, turns }, place) => {
    const summary = [
      h("b.clip", texts[rater]),
      passed ? badge("pass", "good") : badge("fail", "bad"),
      h("span.note.clip", texts[note]),
    ];
    const body = () =>
      h("div.stack", conversation(turns.map(spelledOut)), remark("note", note > 0 && h("p.text", texts[note])));
    return fold("try", `rating-${id}-${place}`, summary, body);
  };
  return ratings && [h("h3", "People's ratings"), ratings.map(rated)];
}

function prepareDialog() {
  const dialog = byId("case");
  dialog.addEventListener("close", () => {
    if (dialog.open || !view.case) return;
    view.case = "";
    clearTimeout(saving);
    if (history.state?.pushed) history.back();
    else save();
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
