// Drawing charts, and the tip that follows the pointer.

const charts = new Map();

/** `draw(width, height)` returns the shapes. Charts are drawn at their real size, so that their text is too. */
function chart(label, height, draw) {
  const holder = h("div.chart");
  charts.set(holder, (width) => svg("svg", { width, height, role: "img", "aria-label": label }, draw(width, height)));
  return holder;
}

function drawCharts() {
  for (const holder of charts.keys()) if (!holder.isConnected) charts.delete(holder);
  const widths = [...charts.keys()].map((holder) => holder.clientWidth);
  [...charts].forEach(([holder, draw], place) => {
    if (Number(holder.firstChild?.getAttribute("width")) !== widths[place]) fill(holder, draw(widths[place]));
  });
}

const scale = (low, high, from, to) => (value) => from + ((value - low) / (high - low || 1)) * (to - from);
const line = (kind, x1, y1, x2, y2, more) => svg(`line.${kind}`, { x1, y1, x2, y2, ...more });
const label = (text, x, y, anchor = "middle", kind = "") => svg(`text.${kind}`, { x, y, "text-anchor": anchor }, text);

/** Round values that span `low` to `high` in about `wanted` steps. */
function ticks(low, high, wanted) {
  const rough = (high - low || Math.abs(high) || 1) / wanted;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 2.5, 5, 10].find((factor) => factor * unit >= rough * 0.999) * unit;
  const first = Math.floor(low / step + 1e-9);
  const length = Math.max(Math.ceil(high / step - 1e-9) - first, 1) + 1;
  return Array.from({ length }, (_, place) => Number(((first + place) * step).toPrecision(10)));
}

function showTip(event) {
  const tip = byId("tip");
  const text = event.target.closest?.("[data-tip]")?.dataset.tip;
  tip.hidden = !text;
  if (!text) return;
  fill(tip, text);
  const above = event.clientY - tip.offsetHeight - 12;
  const right = document.documentElement.clientWidth - tip.offsetWidth - 8;
  tip.style.left = `${Math.max(8, Math.min(event.clientX + 12, right))}px`;
  tip.style.top = `${above < 8 ? event.clientY + 18 : above}px`;
}
