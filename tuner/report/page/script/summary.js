// The top of the page: where the project stands, and what has been proven.

const VERDICTS = { better: ["Proven better", "good"], worse: ["Proven worse", "bad"], unproven: ["Unproven", "warn"] };
const STATES = { completed: "good", difficult: "warn", failed: "bad", pending: "soft" };
const THEMES = { auto: "light", light: "dark", dark: "auto" };

function drawBar() {
  document.documentElement.dataset.theme = view.theme ?? "auto";
  const toggle = (id, words, changes) => {
    const onclick = () => {
      Object.assign(view, changes);
      drawBar();
      byId(id).focus();
      saveSoon();
    };
    return h(`button.${id === "theme" ? "wide" : ""}`, { id, onclick }, words);
  };
  const jump = (id) => {
    const onclick = (event) => (event.preventDefault(), byId(id).scrollIntoView());
    return byId(id) && h("a", { href: `#${id}`, onclick }, id[0].toUpperCase() + id.slice(1));
  };
  fill(
    byId("bar"),
    h("h1.clip", h("span.soft", "tuner / "), data.name),
    h("nav", ["scores", "classes", "history", "training", "spend", "cases"].map(jump)),
    h(
      "div.row.push",
      runBadge(),
      h(`time.note.${data.running || data.unfinished ? "wide" : ""}`, { datetime: data.at }, when(data.at)),
      follows() && toggle("pause", view.paused ? "Resume updates" : "Pause updates", { paused: !view.paused }),
      toggle("theme", `Theme: ${view.theme ?? "auto"}`, { theme: THEMES[view.theme ?? "auto"] }),
    ),
  );
}

function runBadge() {
  if (isLive()) return badge("● Running", "blue");
  if (data.running) return badge("Written during a run", "warn");
  return data.unfinished && badge("Run unfinished", "warn");
}

function summarySection() {
  const proof = data.proofs.at(-1);
  return h("section.card", { id: "summary" }, h("div.stack.verdict", proof ? proven(proof) : unproven()), tiles());
}

function proven(proof) {
  const [words, tone] = VERDICTS[proof.verdict] ?? [proof.verdict, "warn"];
  const on = count(proof.cases, proof.split === "test" ? "held-out test case" : "case");
  const changed = proof.low !== proof.high;
  const held = proof.number > 1 ? `; proof ${proof.number} on these cases` : "";
  const test = proof.note || `p = ${proof.p.toPrecision(2)}, held to ${Number(proof.alpha.toPrecision(2))}${held}`;
  const last = data.versions.find((version) => version.name === proof.last);
  return [
    h("div.row", badge(words, tone), h("span.soft", changed ? `${proof.first} → ${proof.last}` : proof.last, ` on ${on}`)),
    h("p.headline", changed && [percent(proof.before), h("span.soft", " → ")], percent(proof.after)),
    changed &&
      h("p", h(`b.${tone}`, `${signed(proof.after - proof.before)} points`), `, 95% interval ${signed(proof.low)} to ${signed(proof.high)}`),
    h("p.note", changed ? `Gained ${whole(proof.gained.length)}, lost ${whole(proof.lost.length)}; ${test}.` : `No gain: ${test}.`),
    proof.margin && h("p.note", proof.margin),
    proof.unresolved.length > 0 && h("p.note.warn", `${count(proof.unresolved.length, "case")} could not be run, and counted against it.`),
    last && last.hash !== head.hash && h("p.note.warn", `${head.name} is in place now, and this proof says nothing about it.`),
  ];
}

function unproven() {
  const [split, scored] = Object.entries(data.scores).find(([, scores]) => scores.points.at(-1)) ?? [];
  const next = data.running ? "The run ends with a proof on the test cases." : [h("code", "tuner start"), " tunes it, and ends with a proof."];
  if (!caseCount) return [h("p.headline", "No cases yet"), h("p.soft", h("code", "tuner dataset add FILE"), " adds some to learn from.")];
  if (!scored) return [h("p.headline", data.running ? "Tuning…" : "Not scored yet"), h("p.soft", next)];
  const { score, low, high } = scored.points.at(-1);
  return [
    h("div.row", badge("No proof yet"), h("span.soft", `${head.name} on ${count(scored.cases, split === "all" ? "case" : `${split} case`)}`)),
    h("p.headline", percent(score)),
    h("p", `95% interval ${percent(low)} to ${percent(high)}`),
    h("p.note", next),
  ];
}

function tiles() {
  const tile = (title, ...body) => h("div", h("dt", title), h("dd", body));
  const { splits, states } = data.cases;
  const { total } = data.spending;
  const present = Object.keys(STATES).filter((state) => states[state]);
  const kept = data.candidates.filter((candidate) => candidate.version).length;
  const others = present.filter((state) => state !== "completed").map((state) => `${whole(states[state])} ${state}`);
  const sizes = ["train", "dev", "test", "ungradable"].filter((split) => splits[split]);
  return h(
    "dl.tiles",
    tile(
      "Version in place",
      h("b", head?.name ?? "none"),
      h("p.note", data.candidates.length ? `${kept} of ${count(data.candidates.length, "candidate")} kept` : "no candidates yet"),
    ),
    tile("Cases", h("b", whole(caseCount)), h("p.note", sizes.map((split) => `${whole(splits[split])} ${split}`).join(", "))),
    splits.train > 0 &&
      tile(
        "Train cases completed",
        // Rounds stay on the machine that ran them.
        total.calls || others.length !== 1 || !kept ? [
          h("b", whole(states.completed ?? 0)),
          h("span.note", ` of ${whole(splits.train)}`, others.map((words) => `, ${words}`)),
          meter(present.map((state) => [state === "pending" ? 0 : states[state] / splits.train, STATES[state]])),
        ] : [h("b", "–"), h("p.note", "not run on this machine")],
      ),
    tile(
      "Spent on this machine",
      h("b", total.cost > 0 ? costOf(total) : `${brief(tokensOf(total))} tokens`),
      h("p.note", count(total.calls, "call"), total.cost > 0 && `, ${brief(tokensOf(total))} tokens`),
    ),
  );
}
