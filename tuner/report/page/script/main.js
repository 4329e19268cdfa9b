// Putting the page together.

const MOST_SIDE_BY_SIDE = 7;

function pair(apart, ...builds) {
  const nodes = builds.map(section).filter(Boolean);
  return nodes.length > 0 && h(`div.pair.${apart ? "apart" : ""}`, nodes);
}

const addedAfter = (id) => added.filter(({ after }) => after === id).map(({ build }) => section(build));

function searchOnSlash(event) {
  if (event.key !== "/" || event.target.matches("input, select") || byId("case").open || !byId("search")) return;
  event.preventDefault();
  byId("cases").scrollIntoView();
  byId("search").select();
}

/** What the address is about: a section by its name, the results of a search, or a comparison. */
function linkedSection() {
  const [name, link] = [location.hash.slice(1), linked()];
  if (sections.has(name)) return byId(name);
  return FILTERS.some((filter) => link[filter]) ? byId("cases") : link.from || link.to ? byId("compare") : null;
}

/** After Back, Forward or a new link. Only what the address changes is drawn again, so the reader keeps their place. */
function followAddress() {
  const link = linked();
  const differs = (names) => names.some((name) => link[name] !== view[name]);
  const [refiltered, recompared] = [differs(FILTERS), differs(["from", "to"])];
  Object.assign(view, link);
  if (refiltered && byId("cases")) update("cases", { page: 0 });
  if (recompared && byId("compare")) update("compare", {});
  drawCase(link.case);
  if (refiltered || recompared || !history.state) linkedSection()?.scrollIntoView();
  saveSoon();
}

document.title = `${printable(data.name)} · tuner report`;
history.scrollRestoration = "manual";
byId("main").classList.add("stack");
fill(
  byId("main"),
  section(summarySection),
  addedAfter("summary"),
  pair(data.versions.length > MOST_SIDE_BY_SIDE, scoreSection, classSection),
  addedAfter("scores"),
  section(historySection),
  section(compareSection),
  addedAfter("history"),
  pair(false, trainingSection, spendSection),
  section(caseSection),
  glossarySection(),
);
drawBar();
drawCharts();
prepareDialog();
drawCase(view.case);
// The footer comes after this script, and the reader may have been at the very end.
const target = linkedSection();
addEventListener("DOMContentLoaded", () => (view.place ? restorePlace(view.place) : target?.scrollIntoView()));

new ResizeObserver(() => requestAnimationFrame(drawCharts)).observe(byId("main"));
addEventListener("beforeprint", drawCharts);
addEventListener("pointermove", showTip);
addEventListener("keydown", searchOnSlash);
addEventListener("scroll", () => ((byId("tip").hidden = true), saveSoon()), { capture: true, passive: true });
addEventListener("popstate", followAddress);
if (follows()) followRun();
