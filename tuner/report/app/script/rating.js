// What rating a case and rating an audit's reply have in common.

/** What was typed and not yet saved, by the case and field that it belongs to. */
const drafts = new Map();
const MARKS = { passed: ["✓", "good"], failed: ["✗", "bad"], edited: ["✎", "blue"], retired: ["–", "soft"] };

const VERDICT_KEYS = [
  ["p", "Pass the reply, and go on", () => press("pass")],
  ["f", "Fail it: type why, or nothing, and press Enter", () => failWithNote()],
  ["n", "Write a note, then press Enter and pass or fail", () => (byId("note") ? byId("note").focus() : false)],
  ["u", "Undo your last action", () => press("undo")],
  ["j", "Next, also →", () => void press("next")],
  ["k", "Previous, also ←", () => void press("previous")],
  ["ArrowRight", "", () => void press("next")],
  ["ArrowLeft", "", () => void press("previous")],
];

/** A button for a key. The second half of a double click would land on the next case, and so does nothing. */
function keyButton(id, words, key, act, disabled = false) {
  const onclick = (event) => event.detail < 2 && act();
  return h("button", { id, onclick, disabled, "aria-keyshortcuts": key }, words, kbd(key));
}

function draftBox(id, key, begins, settings) {
  const box = h("textarea", { id, dir: "auto", oninput: () => drafts.set(key, box.value), ...settings });
  box.value = drafts.get(key) ?? begins;
  return box;
}

function failWithNote() {
  const note = byId("note");
  if (!note) return false;
  if (drafts.get(note.dataset.key)?.trim()) return press("fail");
  note.classList.add("failing");
  note.placeholder = "Why does it fail? Enter saves, Esc cancels";
  note.focus();
}

/** The note and the two buttons. `mine` is the rater's earlier rating, and `give(passed, note)` takes the new one. */
function verdictBox(key, mine, give) {
  const placeholder = "Add a note";
  const decide = (passed) => {
    drafts.delete(key);
    give(passed, note.value.trim());
  };
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (note.classList.contains("failing")) decide(false);
    else note.blur();
  };
  const onblur = () => {
    if (!document.hasFocus()) return; // The person only went to another window.
    note.classList.remove("failing");
    note.placeholder = placeholder;
  };
  const settings = { rows: 1, placeholder, "aria-label": "Note", "data-key": key, onkeydown, onblur };
  const note = draftBox("note", key, mine?.note ?? "", settings);
  const buttons = [
    keyButton("pass", "Pass", "p", () => decide(true)),
    keyButton("fail", "Fail", "f", () => decide(false)),
  ];
  buttons.forEach((button, place) => (button.ariaPressed = String(mine?.passed === (place === 0))));
  return h("div.verdict", note, buttons);
}

function stepButtons(place, length, go) {
  const step = (id, sign, words, to, disabled) =>
    h("button", { id, title: words, "aria-label": words, disabled, onclick: () => go(to) }, sign);
  return [
    step("previous", "←", "Previous (k)", place - 1, place <= 0),
    step("next", "→", "Next (j)", place + 1, place >= length),
  ];
}

/** What the case gives the system. */
function asked({ input, vars }) {
  const named = vars.length > 0 && h("div.turn", h("span.note", "variables"), h("div.stack", facts(vars)));
  return h("div.conversation", named, input.map(turnBlock));
}

/** How the case is graded. */
function wanted({ expected, rubric, checks }) {
  const criteria = rubric.split("\n").map((line) => h("li", line));
  return facts([
    ["Expected", expected],
    ["Rubric", rubric && h("ul.criteria", criteria)],
    ["Checks", checks && h("pre.text", checks)],
  ]);
}

const verdictBadge = (passed, who) => badge(`${who} ${passed ? "passed" : "failed"} it`, passed ? "good" : "bad");
