// Lists of cases.

const FEW_IDS = 16;

/**
 * A table with one line a case. Give it one page of rows at a time.
 * A column is `{title, kind, cell}`: `kind` holds its classes, such as "id" or "answer.wide", and `cell(row)` its content.
 */
function caseList(rows, columns, onopen, isCurrent = () => false) {
  const line = (row) =>
    h(
      "tr",
      { onclick: () => getSelection().isCollapsed && onopen(row), "aria-current": isCurrent(row) && "true" },
      columns.map(({ kind = "", cell }) => h(`td.${kind}`, { dir: "auto" }, [cell(row)])),
    );
  const heading = columns.map(({ kind = "", title }) => h(`th.${kind}`, title));
  return h("table.cases", h("thead", h("tr", heading)), h("tbody", rows.map(line)));
}

/** Ids in a row. `labelOf(id)` gives the words of its link, or nothing if it cannot be opened. */
function idLinks(ids, onopen, labelOf = String, most = FEW_IDS) {
  const link = (id) =>
    labelOf(id) ? h("button.link.clip", { title: id, onclick: () => onopen(id) }, labelOf(id)) : h("span", id);
  const onclick = () => node.replaceWith(idLinks(ids, onopen, labelOf, Infinity));
  const node = h(
    "div.row.ids",
    ids.slice(0, most).map(link),
    ids.length > most && h("button.link", { onclick }, `and ${ids.length - most} more`),
  );
  return ids.length > 0 && node;
}

function outcomeMark(score, passAt = 1) {
  if (!given(score)) return h("span.soft", { title: "not run" }, "·");
  if (score >= passAt - 1e-6) return h("span.good", { title: "passed" }, "✓");
  return score > 0
    ? h("span.warn", { title: "missed" }, score.toFixed(2).replace(/^0/, ""))
    : h("span.bad", { title: "missed" }, "✗");
}

/** The start of a text, or the part around the first match, with the matches marked. */
function excerpt(text, terms = []) {
  if (!terms.length) return text.slice(0, 200);
  const pattern = new RegExp(`(${terms.map((term) => term.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|")})`, "i");
  const first = text.search(pattern);
  const shown = first > 20 ? `…${text.slice(first - 10, first + 190)}` : text.slice(0, 200);
  return shown.split(pattern).map((piece, place) => (place % 2 ? h("mark", piece) : piece));
}
