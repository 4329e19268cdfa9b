// The kinds of failure, counted by version. `found` is a `FailureModes` of `project/modes/__init__.py`.

const FEW_KINDS = 10;
const KIND_ORIGINS = {
  rule: "Grouped by a rule about the reply.",
  wording: "Grouped by similar wording, and named after the most typical note or reason.",
  analyst: "Named by the analyst.",
};

/**
 * `open` remembers, by id, what the reader has unfolded. `links(ids)` makes links to cases, and `tools(kind)` whatever
 * else an opened kind should offer.
 */
function failureModes(found, { open, links, tools = () => null }) {
  const shares = found.kinds.flatMap(({ counts }) => counts.filter(Boolean).map(({ failed, of }) => failed / of));
  const largest = Math.max(...shares, 1e-9);
  const compared = found.kinds.some(({ trend }) => trend);
  const column = (name, place) =>
    h(
      "span.kind-count",
      h("b", name === "logged" ? "traces" : name),
      h("span", `of ${whole(found.run[place])}`),
    );
  const heading = h(
    "div.kind-line.kind-heading",
    h("span.kind-name", "Kind"),
    h("span.kind-counts", found.versions.map(column), compared && h("span.kind-change", "change")),
  );
  const row = (kind) => {
    const cells = kind.counts.map((counted, place) => kindCount(counted, kind, found.versions[place], largest));
    const summary = h(
      "summary.kind-line",
      h(`span.kind-name.text.${kind.origin ? "" : "soft"}`, kind.name, " ", kind.rubric.length > 0 && badge("in a rubric", "violet")),
      h("span.kind-counts", cells, compared && kindChange(kind)),
    );
    const node = h("details.kind", { id: `kind-${kind.id}`, open: open[`kind-${kind.id}`] }, summary);
    const build = () => node.open && node.children.length === 1 && node.append(kindBody(kind, links, tools));
    node.addEventListener("toggle", () => ((open[node.id] = node.open), build()));
    build();
    return node;
  };
  const list = h("div.kinds");
  const draw = () => {
    const shown = found.kinds.filter(({ id }, place) => open.allKinds || place < FEW_KINDS || open[`kind-${id}`]);
    const onclick = () => ((open.allKinds = true), draw());
    const more = shown.length < found.kinds.length && h("button.link", { onclick }, `Show all ${found.kinds.length} kinds`);
    return fill(list, heading, shown.map(row), more);
  };
  const note = h(
    "p.note",
    "Each figure counts the train and dev cases that fail in this way. The shade is their share of the cases that were run. ",
    compared && "The change is from the first version to the last, on the cases that both were run on. ",
    found.kinds.some((kind) => kind.rated_only) && "A kind that the graders overlook is counted only on the replies that people rated, or that were held to its rubric line.",
  );
  return [draw(), note];
}

function kindCount(counted, kind, version, largest) {
  const seen = kind.rated_only ? "rated" : "run";
  if (!counted) return h("span.kind-count.soft", { title: `Nothing was ${seen} on ${version}.` }, "·");
  const { failed, of } = counted;
  return h(
    `span.kind-count.${failed ? "shaded" : "soft"}`,
    { title: `${whole(failed)} of the ${count(of, "case")} ${seen} on ${version}`, "--share": failed / of / largest },
    whole(failed),
    kind.rated_only && h("small", `/${whole(of)}`),
  );
}

function kindChange({ trend }) {
  if (!trend) return h("span.kind-change");
  const change = trend.after - trend.before;
  const words = change ? `${change < 0 ? "−" : "+"}${whole(Math.abs(change))}` : "0";
  return h(`span.kind-change.${change < 0 ? "good" : change > 0 ? "bad" : "soft"}`, words);
}

function kindBody(kind, links, tools) {
  const { trend } = kind;
  const both = trend && `${count(trend.of, "case")} ${kind.rated_only ? "rated" : "run"} on both`;
  return h(
    "div.stack.kind-body",
    h("p.soft.text", [kind.description, KIND_ORIGINS[kind.origin] ?? "No two of these are enough alike."].join(" ").trim()),
    facts([
      ["Change", trend && `${whole(trend.before)} on ${trend.first} and ${whole(trend.after)} on ${trend.last}, of the ${both}.`],
      ["Rubric", kind.rubric.join("\n")],
      [count(kind.cases.length, "case"), links(kind.cases)],
    ]),
    tools(kind),
    kind.examples.map((example) =>
      h(
        "div.example.stack",
        h("div.row", links([example.case]), h("span.note", [example.split, ...example.versions].join(" · "))),
        facts([
          ["Input", example.input],
          ["Expected", example.expected],
          ["Reply", example.reply || "(empty)"],
          ["Note", example.notes.length > 0 && h("b", example.notes.join("\n"))],
          ["Grader", example.feedback],
          ["Analyst", example.cause],
        ]),
      ),
    ),
  );
}
