"use strict";
// Making elements and writing numbers. The files of this folder open the script of every page.
// A string only ever becomes a text node or an attribute's value: the page's policy forbids parsing one as HTML.

const CONTROL = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

/** Control codes and changes of direction are spelled out, so that a text cannot look like another. */
function printable(text) {
  const spelled = (code) => `\\u${code.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return String(text).replaceAll("\r\n", "\n").replace(CONTROL, spelled);
}

const given = (value) => value !== null && value !== undefined && value !== false;

function fill(node, ...children) {
  const shown = children.flat(Infinity).filter((child) => given(child) && child !== "");
  node.replaceChildren(...shown.map((child) => (child instanceof Node ? child : printable(child))));
  return node;
}

function dress(node, classes, children) {
  const settings = children[0]?.constructor === Object ? children.shift() : {};
  for (const name of classes) if (name) node.classList.add(name);
  for (const [name, value] of Object.entries(settings)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) node.style.setProperty(name, value);
    else if (given(value)) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, children);
}

/** As in h("td.number", {title: "…", onclick: …, "--share": 0.5}, "text", child). */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return dress(document.createElement(tag), classes, children);
}

function svg(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, children);
}

const byId = (id) => document.getElementById(id);
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const whole = (number) => number.toLocaleString("en-US");
const count = (number, noun, plural = `${noun}s`) => `${whole(number)} ${number === 1 ? noun : plural}`;
const percent = (score) => `${fixed(score * 100, 1)}%`;
const signed = (change, digits = 1) => `${change < 0 ? "−" : "+"}${fixed(Math.abs(change * 100), digits)}`;
const brief = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 }).format;
const when = (time) => new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
const shorten = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

/** A tie goes to the even digit, as in the terminal: 96.25 is 96.2 in both. */
function fixed(number, digits) {
  const units = number * 10 ** digits;
  const tie = Number.isInteger(number * 4) && units % 1 === 0.5;
  return (tie ? (2 * Math.round(units / 2)) / 10 ** digits : number).toFixed(digits);
}

function money(cost) {
  const digits = cost > 0 && cost < 0.1 ? { maximumSignificantDigits: 2 } : {};
  return cost.toLocaleString("en-US", { style: "currency", currency: "USD", ...digits });
}

function card(id, title, tools, ...body) {
  return h("section.card.stack", { id }, h("div.row.ends", h("h2", title), tools && h("div.row", tools)), body);
}

const badge = (text, tone = "soft") => h(`span.badge.${tone}`, text);
const auditBadge = ({ verdict }) =>
  ({
    better: badge("People rate it better", "good"),
    worse: badge("People rate it worse", "bad"),
    unproven: badge("Not confirmed by people", "warn"),
  })[verdict];
const empty = (...words) => h("p.empty", words);

function facts(pairs) {
  const shown = pairs.filter(([, value]) => given(value) && value !== "");
  return (
    shown.length > 0 &&
    h(
      "dl.facts",
      shown.map(([title, value]) => [h("dt", title), h("dd.text", [value])]),
    )
  );
}

const meter = (parts) =>
  h(
    "div.meter",
    parts.map(([share, tone]) => share > 0 && h(`span.${tone}`, { "--share": share })),
  );

const THEMES = { auto: "light", light: "dark", dark: "auto" };

/** A button that sets the page's theme, and steps through the themes. `onchange(theme)` may remember the choice. */
function themeButton(theme = "auto", onchange) {
  const show = () => {
    document.documentElement.dataset.theme = theme;
    return fill(button, `Theme: ${theme}`);
  };
  const onclick = () => {
    theme = THEMES[theme];
    show();
    onchange?.(theme);
  };
  const button = h("button", { id: "theme", onclick });
  return show();
}
