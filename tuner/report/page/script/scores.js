// Score by version, with the line of versions and candidates beneath it.

const SPLIT_TONES = { dev: "blue", test: "good", train: "violet", all: "warn" };
const PLOT = { left: 40, top: 12, bottom: 226 };
const TRUNK = PLOT.bottom + 40;
const TWIG = 13;
const TWIG_ROWS = 3;

const stateOf = (candidate) =>
  isOpen(candidate) ? "open" : candidate.kept_in ? "merged" : candidate.state === "rejected" ? "rejected" : "unused";
const toneOf = (candidate) => ({ open: "blue", merged: "good", rejected: "bad", unused: "soft" })[stateOf(candidate)];
const stateInWords = (candidate) =>
  ({ open: "undecided", merged: `kept in ${candidate.kept_in}`, rejected: "rejected", unused: "not used" })[
    stateOf(candidate)
  ];
const LEGEND = { open: "undecided", merged: "kept as part of a version", rejected: "rejected", unused: "not used" };

function scoreSection() {
  const splits = Object.keys(data.scores).filter((split) => data.scores[split].points.some(Boolean));
  if (!splits.length) return null;
  const key = (kind, words) => h("span", h(`i.${kind}`), words);
  const others = [...unkept.values()].flat();
  const states = new Map(others.map((candidate) => [stateOf(candidate), toneOf(candidate)]));
  const most = Math.max(...[...unkept.values()].map((candidates) => candidates.length));
  const rows = Math.min(Math.ceil((most * data.versions.length) / 20), TWIG_ROWS, most);
  const sized = (split) => key(`full.${SPLIT_TONES[split]}`, `${split}, ${count(data.scores[split].cases, "case")}`);
  return card(
    "scores",
    "Score by version",
    h("div.row.legend", splits.map(sized)),
    chart("Score by version. The history below gives the figures.", TRUNK + 8 + rows * TWIG, (width) =>
      drawScores(splits, rows, width),
    ),
    others.length > 0 &&
      h(
        "div.row.legend",
        key("full.ink", "version"),
        h("span", "Candidates:"),
        [...states].map(([state, tone]) => key(tone, LEGEND[state])),
      ),
    h(
      "p.note",
      splits.some((split) => data.scores[split].points.some((point) => given(point?.passed)))
        ? "Means of partial scores, with 95% intervals. The history gives the cases passed."
        : "Bars are 95% intervals.",
      data.outdated.length > 0 &&
        ` Cases or graders have changed since these were scored: ${data.outdated.join(", ")}.`,
      splits.includes("dev") && " Dev scores lean high, since those cases decide what is kept.",
    ),
  );
}

function drawScores(splits, rows, width) {
  const step = (width - PLOT.left) / data.versions.length;
  const x = (place) => PLOT.left + step * (place + 0.5);
  const points = splits.flatMap((split) => data.scores[split].points.filter(Boolean));
  const levels = ticks(
    Math.min(...points.map((point) => point.low)),
    Math.max(...points.map((point) => point.high)),
    5,
  );
  const y = scale(levels[0], levels.at(-1), PLOT.bottom, PLOT.top);
  const apart = Math.min(step / (splits.length + 1), 14);
  const every = Math.ceil(38 / step);
  const column = (version, place) => {
    const box = { x: x(place) - step / 2, y: 0, width: step, height: TRUNK + 8, rx: 6 };
    return svg("rect.column", {
      ...box,
      "data-tip": versionTip(version, place),
      onclick: () => showInHistory(version),
    });
  };
  return [
    levels.map((level) => [
      line("grid", PLOT.left, y(level), width, y(level)),
      label(`${Number((level * 100).toFixed(1))}%`, PLOT.left - 6, y(level) + 4, "end"),
    ]),
    splits.map((split, order) =>
      drawSeries(split, (place) => x(place) + (order - (splits.length - 1) / 2) * apart, y, step, splits),
    ),
    data.versions.map(
      ({ name }, place) => (data.versions.length - 1 - place) % every === 0 && label(name, x(place), TRUNK - 14),
    ),
    line("axis", x(0), TRUNK, x(data.versions.length - 1), TRUNK),
    data.versions.map((_, place) => svg("circle.node.full", { cx: x(place), cy: TRUNK, r: Math.min(5.5, step / 2) })),
    data.versions.map(column),
    data.versions.map((version, place) =>
      drawTwigs(unkept.get(version.name), x(place), Math.min(step, width - x(place)), rows),
    ),
  ];
}

