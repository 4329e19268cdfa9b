// The table of cases, and its search. Only one page of rows is ever in the document.

const PAGE = 20;
const RESULTS = {
  passes: ["Passes", (row) => passes(latestScore(row))],
  misses: ["Misses", (row) => row.outcomes.length > 0 && !passes(latestScore(row))],
  gained: ["Gained since its first run", (row) => latestScore(row) > row.outcomes[0]?.[1]],
  lost: ["Lost: was better before", (row) => row.outcomes.some(([, score]) => score > latestScore(row))],
  difficult: ["Difficult", (row) => row.state === "difficult"],
  failed: ["Failed to run", (row) => row.state === "failed" || row.tries[0]?.score === null],
  unrun: ["Not run", (row) => !row.outcomes.length],
};
const folded = (text) => text.normalize("NFC").toLowerCase();
let found = [];
let searched;

/** Words, and phrases in double quotes. */
const termsOf = (query) => [...folded(query).matchAll(/"([^"]+)"?|([^\s"]+)/g)].map((match) => match[1] ?? match[2]);

/** Prompts and worked examples are not searched: every case would match them. */
function searchIndex() {
  const own = ({ turns, start, feedback }) => [
    feedback,
    ...turns.slice(start).flatMap(({ text, calls }) => [text, ...calls.flat()]),
  ];
  const places = (row) => [
    row.class,
    row.input,
    row.expected,
    ...row.facts.map(([, text]) => text),
    ...row.tries.flatMap(own),
  ];
  return (searched ??= { texts: texts.map(folded), ids: cases.map(({ id }) => folded(id)), places: cases.map(places) });
}

function findCases() {
  const tests = termsOf(view.q).map((term) => {
    const { texts, ids, places } = searchIndex();
    const holds = texts.map((text) => text.includes(term));
    return (_, at) => ids[at].includes(term) || places[at].some((place) => holds[place]);
  });
  if (view.split) tests.push((row) => row.split === view.split);
  if (view.class) tests.push((row) => className(texts[row.class]) === view.class);
  if (Object.hasOwn(RESULTS, view.result)) tests.push(RESULTS[view.result][1]);
  return cases.filter((row, at) => tests.every((test) => test(row, at)));
}

function caseSection() {
  if (!cases.length) return null;
  const refine = (name) => (event) => {
    Object.assign(view, { [name]: event.target.value, page: 0 });
    drawResults(results);
    saveSoon();
  };
  const filter = (name, all, options) => {
    // A link may name what this report does not have, and the reader must still be able to see and undo that.
    if (view[name] && !options.some(([value]) => value === view[name])) options.push([view[name], view[name]]);
    const option = ([value, words]) => h("option", { value, selected: value === view[name] }, words);
    const settings = { id: `filter-${name}`, "aria-label": name, onchange: refine(name) };
    return (options.length > 1 || view[name]) && h("select", settings, [["", all], ...options].map(option));
  };
  const distinct = (read) => [...new Set(cases.map(read))].sort().map((value) => [value, value]);
  const tallies = Object.entries(RESULTS).map(([name, [words, test]]) => [name, words, cases.filter(test).length]);
  const search = {
    id: "search",
    type: "search",
    value: view.q,
    "aria-label": "Search the cases",
    autocomplete: "off",
    spellcheck: "false",
  };
  const results = h("div.stack");
  drawResults(results);
  return card(
    "cases",
    "Cases",
    cases.length < caseCount &&
      h("span.note.warn", `${whole(cases.length)} of ${whole(caseCount)} are here, misses first`),
    h(
      "div.row.filters",
      h("input", {
        ...search,
        placeholder: "Search ids, inputs, replies and feedback",
        oninput: refine("q"),
        onfocus: () => setTimeout(searchIndex),
      }),
      filter(
        "result",
        "Any result",
        tallies.filter(([, , number]) => number).map(([name, words]) => [name, words]),
      ),
      filter(
        "split",
        "All splits",
        distinct((row) => row.split),
      ),
      filter(
        "class",
        "All classes",
        distinct((row) => className(texts[row.class])),
      ),
    ),
    results,
  );
}

function showCases(filters) {
  update("cases", { q: "", split: "", class: "", result: "", page: 0, ...filters });
  byId("cases").scrollIntoView();
}

function drawResults(holder) {
  found = findCases();
  const pages = Math.ceil(found.length / PAGE);
  view.page = Math.max(0, Math.min(view.page, pages - 1));
  const rows = found.slice(view.page * PAGE, (view.page + 1) * PAGE);
  const turn = (id, words, page) => {
    const onclick = () => {
      view.page = page;
      drawResults(holder);
      byId(id).focus({ preventScroll: true });
      saveSoon();
    };
    return h("button", { id, onclick, disabled: page < 0 || page >= pages }, words);
  };
  const nothing = empty("No case matches. ", h("button.link", { onclick: () => showCases({}) }, "Show them all"));
  const range = pages > 1 && `${whole(view.page * PAGE + 1)} to ${whole(view.page * PAGE + rows.length)} of `;
  fill(
    holder,
    h("div.results", { "--rows": Math.min(cases.length, PAGE) }, rows.length ? caseTable(rows) : nothing),
    h(
      "div.row",
      h("span.note", { id: "found", role: "status" }, range, count(found.length, "case")),
      h(
        "div.row.push",
        cases.length > PAGE && [turn("page-back", "Previous", view.page - 1), turn("page-on", "Next", view.page + 1)],
      ),
    ),
  );
}

const scoredSystems = [...new Set(cases.flatMap(({ outcomes }) => outcomes.map(([place]) => place)))].sort(
  (a, b) => a - b,
);
/** The first and the last few. */
const outcomeColumns = scoredSystems.filter((_, order) => order === 0 || order >= scoredSystems.length - 4);
/** A column that is empty, or would only repeat another, is left out. */
const textColumns = [
  ...(cases.some((row) => row.class !== row.expected) ? [["class.wide", "class", (row) => texts[row.class]]] : []),
  ["input", "input", (row) => texts[row.input]],
  ["answer.wide", "expected", (row) => texts[row.expected]],
  ["answer.wide", "latest reply", (row) => (row.tries[0] ? replyOf(row.tries[0]) : "")],
].filter(([, , read]) => cases.some(read));

function replyOf({ turns, start }) {
  const last = turns.slice(start).findLast(({ role }) => role === "assistant");
  return last ? texts[last.text] || last.calls.map(([name]) => `${texts[name]}(…)`).join(", ") : "";
}

function caseTable(rows) {
  const terms = termsOf(view.q);
  const scoreOn = (row, place) => row.outcomes.find(([at]) => at === place)?.[1];
  const columns = [
    { title: "id", kind: "id", cell: ({ id }) => h("button.link.clip", { title: id }, excerpt(id, terms)) },
    { title: "split", kind: "split.soft.wide", cell: (row) => row.split },
    ...textColumns.map(([kind, title, read]) => ({ title, kind, cell: (row) => excerpt(read(row), terms) })),
    ...outcomeColumns.map((at) => ({ title: systems[at], kind: "outcome.wide", cell: (row) => mark(scoreOn(row, at)) })),
    { kind: "outcome.latest", cell: (row) => mark(latestScore(row)) },
  ];
  return caseList(rows, columns, (row) => openCase(row.id));
}
