// What changed between two systems.

/**
 * `changes` is a `Changes` of `project/overview/lineage.py`. `id` tells this diff from the page's others.
 * `noteAfter(path, place)` may give an element to stand under that line of a file's patch.
 */
function diffView(changes, id = "diff", noteAfter = () => null) {
  if (!changes) return h("p.note", "Its files are not on this machine.");
  const { files, more, adapters } = changes;
  if (!files.length && !adapters.length) return h("p.note", "No file changed.");
  return [
    files.map((file) => fileDiff(file, id, noteAfter)),
    more > 0 && h("p.note", `and ${count(more, "more file")}`),
    adapters.map(adapterDiff),
  ];
}

function fileDiff({ path, change, added, removed, lines, more, note }, id, noteAfter) {
  const tally = h(
    "span.push",
    added > 0 && h("span.good", `+${whole(added)} `),
    removed > 0 && h("span.bad", `−${whole(removed)}`),
  );
  return h(
    "div.file",
    h("div.row", h("b", path), h("span.soft", change), tally),
    lines.length > 0 &&
      h(
        "pre.patch",
        { "data-scroll": `${id} ${path}` },
        patchLines(lines).map((node, place) => [node, noteAfter(path, place)]),
      ),
    (note || more > 0) &&
      h("p.note", note || [`${count(more, "more line")}; `, h("code", "tuner diff --full"), " shows them."]),
  );
}

function patchLines(lines) {
  const kinds = { "+": "plus", "-": "minus", "\\": "hunk" };
  const partners = new Map();
  for (const run of lines
    .map((line) => line[0])
    .join("")
    .matchAll(/(-+)(\++)/g)) {
    for (let step = 0; step < Math.min(run[1].length, run[2].length); step++) {
      const [old, now] = [run.index + step, run.index + run[1].length + step];
      partners.set(old, lines[now]).set(now, lines[old]);
    }
  }
  return lines.map((line, place) => {
    if (line[0] === "@") {
      const number = Number(line.match(/\+(\d+)/)[1]);
      return number > 1 && h("div.hunk", `from line ${whole(number)}`);
    }
    const text = line.slice(1);
    return h(
      `div.text.${kinds[line[0]] ?? ""}`,
      partners.has(place) ? withChangeMarked(text, partners.get(place).slice(1)) : text,
    );
  });
}

/** A prompt's lines are long, so the words that differ from the other side's are marked. */
function withChangeMarked(text, other) {
  const [mine, theirs] = [text, other].map((line) => line.split(/(\s+)/));
  const shortest = Math.min(mine.length, theirs.length);
  let [start, end] = [0, 0];
  while (start < shortest && mine[start] === theirs[start]) start++;
  while (start + end < shortest && mine.at(-1 - end) === theirs.at(-1 - end)) end++;
  const [before, changed, after] = [[0, start], [start, mine.length - end], [mine.length - end]].map((range) =>
    mine.slice(...range).join(""),
  );
  return (before + after).trim() && changed ? [before, h("mark", changed), after] : text;
}

function adapterDiff({ path, before, after, tensors_moved: moved }) {
  const change = !before ? "added" : !after ? "removed" : "changed";
  const fact = (name, spell = String) => {
    const values = [before, after].filter((side) => given(side?.[name])).map((side) => spell(side[name]));
    return [...new Set(values)].join(" → ");
  };
  return h(
    "div.file",
    h("div.row", h("b", path), h("span.soft", `adapter ${change}`)),
    facts([
      ["Base", fact("base")],
      ["Rank", fact("rank")],
      ["Size", fact("size", (size) => `${(size / 1e6).toFixed(1)} MB`)],
      ["Tensors", fact("tensors")],
      ["Moved", change === "changed" && given(moved) && count(moved, "tensor")],
    ]),
  );
}
