// What the reader has chosen, and where they are. It outlives a reload, which is how the page follows a run.

/** These stand in the address too, so that a link to a search or a case can be passed on. */
const FILTERS = ["q", "split", "class", "result", "replies"];
const LINKED = [...FILTERS, "from", "to", "case"];
const view = { open: {}, page: 0, ...history.state, ...linked() };
const sections = new Map();
const QUIET_MS = 2500;
const STALE_MS = 15 * 60_000;
let lastTouched = -Infinity;
let saving;

function linked() {
  const found = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(LINKED.map((name) => [name, found.get(name) ?? ""]));
}

/** With `push`, the view becomes an entry of its own in the browser's history, so that Back returns from it. */
function save(push = false) {
  clearTimeout(saving);
  const link = new URLSearchParams(LINKED.filter((name) => view[name]).map((name) => [name, view[name]])).toString();
  const state = { ...view, place: currentPlace(), pushed: push || history.state?.pushed };
  try {
    history[push ? "pushState" : "replaceState"](state, "", location.href.split("#")[0] + (link && `#${link}`));
  } catch {
    // A sandboxed preview allows no history. The page works without it.
  }
}

function saveSoon() {
  clearTimeout(saving);
  saving = setTimeout(save, 300);
}

const added = [];
/** Functions of the proof, or of nothing if there is none, whose elements stand under it. */
const besideProof = [];
/** Functions that return more `[title, content]` pairs for an opened version, and for an opened case. */
const [versionFacts, caseFacts] = [[], []];

/** For the files in `sections/`. `build()` returns a `card` or null, which comes after "summary", "scores" or "history". */
const addSection = (build, after = "scores") => added.push({ build, after });

function section(build) {
  const node = build();
  if (node) sections.set(node.id, build);
  return node;
}

/** Changes the view, and builds that section again. */
function update(id, changes) {
  const focused = document.activeElement?.id;
  Object.assign(view, changes);
  byId(id).replaceWith(sections.get(id)());
  drawCharts();
  byId(focused)?.focus({ preventScroll: true });
  saveSoon();
}

function choice(id, setting, chosen, options) {
  const button = ([value, words]) => {
    const onclick = () => update(id, { [setting]: value });
    return h("button", { id: `${setting}-${value}`, "aria-pressed": String(value === chosen), onclick }, words);
  };
  return options.length > 1 && h("div.choice", options.map(button));
}

/** A fold whose body is built when it is first opened. `view.open` says by id how it was last left. */
function fold(kind, id, summary, body, begins = false) {
  const node = h(`details.${kind}`, { id, open: view.open[id] ?? begins }, h("summary", summary));
  const build = () => node.open && node.children.length === 1 && node.append(body());
  node.addEventListener("toggle", () => {
    build();
    view.open[id] = node.open;
    saveSoon();
  });
  build();
  return node;
}

/** Counted from what is at the top of the window, since what lies above it grows as a run goes on. */
function currentPlace() {
  const top = (node) => node.getBoundingClientRect().top;
  const marks = [...document.querySelectorAll("main section, main details")];
  const above = marks.filter((node) => top(node) < innerHeight / 2);
  const mark = scrollY > 0 ? above.sort((a, b) => Math.abs(top(a)) - Math.abs(top(b)))[0] : null;
  const scrolled = [...document.querySelectorAll("[data-scroll]")];
  const focused = document.activeElement;
  return {
    y: scrollY,
    mark: mark && [mark.id, top(mark)],
    scrolled: scrolled.map((node) => [node.dataset.scroll, node.scrollLeft, node.scrollTop]),
    focused: [focused?.id, focused?.selectionStart, focused?.selectionEnd],
  };
}

function restorePlace({ y, mark, scrolled, focused: [id, from, to] }) {
  const focused = byId(id);
  focused?.focus({ preventScroll: true });
  if (given(from)) focused?.setSelectionRange(from, to);
  const node = mark && byId(mark[0]);
  scrollTo(0, node ? scrollY + node.getBoundingClientRect().top - mark[1] : y);
  for (const [name, left, top] of scrolled)
    document.querySelector(`[data-scroll="${CSS.escape(name)}"]`)?.scrollTo(left, top);
}

const isLive = () => data.refreshed && data.running && Date.now() - new Date(data.at) < STALE_MS;

/** Between runs only the project's own file looks out for the next one, and not a copy that was sent on. */
const follows = () => data.refreshed && (data.running || location.pathname.endsWith("/.tuner/report.html"));

function isBusy() {
  const choosing = document.activeElement?.tagName === "SELECT" && performance.now() - lastTouched < 20_000;
  const selected = document.activeElement?.tagName !== "INPUT" && !getSelection().isCollapsed;
  return choosing || selected || performance.now() - lastTouched < QUIET_MS;
}

/** A page that may load nothing can only be loaded again. That waits until the reader's hands are still. */
function followRun() {
  const drawn = performance.now();
  const due = drawn + Math.max(isLive() ? 5000 : 30_000, Math.min(drawn * 10, 30_000));
  for (const kind of ["keydown", "input", "compositionupdate", "pointerdown", "pointermove", "wheel", "touchmove"]) {
    addEventListener(kind, () => (lastTouched = performance.now()), { capture: true, passive: true });
  }
  const timer = setInterval(() => {
    if (performance.now() < due || view.paused || document.hidden || isBusy()) return;
    clearInterval(timer);
    save();
    location.reload();
  }, 250);
}
