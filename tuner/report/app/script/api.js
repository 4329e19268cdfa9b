// Calling the server, and saving actions in order. One that is not saved yet waits in the browser's storage.

const session = JSON.parse(byId("session").textContent);
const STORED = `tuner ${session.project} ${session.rater} `;
const RETRY_MS = 2000;
const outbox = [];
let sending = null;
let failure = null;
let retrying;

/** Uses the browser's storage, which may be full or switched off. The page works without it. */
function stored(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

/** Calls a function of `routes.py`. An error has a `message` to show, and `refused` if trying again will not help. */
async function api(name, args = {}) {
  // A tab from before a restart takes the token of the tab that was opened since.
  const token = stored((all) => all.getItem(`${STORED}token`)) ?? new URLSearchParams(location.search).get("token");
  const request = { method: "POST", headers: { authorization: `Bearer ${token}` }, body: JSON.stringify(args) };
  const response = await fetch(`/api/${name}`, request).catch(() => {
    throw new Error("tuner review does not answer. Start it again, and open the address that it prints.");
  });
  const body = await response.json();
  if (!response.ok) throw Object.assign(new Error(body.error.message), { refused: response.status === 400 });
  return body;
}

/** Queues an action and returns its id. `what` names it, and `typed` is the text to show if it cannot be saved. */
function save(name, args, what, typed = "") {
  const id = crypto.randomUUID().replaceAll("-", "").slice(0, 20);
  const at = Math.max(Date.now(), (outbox.at(-1)?.at ?? 0) + 1);
  const whole = (_, value) => (typeof value === "string" ? value.toWellFormed() : value);
  const text = JSON.stringify({ id, at, name, args, what, typed }, whole);
  outbox.push(JSON.parse(text));
  stored((all) => all.setItem(`${STORED}action ${id}`, text));
  if (!failure) send();
  drawSaving();
  return id;
}

/** Sends what waits. The promise ends when all is saved, or at the first failure. */
function send() {
  clearTimeout(retrying);
  return (sending ??= sendAll().finally(() => {
    sending = null;
    drawSaving();
    if (failure && !failure.refused) retrying = setTimeout(send, RETRY_MS);
    else if (!failure && outbox.length) send();
  }));
}

async function sendAll() {
  while (outbox.length) {
    const action = outbox[0];
    try {
      await api(action.name, { ...action.args, id: action.id });
    } catch (error) {
      return (failure = error);
    }
    settle(action);
  }
}

/** Takes an action out of the outbox, saved or discarded, and lets the open view read what now holds. */
function settle(action) {
  if (outbox[0] !== action) return;
  outbox.shift();
  failure = null;
  stored((all) => all.removeItem(`${STORED}action ${action.id}`));
  drawSaving();
  opened?.settled?.(action);
}

function discard(action) {
  settle(action);
  send().then(drawView);
}

function drawSaving() {
  const [state, tone] = failure ? ["Not saved", "bad"] : outbox.length ? ["Saving…", "soft"] : ["Saved", "good"];
  fill(byId("saving"), badge(state, tone));
  const banner = byId("unsaved");
  const shown = failure ? `${failure.message} ${outbox.map(({ id }) => id)}` : "";
  if (banner.dataset.shown === shown) return; // Drawing it again would drop a selection that is about to be copied.
  banner.dataset.shown = shown;
  banner.hidden = !failure;
  if (!failure) return;
  const first = outbox[0];
  fill(
    banner,
    h(
      "div.row.ends",
      h("p", h("b", `${count(outbox.length, "action")} not saved yet. `), failure.message),
      h(
        "div.row",
        h("button", { id: "retry", onclick: send }, "Try again"),
        failure.refused && h("button", { id: "discard", onclick: () => discard(first) }, "Discard the first"),
      ),
    ),
    h(
      "ol",
      outbox.map(({ what, typed }) => h("li.text", what, typed && `: ${typed}`)),
    ),
  );
}

/** Takes up what an earlier page left unsaved. */
function resumeSaving() {
  stored((all) => {
    all.setItem(`${STORED}token`, new URLSearchParams(location.search).get("token"));
    const left = Object.keys(all).filter((key) => key.startsWith(`${STORED}action `));
    outbox.push(...left.map((key) => JSON.parse(all[key])).sort((a, b) => a.at - b.at));
  });
  addEventListener("beforeunload", (event) => outbox.length && event.preventDefault());
  return send();
}
