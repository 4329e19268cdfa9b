// Class by version.

const FEW_CLASSES = 10;

function classSection() {
  const splits = Object.keys(data.scores).filter((split) => {
    return data.scores[split].classes.length > 1 && data.scores[split].points.some(Boolean);
  });
  if (!splits.length) return null;
  const showsChange = (split) => data.scores[split].points.filter(Boolean).length > 1;
  const split = splits.includes(view.classSplit) ? view.classSplit : (splits.find(showsChange) ?? splits[0]);
  const { classes, sizes, points } = data.scores[split];
  const columns = points.flatMap((point, place) =>
    point ? [{ name: data.versions[place].name, scores: point.classes }] : [],
  );
  const rows = classes.map((name, place) => ({
    name,
    size: sizes[place],
    scores: columns.map(({ scores }) => scores[place]),
  }));
  const order = view.classOrder ?? "weakest";
  if (order === "weakest") rows.sort((a, b) => a.scores.at(-1) - b.scores.at(-1));
  const shown = view.allClasses ? rows : rows.slice(0, FEW_CLASSES);
  const heading = [
    h("th", h("div", h("span", "class"), h("span", "cases"))),
    columns.map(({ name }) => h("th.version", name)),
    columns.length > 1 && h("th.number", `vs ${columns[0].name}`),
  ];
  const table = h(
    "table.heat",
    { "--width": `${Math.min(70 / columns.length, 18)}%` },
    h("thead", h("tr", heading)),
    h(
      "tbody",
      shown.map((row) => classRow(row, columns, split)),
    ),
  );
  const more = { id: "all-classes", onclick: () => update("classes", { allClasses: !view.allClasses }) };
  // The latest versions are the ones to see first.
  queueMicrotask(() => table.parentNode.scrollTo(table.offsetWidth, 0));
  return card(
    "classes",
    "Class by version",
    [
      choice(
        "classes",
        "classSplit",
        split,
        splits.map((name) => [name, name]),
      ),
      choice("classes", "classOrder", order, [
        ["weakest", "weakest first"],
        ["name", "by name"],
      ]),
    ],
    h("div.scroll", { "data-scroll": "classes" }, table),
    h(
      "div.row.ends",
      h(
        "p.note",
        `Mean score on ${splitName(split)}, in percent.`,
        table.querySelector(".fell") && " ▾ is lower than the column before.",
      ),
      rows.length > FEW_CLASSES &&
        h("button.link", more, view.allClasses ? "Show fewer" : `Show all ${whole(rows.length)} classes`),
    ),
  );
}

function classRow({ name, size, scores }, columns, split) {
  const cell = (score, place) => {
    const tip = `${className(name)} on ${columns[place].name}\n${percent(score)} of ${count(size, "case")}`;
    const kind = score < scores[place - 1] ? "fell" : "";
    return h(`td.cell.${kind}`, { "--score": score, "data-tip": tip }, fixed(score * 100, 0));
  };
  const change = scores.at(-1) - scores[0];
  const onclick = () => showCases({ class: className(name), split: split === "all" ? "" : split });
  return h(
    "tr",
    h(
      "th",
      { scope: "row" },
      h("div", h("button.link.clip", { title: className(name), onclick }, className(name)), h("span", whole(size))),
    ),
    scores.map(cell),
    scores.length > 1 &&
      h(`td.number.${change > 0 ? "good" : change < 0 ? "bad" : "soft"}`, change ? signed(change, 0) : "0"),
  );
}
