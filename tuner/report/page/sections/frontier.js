// Score against cost, or against latency, for all that a search tried.
{
  const AREA = { left: 44, right: 16, top: 22, bottom: 236 };
  const found = data.sections.frontier;
  const byCost = found?.goal === "cost";
  const price = (point) => (byCost ? point.cost_per_1000 : point.effort.median_seconds);
  const time = (seconds) => (seconds >= 1 ? `${fixed(seconds, 2)} s` : `${Number((seconds * 1000).toPrecision(3))} ms`);
  const priceText = byCost ? money : time;
  const isFirst = (point) => point === found.points[0];
  const tone = (point) => (isFirst(point) ? "blue" : point.holds ? "good" : "soft");
  const named = (name) => found.points.find((point) => point.name === name);

  function title({ model, levers, effort }) {
    const handed = given(effort.handed_on) ? ` (hands on ${Math.round(effort.handed_on * 100)}%)` : "";
    return [model, ...levers].join(" + ") + handed;
  }

  function state(point) {
    if (isFirst(point)) return "baseline";
    return point.name === found.chosen ? `kept as ${found.version}` : point.holds ? "holds" : "does not hold";
  }

  function open(point) {
    const entry = [...data.versions, ...data.candidates].find(({ hash }) => hash === point.hash);
    return entry && (() => showInHistory(entry));
  }

  /** Prices differ by orders of magnitude, so the axis is logarithmic. What is free stands at its left end. */
  function priceAxis(width) {
    const paid = found.points.map(price).filter((value) => value > 0);
    const powers = paid.length ? paid.map(Math.log10) : [0];
    const [low, high] = [Math.floor(Math.min(...powers) - 0.05), Math.ceil(Math.max(...powers) + 0.05)];
    const free = paid.length < found.points.length;
    const along = scale(low, high, AREA.left + (free ? 64 : 0), width - AREA.right);
    const every = Math.ceil(((high - low) * 64) / (width - AREA.left));
    const marks = Array.from({ length: high - low + 1 }, (_, step) => 10 ** (low + step));
    return {
      x: (value) => (value > 0 ? along(Math.log10(value)) : AREA.left + 12),
      marks: [...(free ? [0] : []), ...marks.filter((_, step) => step % every === 0)],
    };
  }

  /** The points that no other beats on both score and price, the cheapest first. */
  function unbeaten() {
    const sorted = found.points.toSorted((a, b) => price(a) - price(b) || b.score - a.score);
    return sorted.filter((point, place) => sorted.slice(0, place).every((other) => other.score < point.score));
  }

  function draw(width) {
    const { x, marks } = priceAxis(width);
    const floor = Math.max(found.points[0].score - found.margin, 0);
    const scores = [floor, ...found.points.map((point) => point.score)];
    const levels = ticks(Math.min(...scores), Math.max(...scores), 5);
    const y = scale(levels[0], levels.at(-1), AREA.bottom, AREA.top);
    const steps = unbeaten().map((point, place) => `${place ? "H" : "M"}${x(price(point))}${place ? "V" : ","}${y(point.score)}`);
    const dot = (point) => {
      const [cx, cy] = [x(price(point)), y(point.score)];
      const marked = isFirst(point) || [found.chosen, found.closest].includes(point.name);
      const tip = `${point.name}: ${title(point)}\n${percent(point.score)} at ${priceText(price(point))}, ${state(point)}`;
      return svg(
        `g.${tone(point)}`,
        svg(`circle.node.${point.holds ? "full" : ""}`, { cx, cy, r: marked ? 7 : 5, "data-tip": tip, onclick: open(point) }),
        marked && label(point.name === found.chosen ? found.version : point.name, cx, cy - 12, "middle", "value"),
        !marked && found.points.length <= 12 && label(point.name, cx, cy - 10),
      );
    };
    return [
      levels.map((level) => [
        line("grid", AREA.left, y(level), width, y(level)),
        label(`${Number((level * 100).toFixed(1))}%`, AREA.left - 6, y(level) + 4, "end"),
      ]),
      marks.map((mark) => [
        line("grid", x(mark), AREA.top, x(mark), AREA.bottom),
        label(priceText(mark), x(mark), AREA.bottom + 18),
      ]),
      label(byCost ? "cost of 1,000 requests" : "median time of a request", (AREA.left + width) / 2, AREA.bottom + 36),
      svg("g.blue", line("curve.leap", AREA.left, y(floor), width, y(floor))),
      svg("path.steps", { d: steps.join("") }),
      found.points.map(dot),
    ];
  }

  function outcome() {
    const better = byCost ? "cheaper" : "faster";
    const [chosen, closest] = [named(found.chosen), named(found.closest)];
    if (chosen) return `${found.version} uses ${title(chosen)}. It ${chosen.why}.`;
    const stays = found.complete ? `No ${better} system holds, so the system stays.` : "Nothing is kept so far.";
    return closest ? `${stays} Closest is ${closest.name}, ${title(closest)}: ${closest.why}.` : stays;
  }

  function payback() {
    if (!given(found.break_even)) return null;
    const unknown = found.spent.unpriced ? `, not counting ${count(found.spent.unpriced, "call")} of unknown cost` : "";
    return (
      `It saves ${money(found.saving_per_1000)} on every 1,000 requests. The search cost ${money(found.spent.cost)}, ` +
      `so it has paid for itself after ${count(found.break_even, "request")}${unknown}.`
    );
  }

  function table() {
    const row = (point) =>
      h(
        "tr",
        h("td", open(point) ? h("button.link", { onclick: open(point) }, point.name) : point.name),
        h("td.text", title(point)),
        h("td.number", percent(point.score)),
        h("td.number", given(point.cost_per_1000) ? money(point.cost_per_1000) : "no price"),
        h("td.number", time(point.effort.median_seconds)),
        h("td", { title: point.why }, badge(state(point), tone(point))),
      );
    const figures = ["dev score", "cost of 1,000", "median time"].map((words) => h("th.number", words));
    return h(
      "table.frontier",
      h("thead", h("tr", h("th", { colspan: 2 }, "system"), figures, h("th"))),
      h("tbody", found.points.toSorted((a, b) => price(b) - price(a)).map(row)),
    );
  }

  function frontierSection() {
    const heading = `Score against ${found.goal}`;
    const key = (kind, words) => h("span", h(`i.${kind}`), words);
    return card(
      "frontier",
      heading,
      h("div.row.legend", key("full.blue", "baseline"), key("full.good", "holds"), key("soft", "does not hold")),
      h("p.text", outcome()),
      payback() && h("p", payback()),
      chart(`${heading}. The table below gives the figures.`, AREA.bottom + 42, draw),
      h("div.scroll", table()),
      h(
        "p.note",
        `Scores are on ${count(found.cases, "dev case")}. The dotted line is the baseline less the margin of ` +
          `${Number((found.margin * 100).toPrecision(6))} points. A system holds if it is far enough above that line ` +
          "for the proof on the test cases to be likely to agree. The steps join the best score at each price.",
        !found.complete && " The search did not get through all of its models.",
      ),
    );
  }

  addSection(() => found && frontierSection(), "summary");
}
