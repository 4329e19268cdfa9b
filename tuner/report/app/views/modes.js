// Failure modes, and what a person can do with them.
{
  const open = {};
  let found, page;

  function draw(message) {
    const { kinds, unseen, unsaved, model } = found;
    const label = unseen ? `Have the analyst sort ${count(unseen, "failure")}` : unsaved && "Store these kinds";
    const title = model && `This calls the ${model} model, and counts as spending.`;
    const onclick = ({ target }) => act(target, "group_modes", {});
    const group = label && h("button", { id: "group", title, onclick }, label);
    const links = (ids) => idLinks(ids, openCase, undefined, 12);
    const none = "No failures are known yet. Fail a reply with a note, or run the cases with tuner eval.";
    return fill(
      page,
      card(
        "failures",
        "Failure modes",
        group,
        message && h("p.good.text", { role: "status" }, message),
        kinds.length ? failureModes(found, { open, links, tools }) : empty(none),
      ),
    );
  }

  /** Calls a route for a button. An error stands beside the button, and what was typed stays. */
  async function act(button, route, args) {
    const [words, near] = [button.textContent, button.closest("form, .row")];
    near.parentNode.querySelector(":scope > .refusal")?.remove();
    fill(button, "Working…").disabled = true;
    try {
      const done = await api(route, args);
      found = done.kinds ? done : await api("modes");
      if (done.id) open[`kind-${done.id}`] = true;
      draw(!done.id && "The kinds are stored in dataset/modes.jsonl.");
      const summary = byId(`kind-${done.id}`)?.querySelector("summary");
      summary?.nextSibling.prepend(h("p.good.text", { role: "status" }, done.message));
      summary?.focus();
      if (done.id && !summary) draw(done.message);
    } catch (error) {
      fill(button, words).disabled = false;
      near.after(h("p.bad.text.refusal", { role: "alert" }, error.message));
    }
  }

  function form(place, fields, words, route, args) {
    const button = h("button.primary", words);
    const onsubmit = (event) => (event.preventDefault(), act(button, route, args()));
    const cancel = h("button", { type: "button", onclick: () => fill(place) }, "Cancel");
    fill(place, h("form.row.kind-form", { onsubmit }, fields, button, cancel));
    fields[0].focus();
  }

  function tools(kind) {
    if (!kind.origin) return null;
    const place = h("div.stack");
    const field = (label, value) => h("input", { type: "text", "aria-label": label, placeholder: label, value, required: true });
    const choose = (label, options) =>
      h("select", { "aria-label": label }, options.map(([value, words]) => h("option", { value }, words)));
    const rename = () => {
      const name = field("Name", kind.name);
      form(place, [name], "Rename", "rename_mode", () => ({ kind: kind.id, name: name.value }));
      name.select();
    };
    const others = found.kinds.filter((other) => other.origin && other.id !== kind.id);
    const merge = () => {
      const into = choose("Merge into", others.map(({ id, name }) => [id, shorten(name, 80)]));
      form(place, [into], "Merge into it", "merge_modes", () => ({ kind: kind.id, into: into.value }));
    };
    const rubric = () => {
      const line = field("What a good reply does", kind.suggested_line);
      const scope = choose("Cases", [["", `for its ${count(kind.cases.length, "case")}`], ["all", "for all cases"]]);
      const args = () => ({ kind: kind.id, line: line.value, all_cases: scope.value === "all" });
      form(place, [line, scope], "Add the line", "mode_to_rubric", args);
    };
    const undo = ({ target }) => act(target, "undo_mode", { kind: kind.id });
    return [
      h(
        "div.row",
        h("button", { onclick: rename }, "Rename"),
        others.length > 0 && h("button", { onclick: merge }, "Merge"),
        h("button", { onclick: rubric }, "Make a rubric line"),
        kind.undo && h("button.link", { onclick: undo }, `Undo the ${kind.undo === "rubric" ? "rubric line" : kind.undo}`),
      ),
      place,
    ];
  }

  /** Moves the focus from kind to kind. Enter then opens one, as on any fold. */
  function step(by) {
    const rows = [...page.querySelectorAll(".kind > summary")];
    const at = rows.findIndex((row) => row.parentNode.contains(document.activeElement));
    rows[Math.max(at + by, 0)]?.focus();
  }

  addView({
    id: "failures",
    title: "Failure modes",
    order: 30,
    keys: [
      ["j", "Next kind; Enter opens it", () => step(1)],
      ["k", "Previous kind", () => step(-1)],
    ],
    async draw() {
      [found, page] = [await api("modes"), h("div")];
      return draw();
    },
  });
}
