// The bar, and what `tuner status` says of the run.

const RUNS = {
  running: ["● Running", "blue"],
  idle: ["Waiting for cases", "blue"],
  waiting: ["Waiting for approval", "blue"],
  stalled: ["Run stalled", "warn"],
  paused: ["Run paused", "warn"],
  stopped: ["Run unfinished", "warn"],
  dead: ["Run died", "bad"],
  blocked: ["Run blocked", "bad"],
};
/** Nothing if the last run came to its end, or there was none. */
const runState = RUNS[data.state] ?? (data.status.troubled ? ["Run failed", "bad"] : undefined);

function drawBar() {
  const pauseWords = () => (view.paused ? "Resume updates" : "Pause updates");
  const pause = ({ target }) => {
    view.paused = !view.paused;
    fill(target, pauseWords());
    save();
  };
  const jump = (id) => {
    const onclick = (event) => (event.preventDefault(), byId(id).scrollIntoView());
    return h("a", { href: `#${id}`, onclick }, capitalised(id));
  };
  const theme = themeButton(view.theme, (theme) => ((view.theme = theme), save()));
  fill(
    byId("bar"),
    h("h1.clip", h("span.soft", "tuner / "), data.name),
    h("nav", [...sections.keys()].filter((id) => id !== "summary").map(jump)),
    h(
      "div.row.push",
      data.running && !isLive() ? badge("Written during a run", "warn") : runState && badge(...runState),
      h(`time.note.${runState || follows() ? "wide" : ""}`, { datetime: data.at }, when(data.at)),
      follows() && h("button", { id: "pause", onclick: pause }, pauseWords()),
      h("span.wide", theme),
    ),
  );
}

function statusBlock() {
  const groups = [];
  for (const [title, text] of data.status.lines) {
    if (title) groups.push([title, []]);
    groups.at(-1)[1].push(text);
  }
  const said = ([title, lines]) =>
    title === "Output"
      ? ["Last output", h("pre.text", lines.join("\n"))]
      : [title, lines.map((text) => h("p", withCode(capitalisedIfWord(text))))];
  return h(`div.status.${runState?.[1] ?? "quiet"}`, { id: "status" }, facts(groups.map(said)));
}

/** An address or a file's name keeps its case. */
const capitalisedIfWord = (text) => (/^[a-z]{2,}(?:[.:,]? |$)/.test(text) ? capitalised(text) : text);
