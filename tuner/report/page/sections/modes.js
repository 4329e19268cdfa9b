// Failure modes.

addSection(() => {
  const found = data.sections.modes;
  return (
    found &&
    card(
      "failures",
      "Failure modes",
      null,
      failureModes(found, { open: view.open, links: caseLinks }),
      h(
        "p.note",
        found.unseen > 0 && [h("code", "tuner modes group"), ` has the analyst sort ${count(found.unseen, "new failure")}. `],
        "In ",
        h("code", "tuner review"),
        " you can rename and merge kinds, and turn one into a rubric line.",
      ),
    )
  );
});
