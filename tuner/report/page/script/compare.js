// Any two versions side by side. The diff is read from the weave of `project/overview/weave.py`.

const CONTEXT = 3;
const MOST_LINES = 2000;

function compareSection() {
  if (new Set(data.versions.map(({ hash }) => hash)).size < 2) return null;
  const start = versionNamed(data.overall?.first) ?? data.versions[0];
  const end = head.hash === start.hash ? data.versions.findLast(({ hash }) => hash !== start.hash) : head;
  const [from, to] = [versionNamed(view.from) ?? start, versionNamed(view.to) ?? end];
  const pick = (name, chosen) => {
    const option = (version) => h("option", { selected: version === chosen }, version.name);
    const onchange = ({ target }) => update("compare", { from: from.name, to: to.name, [name]: target.value });
    const words = `Version to compare ${name}`;
    return h("select", { id: `compare-${name}`, "aria-label": words, onchange }, data.versions.map(option));
  };
  const [a, b] = [from, to].map((version) => data.versions.indexOf(version));
  const scores = Object.entries(data.scores)
    .filter(([, { points }]) => points[a] && points[b])
    .map(([split, { points, cases }]) => [
      `On ${splitName(split)}`,
      `${percent(points[a].score)} → ${percent(points[b].score)} of ${count(cases, "case")}`,
    ]);
  const flipped = (sign, version) => {
    const [before, after] = [from, to].map(systemOf);
    const rows = cases.filter((row) => sign * (scoreOn(row, after) - scoreOn(row, before)) > 0);
    return caseLinks(
      rows.map(({ id }) => id),
      version,
    );
  };
  return card(
    "compare",
    "Compare versions",
    [pick("from", from), h("span.soft", "→"), pick("to", to)],
    facts([...scores, ["Gained", flipped(1, to)], ["Lost", flipped(-1, to)]]),
    diffView(changesBetween(a, b), "compare"),
  );
}

function showComparison(from, to) {
  update("compare", { from, to });
  byId("compare").scrollIntoView();
}

function changesBetween(a, b) {
  if ([a, b].some((place) => data.weave.missing.includes(data.versions[place].name))) return null;
  const changed = data.weave.files.filter(({ revisions }) => revisions[a] !== revisions[b]);
  return { files: changed.map((file) => wovenDiff(file, file.revisions[a], file.revisions[b])), more: 0, adapters: [] };
}

function wovenDiff({ path, lines, unshown }, before, after) {
  const has = (turns, revision) => given(revision) && turns.filter((turn) => turn <= revision).length % 2 === 1;
  const change = !given(before) ? "added" : !given(after) ? "removed" : "changed";
  const hidden = unshown[before] ?? unshown[after];
  const all = [];
  let waiting = [];
  for (const [text, turns] of hidden ? [] : lines) {
    const [old, now] = [has(turns, before), has(turns, after)];
    if (old && now) {
      for (const line of [...waiting, ` ${text}`]) all.push(line);
      waiting = [];
    } else if (old) all.push(`-${text}`);
    else if (now) waiting.push(`+${text}`);
  }
  const patch = withContext(all.concat(waiting));
  const tally = (sign) => patch.filter((line) => line[0] === sign).length;
  return {
    path,
    change,
    added: tally("+"),
    removed: tally("-"),
    lines: patch.slice(0, MOST_LINES),
    more: Math.max(patch.length - MOST_LINES, 0),
    note: hidden ?? (patch.length ? "" : change === "changed" ? "only the encoding or the line ends differ" : "empty"),
  };
}

/** Keeps the changed lines and a few around them, as a unified diff does. */
function withContext(all) {
  const isNear = (place) =>
    all.slice(Math.max(place - CONTEXT, 0), place + CONTEXT + 1).some((line) => line[0] !== " ");
  let number = 1;
  return all.flatMap((line, place) => {
    const heading = place === 0 || !isNear(place - 1) ? [`@@ +${number} @@`] : [];
    if (line[0] !== "-") number++;
    return isNear(place) ? [...heading, line] : [];
  });
}
