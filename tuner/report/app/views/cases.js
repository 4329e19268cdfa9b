// The view of cases: which ones are listed, which is open, and what each action does to them.

const LISTS = {
  new: "Next for you",
  ungraded: "Needs review",
  difficult: "Difficult",
  label: "Doubtful label",
  judge: "Judge's doubts",
  disagreement: "Raters disagree",
  trace: "Traces",
  mine: "Done by you",
  retired: "Retired",
  all: "All cases",
};
const AHEAD = 60;
const AROUND = 30;
const SEARCH_MS = 200;

/** `done` are the actions that can be undone, and `reply` and `editing` say what of the open case is shown. */
const desk = { filter: {}, rows: [], total: 0, place: 0, cases: new Map(), done: [], reply: null, editing: null };
const loading = new Set();
let listings = 0;
let searching;

async function drawCases(params) {
  desk.filter = { show: params.get("show") in LISTS ? params.get("show") : "new", split: null, search: "" };
  desk.panel = h("section.card", { id: "case" });
  desk.list = h("ol", { id: "rows" });
  desk.found = h("p.note", { id: "found" });
  const side = h("aside.card", filters(), desk.found, desk.list);
  await listCases(params.get("case"));
  return h("div.desk", side, desk.panel);
}

function filters() {
  const choose = (name, words, options) => {
    const onchange = ({ target }) => {
      desk.filter[name] = target.value || null;
      target.blur();
      listCases();
    };
    const option = ([value, title]) => h("option", { value, selected: value === desk.filter[name] }, title);
    return h("select", { id: name, "aria-label": words, onchange }, Object.entries(options).map(option));
  };
  const oninput = ({ target }) => {
    desk.filter.search = target.value;
    clearCase();
    searching = setTimeout(listCases, SEARCH_MS);
  };
  const onkeydown = ({ key, target }) => key === "Enter" && target.blur();
  desk.show = choose("show", "Which cases", LISTS);
  return h(
    "div.filters",
    desk.show,
    choose("split", "Split", { "": "Any split", train: "train", dev: "dev", test: "test" }),
    h("input", { id: "search", type: "search", placeholder: "Search cases and notes", oninput, onkeydown }),
  );
}

/** Empties the panel while another list is on its way, so that no key lands on the old one. */
function clearCase() {
  clearTimeout(searching);
  desk.listed = false;
  fill(desk.panel, empty("Loading…"));
  return ++listings;
}

async function listCases(first = null) {
  const listing = clearCase();
  try {
    await sending;
    const [{ rows, total, counts }, done] = await Promise.all([api("queue", desk.filter), api("done")]);
    const cases = await api("cases", { ids: [first, ...rows.slice(0, AHEAD).map(({ id }) => id)].filter(given) });
    if (listing !== listings) return;
    Object.assign(desk, { rows, total, done, place: 0, listed: true, cut: total > rows.length });
    desk.cases = new Map(cases.map((item) => [item.id, item]));
    for (const option of desk.show.options) fill(option, `${LISTS[option.value]} (${whole(counts[option.value])})`);
    goTo(first === null ? 0 : placeOf(first));
  } catch (error) {
    if (listing === listings)
      fill(
        desk.panel,
        problem(error, () => listCases(first)),
      );
  }
}

/** The place of a case in the list. One that is not there is put in before the open one. */
function placeOf(id) {
  const place = desk.rows.findIndex((row) => row.id === id);
  if (place >= 0) return place;
  desk.rows.splice(desk.place, 0, { id, text: "", reasons: [], mark: null });
  desk.total += 1;
  return desk.place;
}

function goTo(place, reply = null) {
  if (!desk.listed) return;
  Object.assign(desk, { place, reply, editing: null });
  drawDesk();
  scrollTo(0, Math.min(scrollY, desk.panel.offsetTop - byId("main").offsetTop - 20));
  const near = (most) => desk.rows.slice(Math.max(place - 2, 0), place + most).map(({ id }) => id);
  const absent = (id) => !desk.cases.has(id) && !loading.has(id);
  if (near(AHEAD / 2).some(absent)) loadCases(near(AHEAD).filter(absent));
}

