// The page around the views: the bar, the address and the keys.

const views = [];
const QUIET_MS = 700;
let opened = null;
let drawings = 0;
let deafUntil = 0;

/**
 * Adds a view, from a file of its own in `views/`. Its address is `#id`, or `#id?name=value`.
 * `draw(params)` returns its content, or a promise of it. `drawView()` calls it again.
 * `keys` are `[key, what it does, function]`. A function returns false if there is nothing for it to act on.
 * `settled(action)` hears of each action of `save` that has left the outbox.
 */
function addView({ id, title, order = 50, draw, keys = [], settled }) {
  views.push({ id, title, order, draw, keys, settled });
  views.sort((a, b) => a.order - b.order);
}

/** Shows a case in the view of cases. */
function openCase(id) {
  location.hash = `cases?${new URLSearchParams({ case: id })}`;
}

/** Clicks a button. Keys act through what is on the screen, so they can reach no other case. */
function press(id) {
  if (!byId(id) || byId(id).disabled) return false;
  byId(id).click();
}

const kbd = (key) => h("kbd", key);
const problem = (error, again) =>
  h("div.empty.stack", h("p.bad.text", error.message), h("p", h("button", { onclick: again }, "Try again")));

async function drawView() {
  const [id, query] = location.hash.slice(1).split("?");
  const [view, drawing] = [views.find((each) => each.id === id) ?? views[0], ++drawings];
  opened = null;
  for (const link of byId("views").children) link.ariaCurrent = link.hash === `#${view.id}` ? "page" : null;
  fill(byId("main"), empty("Loading…"));
  await sending;
  let content;
  try {
    content = await view.draw(new URLSearchParams(query));
  } catch (error) {
    content = problem(error, drawView);
  }
  if (drawing !== drawings) return;
  fill(byId("main"), content);
  opened = view;
}

function showKeys() {
  const keys = [...(opened?.keys ?? []), ["1", `Go to a view: 1 to ${views.length}`], ["?", "Show these keys"]];
  fill(
    byId("keys"),
    h("div.row.ends", h("h2", "Keys"), h("button", { onclick: () => byId("keys").close() }, "Close")),
    h(
      "dl.facts",
      keys.filter(([, what]) => what).map(([key, what]) => [h("dt", kbd(key)), h("dd", what)]),
    ),
  ).showModal();
}

function onKey(event) {
  const { key, target, timeStamp } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || event.defaultPrevented) return;
  if (byId("keys").open) return key === "?" && byId("keys").close();
  if (target.matches("input, textarea, select")) return key === "Escape" && target.blur();
  // What follows a key that found nothing to act on may be the text of a note, and must not be taken for commands.
  const deafen = () => (deafUntil = timeStamp + QUIET_MS);
  if (key === "?") return showKeys();
  if (timeStamp < deafUntil || !opened) return deafen();
  if (views[key - 1]) return (location.hash = views[key - 1].id);
  const action = opened.keys.find(([bound]) => bound === key)?.[2];
  if (!action) return;
  event.preventDefault();
  if (event.repeat && !["j", "k", "ArrowLeft", "ArrowRight"].includes(key)) return;
  if (action() === false) deafen();
}

function start() {
  document.title = `${printable(session.name)} · tuner review`;
  const theme = stored((all) => all.getItem("tuner theme")) ?? undefined;
  fill(
    byId("bar"),
    h("h1.clip.wide", session.name, h("span.soft", " · review")),
    h(
      "nav",
      { id: "views" },
      views.map(({ id, title }) => h("a", { href: `#${id}` }, title)),
    ),
    h(
      "div.row.push",
      h("span.note.wide", `Rating as ${session.rater}`),
      h("span", { id: "saving", role: "status" }),
      h("button.wide", { onclick: showKeys }, "Keys ", kbd("?")),
      h(
        "span.wide",
        themeButton(theme, (chosen) => stored((all) => all.setItem("tuner theme", chosen))),
      ),
    ),
  );
  addEventListener("keydown", onKey);
  addEventListener("hashchange", drawView);
  resumeSaving();
  drawView();
}
