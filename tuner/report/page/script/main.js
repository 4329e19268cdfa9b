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
  addedAfter("history"),
  pair(false, trainingSection, spendSection),
  section(caseSection),
);
drawBar();
drawCharts();
prepareDialog();
openCase(view.case);
// The footer comes after this script, and the reader may have been at the very end.
if (view.place) addEventListener("DOMContentLoaded", () => restorePlace(view.place));

new ResizeObserver(() => requestAnimationFrame(drawCharts)).observe(byId("main"));
addEventListener("beforeprint", drawCharts);
addEventListener("pointermove", showTip);
addEventListener("keydown", searchOnSlash);
addEventListener("scroll", () => ((byId("tip").hidden = true), saveSoon()), { capture: true, passive: true });
addEventListener("hashchange", () => {
  Object.assign(view, linked());
  if (byId("cases")) update("cases", { page: 0 });
  openCase(view.case);
});
if (follows()) followRun();
