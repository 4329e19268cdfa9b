// The table of cases. Only one page of rows is ever in the document.

const PAGE = 20;
let found = [];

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
  const distinct = (read, name = String) => [...new Set(cases.map(read))].sort().map((value) => [value, name(value)]);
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
        distinct((row) => row.split, splitName),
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
  update("cases", { ...Object.fromEntries(FILTERS.map((name) => [name, ""])), page: 0, ...filters });
  byId("cases").scrollIntoView();
}

function drawResults(holder) {
  found = findCases(view.replies === "all");
  const elsewhere = view.q && view.replies !== "all" ? findCases(true).length - found.length : 0;
  const scope = (replies, words) =>
    h("p.note", h("button.link", { id: "scope", onclick: () => update("cases", { replies, page: 0 }) }, words));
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
    elsewhere > 0 &&
      scope("all", `Also show ${count(elsewhere, "case")} where an earlier or a candidate's reply matches`),
    view.q && view.replies === "all" && scope("", "Search only the latest replies"),
    h("div.results", { "--rows": Math.min(cases.length, PAGE) }, rows.length ? caseTable(rows) : nothing),
    h(
      "div.row",
      h("span.note", { id: "found", role: "status" }, range, count(found.length, "case")),
      outcomeColumns.length > 0 &&
        h(
          "span.row.note.wide",
          [
            [1, "passed"],
            [0, "missed"],
            [undefined, "not run"],
          ].map(([score, words]) => h("span", mark(score), ` ${words}`)),
          isPartial && h("span", "a number is a partial score"),
        ),
      h(
        "div.row.push",
        cases.length > PAGE && [turn("page-back", "Previous", view.page - 1), turn("page-on", "Next", view.page + 1)],
      ),
    ),
  );
}

const scoredSystems = [...new Set(cases.flatMap(({ outcomes }) => outcomes.map(([place]) => place)))];
if (scoredSystems.length && !scoredSystems.includes(systems.length - 1)) scoredSystems.push(systems.length - 1);
scoredSystems.sort((a, b) => a - b);
/** The first and the last few, of which the last is the version in place. */
const outcomeColumns = scoredSystems.filter((_, order) => order === 0 || order >= scoredSystems.length - 4);
const isPartial = cases.some(({ outcomes }) => outcomes.some(([, score]) => score > 0 && !passes(score)));
const hasLongReplies =
  cases.filter((row) => shownTry(row) && replyOf(shownTry(row)).length > 40).length > cases.length / 4;
/** A column that is empty, or would only repeat another, is left out. */
const textColumns = [
  ...(cases.some((row) => row.class !== row.expected) ? [["class.wide", "class", (row) => texts[row.class]]] : []),
  ["input", "input", (row) => texts[row.input]],
  ["answer.wide", "expected", (row) => texts[row.expected]],
  [
    `reply.wide.${hasLongReplies ? "" : "answer"}`,
    "latest reply",
    (row) => (shownTry(row) ? replyOf(shownTry(row)) : ""),
  ],
].filter(([kind, , read]) => kind === "input" || cases.some(read));

function replyOf({ turns, start }) {
  const last = turns.slice(start).findLast(({ role }) => role === "assistant");
  return last ? texts[last.text] || last.calls.map(([name]) => `${texts[name]}(…)`).join(", ") : "";
}

/** Says whose reply it is, unless it is that of the version in place. */
function replySource(row) {
  const on = row.tries[0]?.on ?? (row.logged && "logged");
  return on && on !== head?.name && h("span.soft", `${on}: `);
}

function caseTable(rows) {
  const terms = termsOf(view.q);
  const text = ([kind, title, read]) => ({
    title,
    kind,
    cell: (row) => [
      kind.includes("reply") && replySource(row),
      excerpt(read(row), terms),
      kind === "input" && matchLines(row, terms),
    ],
  });
  const outcome = (at, kind) => ({ title: systems[at], kind, cell: (row) => mark(scoreOn(row, at)) });
  const split = (row) => (needsReview(row) ? h("span.warn", { title: "Needs review" }, "review") : row.split);
  const columns = [
    { title: "id", kind: "id", cell: ({ id }) => h("button.link.clip", { title: id }, excerpt(id, terms)) },
    { title: "split", kind: "split.soft.wide", cell: split },
    ...textColumns.map(text),
    ...outcomeColumns.map((at) => outcome(at, at === systems.length - 1 ? "outcome" : "outcome.wide")),
  ];
  return caseList(rows, columns, (row) => openCase(row.id));
}