/** Reads cases from the server, but keeps what the page knows of any that was acted on meanwhile. */
async function loadCases(ids) {
  const isOpen = () => desk.listed && ids.includes(desk.rows[desk.place]?.id);
  const before = new Map(ids.map((id) => [id, desk.cases.get(id)]));
  ids.forEach((id) => loading.add(id));
  try {
    const found = new Map((await api("cases", { ids })).map((item) => [item.id, item]));
    for (const id of ids) if (desk.cases.get(id) === before.get(id)) desk.cases.set(id, found.get(id) ?? null);
    if (isOpen() && !document.activeElement.matches("textarea")) drawDesk();
  } catch (error) {
    const again = () => goTo(desk.place);
    if (isOpen() && !desk.cases.has(desk.rows[desk.place].id)) fill(desk.panel, problem(error, again));
  } finally {
    ids.forEach((id) => loading.delete(id));
  }
}

function drawDesk() {
  const from = Math.max(desk.place - AROUND, 0);
  const line = ({ id, text, mark, reasons }, offset) => {
    const [sign, tone] = MARKS[mark] ?? ["", "soft"];
    return h(
      "li",
      { onclick: () => goTo(from + offset), "aria-current": from + offset === desk.place && "true" },
      h(`span.mark.${tone}`, { title: mark }, sign),
      h("span.clip", { dir: "auto" }, text || desk.cases.get(id)?.text || id),
      reasons[0]?.[0] in URGENT && h(`span.note.${URGENT[reasons[0][0]][1]}`, URGENT[reasons[0][0]][0]),
    );
  };
  fill(desk.list, desk.rows.slice(from, desk.place + AROUND).map(line));
  const done = desk.rows.filter(({ mark }) => mark).length;
  fill(desk.found, count(desk.total, "case"), done > 0 && `, ${whole(done)} done`);
  fill(desk.panel, casePanel(desk.rows[desk.place]));
  const open = desk.list.querySelector("[aria-current]");
  if (open) desk.list.scrollTop = open.offsetTop - desk.list.clientHeight / 3;
}

/** Saves an action, and shows the case at once as `change` leaves it. The server's word follows. */
function act(item, mark, change, name, args, what, typed) {
  const id = save(name, { case: item.id, ...args }, `${what} ${item.id}`, typed);
  desk.done.push({ id, of: item.id, mark, before: item, reply: desk.reply, note: name === "rate" && typed });
  const changed = { ...structuredClone(item), unconfirmed: true };
  change(changed);
  desk.cases.set(item.id, changed);
  desk.rows[desk.place].mark = mark;
}

function rateCase(item, reply, passed, note) {
  const change = ({ replies }) => {
    const rated = replies.find(({ id }) => id === reply.id);
    rated.ratings = [
      ...rated.ratings.filter(({ rater }) => rater !== session.rater),
      { rater: session.rater, passed, note },
    ];
  };
  act(
    item,
    passed ? "passed" : "failed",
    change,
    "rate",
    { reply: reply.id, passed, note },
    passed ? "Pass" : "Fail",
    note,
  );
  goTo(desk.place + 1);
}

function editCase(item, field, text) {
  if (text !== item[field]) {
    const args = { field, text, was: item.unconfirmed ? null : item[field] };
    const change = (changed) => (changed[field] = text);
    act(item, "edited", change, "edit", args, field === "rubric" ? "Rubric of" : "Answer of", text);
  }
  closeEditor(item, field);
}

function retireCase(item) {
  const [text, mark, what] = item.retired ? ["active", "edited", "Bring back"] : ["retired", "retired", "Retire"];
  act(item, mark, (changed) => (changed.retired = !item.retired), "edit", { field: "status", text }, what);
  goTo(desk.place + !item.retired);
}

function undoLast() {
  const { id, of, before, reply, note } = desk.done.pop();
  save("undo", { undoes: id }, `Undo on ${of}`);
  outbox.at(-1).about = of;
  if (before) desk.cases.set(of, { ...before, unconfirmed: true });
  if (note) drafts.set(`${of} note`, note);
  const place = placeOf(of);
  desk.rows[place].mark = desk.done.findLast((action) => action.of === of)?.mark;
  goTo(place, reply);
}

const caseOf = (action) => action.about ?? action.args.case;

addView({
  id: "cases",
  title: "Cases",
  order: 10,
  draw: drawCases,
  settled: (action) => caseOf(action) && !outbox.map(caseOf).includes(caseOf(action)) && loadCases([caseOf(action)]),
  keys: [
    ...VERDICT_KEYS,
    ["e", "Correct the expected answer", () => press("edit-expected")],
    ["a", "Take this reply as the answer, after editing it", () => press("adopt")],
    ["r", "Edit the rubric", () => press("edit-rubric")],
    ["x", "Retire the case, or bring it back", () => press("retire")],
    ["v", "Show the case's next reply", () => void document.querySelector("#replies [data-next]")?.click()],
    ["/", "Search", () => byId("search").select()],
  ],
});
