// Training curves.

const METHODS = { sft: "supervised", grpo: "GRPO" };

function trainingSection() {
  const { trainings } = data;
  if (!trainings.length) return null;
  const training = trainings.find(({ name }) => name === view.training) ?? trainings.at(-1);
  const title = ({ name, method }) => `${name || "Now training"}, ${METHODS[method] ?? method}`;
  const onchange = ({ target }) => update("training", { training: target.value });
  const options = trainings
    .map((one) => h("option", { value: one.name, selected: one === training }, title(one)))
    .reverse();
  const curves = [
    ["Mean reward", training.rewards, "good"],
    ["Loss", training.losses, "blue"],
  ].filter(([, values]) => values.length);
  const done = Math.max(training.losses.length, training.rewards.length);
  const steps = done < training.total ? `Step ${whole(done)} of ${whole(training.total)}` : count(done, "step");
  const details = () => facts(Object.entries(training.facts));
  return card(
    "training",
    "Training",
    trainings.length > 1
      ? h("select", { id: "which-training", "aria-label": "Training", onchange }, options)
      : h("span.note", title(training)),
    h(
      "div.curves",
      curves.map(([name, values, tone]) => curveFigure(name, values, tone, training.total)),
    ),
    h(
      "p.note",
      done || training.total ? steps : "Fitted at once",
      training.cases > 0 && ` on ${count(training.cases, "case")}`,
      curves.length ? ". The heavy line is a running mean." : ".",
    ),
    Object.keys(training.facts).length > 0 &&
      fold("before", "training-facts", "Data and settings", () => h("div.stack", details())),
  );
}

function curveFigure(name, values, tone, total) {
  const known = values.filter(given);
  const lost = values.length - known.length;
  const ends = known.length > 0 && `${Number(known[0].toPrecision(3))} → ${Number(known.at(-1).toPrecision(3))}`;
  return h(
    "figure",
    h(
      "figcaption.row",
      h("h3", name),
      h("span.note", ends),
      lost > 0 && badge(`${count(lost, "step")} not finite`, "bad"),
    ),
    known.length > 0 && chart(`${name} by step`, 190, (width, height) => drawCurve(values, tone, total, width, height)),
  );
}

function drawCurve(values, tone, total, width, height) {
  const known = values.filter(given);
  const levels = ticks(
    known.reduce((a, b) => Math.min(a, b), 0),
    known.reduce((a, b) => Math.max(a, b), 0),
    4,
  );
  const x = scale(0, Math.max(total, values.length), 44, width - 6);
  const y = scale(levels[0], levels.at(-1), height - 22, 14);
  const path = (series) =>
    series
      .map((value, step) =>
        given(value) ? `${given(series[step - 1]) ? "L" : "M"}${x(step + 1).toFixed(1)},${y(value).toFixed(1)}` : "",
      )
      .join("");
  const smooth = runningMean(values, Math.floor(values.length / 30));
  const last = smooth.findLastIndex(given);
  const steps = ticks(0, total, width / 60).filter((step) => step <= total && Number.isInteger(step));
  const onpointermove = ({ currentTarget: area, clientX }) => {
    const box = area.getBoundingClientRect();
    const step = Math.max(1, Math.min(values.length, Math.round(((clientX - box.left) / box.width) * total)));
    area.dataset.tip = `step ${whole(step)}: ${values[step - 1] ?? "not finite"}`;
  };
  return svg(
    `g.${tone}`,
    levels.map((level) => [
      line("grid", x(0), y(level), width, y(level)),
      label(brief(level), x(0) - 6, y(level) + 4, "end"),
    ]),
    steps.map((step) => label(whole(step), x(step), height - 5)),
    svg("path.curve.raw", { d: path(values) }),
    svg("path.curve", { d: path(smooth) }),
    svg("circle.dot", { cx: x(last + 1), cy: y(smooth[last]), r: 4 }),
    svg("rect", { x: x(0), y: 0, width: Math.max(x(total) - x(0), 0), height, fill: "transparent", onpointermove }),
  );
}

/** Centred, and narrower towards the ends, so that the line starts and ends where the values do. */
function runningMean(values, reach) {
  return values.map((value, step) => {
    const near = Math.min(reach, step, values.length - 1 - step);
    const around = values.slice(step - near, step + near + 1).filter(given);
    return given(value) ? sum(around) / around.length : null;
  });
}
