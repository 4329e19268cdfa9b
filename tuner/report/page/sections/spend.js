// Spend by stage.

const tokensOf = (spent) => spent.input_tokens + spent.output_tokens;
const costOf = ({ cost, unpriced }) => (!unpriced ? money(cost) : cost > 0 ? `${money(cost)} + unknown` : "unknown");

function spendSection() {
  const { total, lines, budget } = data.spending;
  if (!lines.length) return null;
  const priced = total.cost > 0;
  const measure = priced && !total.unpriced ? ({ cost }) => cost : tokensOf(total) ? tokensOf : ({ calls }) => calls;
  const most = Math.max(...lines.map(({ spent }) => measure(spent)));
  const models = [...new Set(lines.map(({ model }) => model))];
  const figures = (spent) =>
    [whole(spent.calls), whole(tokensOf(spent)), ...(priced ? [costOf(spent)] : [])].map((text) =>
      h("td.number", text),
    );
  const ofStage = (stage) => sum(lines.filter((line) => line.stage === stage).map(({ spent }) => measure(spent)));
  const sorted = lines.toSorted(
    (a, b) =>
      ofStage(b.stage) - ofStage(a.stage) || a.stage.localeCompare(b.stage) || measure(b.spent) - measure(a.spent),
  );
  const row = ({ stage, model, spent }, place) =>
    h(
      "tr",
      h("td.stage", stage !== sorted[place - 1]?.stage && stageName(stage)),
      models.length > 1 && h("td.soft.model", model),
      h("td.share", meter([[measure(spent) / most, "blue"]])),
      figures(spent),
    );
  const limits = Object.entries(budget).map(([name, most]) =>
    name === "max_cost" ? money(most) : `${whole(most)} ${name.replace("max_", "")}`,
  );
  const table = h(
    "table.spend",
    h(
      "thead",
      h(
        "tr",
        h("th", "stage"),
        models.length > 1 && h("th", "model"),
        h("th"),
        ["calls", "tokens", ...(priced ? ["cost"] : [])].map((title) => h("th.number", title)),
      ),
    ),
    h("tbody", sorted.map(row)),
    h("tfoot", h("tr", h("td", { colspan: models.length > 1 ? 3 : 2 }, "In all"), figures(total))),
  );
  const notes = [
    limits.length > 0 && `The budget is ${limits.join(", ")}. `,
    total.unpriced > 0 &&
      `The cost of ${count(total.unpriced, "call")} is unknown: the model has no price in tuner.yaml, or gave no reply.`,
  ];
  return card(
    "spend",
    "Spend by stage",
    models.length === 1 && h("span.note.text", models[0]),
    h("div.scroll", table),
    notes.some(Boolean) && h("p.note", notes),
  );
}