function drawSeries(split, x, y, step, splits) {
  const scored = data.scores[split].points.flatMap((point, place) => (point ? [{ ...point, place }] : []));
  const link = (from, to) =>
    line(to.place - from.place > 1 ? "curve.leap" : "curve", x(from.place), y(from.score), x(to.place), y(to.score));
  // There is room for figures on the left of the first series, and on the right of the last.
  const side = split === splits[0] ? -1 : split === splits.at(-1) ? 1 : 0;
  const figure = ({ place, score }, order) => {
    const falls = side > 0 ? scored[order + 1]?.score < score : scored[order - 1]?.score > score;
    const below = (side > 0 ? !falls : falls) && y(score) < PLOT.bottom - 20; // Away from the line.
    return label(
      percent(score),
      x(place) + side * 9,
      y(score) + (below ? 15 : -6),
      side > 0 ? "start" : "end",
      "value",
    );
  };
  const cap = Math.min(4, step / 5);
  const whisker = ({ place, low, high }) =>
    svg("path.interval", { d: `M${x(place) - cap},${y(low)}h${2 * cap}m${-cap},0V${y(high)}m${-cap},0h${2 * cap}` });
  return svg(
    `g.${SPLIT_TONES[split]}.${step < 20 ? "dense" : ""}`,
    { "data-split": split },
    scored.map(whisker),
    scored.slice(1).map((point, before) => link(scored[before], point)),
    scored.map(({ place, score }) =>
      svg("circle.dot", { cx: x(place), cy: y(score), r: Math.max(2.5, Math.min(4.5, step / 4)) }),
    ),
    side !== 0 && step > 80 && scored.map(figure),
  );
}

/** What was tried on a version hangs below the line, after that version. */
function drawTwigs(candidates, start, room, rows) {
  const across = Math.max(1, Math.floor((room - 10) / TWIG));
  const first = Math.min(TWIG, room / 2);
  const at = (place) => ({
    cx: start + first + (place % across) * TWIG,
    cy: TRUNK + TWIG * (1 + Math.floor(place / across)),
  });
  const shown = candidates.length > across * rows ? candidates.slice(0, across * rows - 1) : candidates;
  const rest = candidates.slice(shown.length);
  const twig = (candidate, place) => {
    const tip = `${candidate.name}: ${shorten(candidate.summary, 120)}\n${stateInWords(candidate)}${candidate.why && `: ${shorten(candidate.why, 160)}`}`;
    const onclick = () => showInHistory(candidate);
    return svg(`circle.node.${toneOf(candidate)}`, {
      ...at(place),
      r: Math.min(4, room / 3),
      "data-tip": tip,
      onclick,
    });
  };
  const { cx, cy } = at(shown.length);
  return [shown.map(twig), rest.length > 0 && svg("g", { "data-tip": `${rest.length} more` }, label("+", cx, cy + 4))];
}

function scoresOf(place) {
  return Object.entries(data.scores).flatMap(([split, { points }]) =>
    points[place] ? [{ split, ...points[place] }] : [],
  );
}

function withInterval({ score, low, high, passed }) {
  const figures = `${percent(score)} (${percent(low)} to ${percent(high)})`;
  return given(passed) ? `mean ${figures}, ${whole(passed)} passed` : figures;
}

function versionTip(version, place) {
  const scores = scoresOf(place).map((point) => `${splitName(point.split)}: ${withInterval(point)}`);
  return [
    `${version.name}: ${shorten(describe(version), 120)}`,
    ...(scores.length ? scores : ["not scored on these cases"]),
  ].join("\n");
}
