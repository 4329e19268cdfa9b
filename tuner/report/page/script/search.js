// Finding cases. Whatever a search matches is shown in the case's row, so that no row is there without a reason.

const RESULTS = {
  passes: [`Passes on ${head?.name}`, (row) => passes(latestScore(row))],
  misses: [`Misses on ${head?.name}`, (row) => given(latestScore(row)) && !passes(latestScore(row))],
  gained: ["Gained since its first run", (row) => latestScore(row) > row.outcomes[0]?.[1]],
  lost: ["Lost: was better before", (row) => row.outcomes.some(([, score]) => score > latestScore(row))],
  difficult: ["Difficult", (row) => row.state === "difficult"],
  failed: ["Failed to run", (row) => row.state === "failed" || row.tries[0]?.score === null],
  unrun: [`Not run on ${head?.name}`, (row) => !given(latestScore(row)) && !needsReview(row)],
  review: ["Needs review", needsReview],
  rejected: ["Failed by a person", (row) => row.ratings?.some((rating) => !rating.passed)],
};
const folded = (text) => text.normalize("NFC").toLowerCase();
let searched;

/** Words, and phrases in double quotes. */
const termsOf = (query) => [...folded(query).matchAll(/"([^"]+)"?|([^\s"]+)/g)].map((match) => match[1] ?? match[2]);

/** The try or the logged trace whose reply stands in the table. */
const shownTry = (row) => row.tries[0] ?? row.logged;

/** Pairs of a title and a place in `texts`. Prompts and few-shot examples are left out: every case would match them. */
function searchedTexts(row, everyTry) {
  const ofTry = (result) => {
    const of = result === shownTry(row) ? "" : ` of ${result.on}`;
    const own = result.turns.slice(result.start);
    const inTurn = ({ role, text, calls }) => [
      [{ assistant: "reply", tool: "tool result" }[role] ?? "input", text],
      ...calls.flat().map((place) => ["tool call", place]),
    ];
    return [...own.flatMap(inTurn), ["feedback", result.feedback]].map(([title, place]) => [title + of, place]);
  };
  return [
    ["input", row.input],
    ["expected", row.expected],
    ["class", row.class],
    ...row.facts.map(([title, place]) => [title.toLowerCase(), place]),
    ...(row.ratings ?? []).map(({ note }) => ["rating", note]),
    ...(everyTry ? [...row.tries, row.logged] : [shownTry(row)]).filter(Boolean).flatMap(ofTry),
  ];
}

function searchIndex() {
  const places = (everyTry) => cases.map((row) => searchedTexts(row, everyTry).map(([, place]) => place));
  return (searched ??= {
    texts: texts.map(folded),
    ids: cases.map(({ id }) => folded(id)),
    shown: places(false),
    all: places(true),
  });
}

function findCases(everyTry) {
  const tests = termsOf(view.q).map((term) => {
    const { texts, ids, shown, all } = searchIndex();
    const holds = texts.map((text) => text.includes(term));
    return (_, at) => ids[at].includes(term) || (everyTry ? all : shown)[at].some((place) => holds[place]);
  });
  if (view.split) tests.push((row) => row.split === view.split);
  if (view.class) tests.push((row) => className(texts[row.class]) === view.class);
  if (Object.hasOwn(RESULTS, view.result)) tests.push(RESULTS[view.result][1]);
  return cases.filter((row, at) => tests.every((test) => test(row, at)));
}

/** A line for each text that holds a term which the row's id and the start of its input do not show. */
function matchLines(row, terms) {
  const shown = folded(`${row.id}\n${texts[row.input].slice(0, 40)}`);
  const lines = new Map();
  for (const term of terms.filter((term) => !shown.includes(term))) {
    const [title, place] = searchedTexts(row, true).find(([, at]) => searchIndex().texts[at].includes(term)) ?? [];
    const isFirstInInput = title === "input" && place === row.input && terms.length === 1;
    if (title && !isFirstInInput) lines.set(term, h("p.note.clip.match", `${title}: `, excerpt(texts[place], [term])));
  }
  return [...lines.values()];
}
