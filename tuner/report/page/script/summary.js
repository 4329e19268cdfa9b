// The top of the page: where the project stands, and what has been proven.

const VERDICTS = { better: ["Proven better", "good"], worse: ["Proven worse", "bad"], unproven: ["Unproven", "warn"] };
const STATES = { completed: "good", difficult: "warn", failed: "bad" };
const RUNS = {
  running: ["● Running", "blue"],
  idle: ["Waiting for cases", "blue"],
  stalled: ["Run stalled", "warn"],
  paused: ["Run paused", "warn"],
  stopped: ["Run unfinished", "warn"],
  dead: ["Run died", "bad"],
  blocked: ["Run blocked", "bad"],
};

function drawBar() {
  const toggle = (id, words, changes) => {
    const onclick = () => {
      Object.assign(view, changes);
      drawBar();
      byId(id).focus();
      saveSoon();
    };
    return h("button", { id, onclick }, words);
  };
  const jump = (id) => {
    const onclick = (event) => (event.preventDefault(), byId(id).scrollIntoView());
    return byId(id) && h("a", { href: `#${id}`, onclick }, id[0].toUpperCase() + id.slice(1));
  };
  fill(
    byId("bar"),
    h("h1.clip", h("span.soft", "tuner / "), data.name),
    h("nav", [...sections.keys()].slice(1).map(jump)),
    h(
      "div.row.push",
      runBadge(),
      h(`time.note.${data.state in RUNS ? "wide" : ""}`, { datetime: data.at }, when(data.at)),
      follows() && toggle("pause", view.paused ? "Resume updates" : "Pause updates", { paused: !view.paused }),
      h("span.wide", themeButton(view.theme, (theme) => ((view.theme = theme), save()))),
    ),
  );
}

function runBadge() {
  if (data.running && !isLive()) return badge("Written during a run", "warn");
  return data.state in RUNS && badge(...RUNS[data.state]);
}

function summarySection() {
  const proof = data.proofs.findLast((each) => !each.outdated && each.last === data.proofs.at(-1).last);
  const doing = data.doing && h(`p.doing.${RUNS[data.state][1]}`, data.doing);
  return h(
    "section.card",
    { id: "summary" },
    h("div.stack.verdict", proof ? proven(proof) : unproven(), besideProof.map((build) => build(proof))),
    tiles(),
    doing,
  );
}

function proven(proof) {
  const [words, tone] = VERDICTS[proof.verdict] ?? [proof.verdict, "warn"];
  const on = count(proof.cases, proof.split === "test" ? "held-out test case" : "case");
  const changed = proof.low !== proof.high;
  const level = Number(((proof.confidence ?? 0.95) * 100).toPrecision(4));
  const held = proof.number > 1 ? `; proof ${proof.number} on these cases` : "";
  const test = proof.note || `p = ${proof.p.toPrecision(2)}, held to ${Number(proof.alpha.toPrecision(2))}${held}`;
  const last = data.versions.find((version) => version.name === proof.last);
  return [
    h(
      "div.row",
      badge(words, tone),
      h("span.soft", changed ? `${proof.first} → ${proof.last}` : proof.last, ` on ${on}`),
    ),
    h("p.headline", changed && [percent(proof.before), h("span.soft", " → ")], percent(proof.after)),
    changed &&
      h(
        "p",
        h(`b.${tone}`, `${signed(proof.after - proof.before)} points`),
        `, ${level}% interval ${bound(proof.low)} to ${bound(proof.high)}`,
      ),
    proof.passed &&
      h(
        "p",
        changed
          ? `Mean scores; ${whole(proof.passed.before)} → ${whole(proof.passed.after)} passed.`
          : `Mean score; ${whole(proof.passed.after)} passed.`,
      ),
    h(
      "p.note",
      changed
        ? `Gained ${whole(proof.gained.length)}, lost ${whole(proof.lost.length)}; ${test}.`
        : `No gain: ${test}.`,
    ),
    given(proof.margin) && marginAnswer(proof),
    proof.unresolved.length > 0 &&
      h("p.note.warn", `${count(proof.unresolved.length, "case")} could not be run, and counted against it.`),
    last &&
      last.hash !== head.hash &&
      h("p.note.warn", `${head.name} is in place now, and this proof says nothing about it.`),
  ];
}

/** An interval's end, with enough digits to tell on which side of zero it lies. */
const bound = (end) => (end ? signed(end, Math.max(1, -Math.floor(Math.log10(Math.abs(end * 100))))) : "0.0");

function marginAnswer({ margin, within_margin: shown, first, last }) {
  const claim = `${last} is less than ${count(Number((margin * 100).toPrecision(6)), "point")} below ${first}`;
  return h("p", shown ? h("b.good", "Shown: ") : h("b.warn", "Not shown: "), `${claim}.`);
}

function unproven() {
  const current = Object.entries(data.scores).filter(([split]) => !data.outdated.includes(split));
  const [split, scored] = current.find(([, scores]) => scores.points.at(-1)) ?? [];
  const next = data.running
    ? "The run ends with a proof on the test cases."
    : [h("code", "tuner start"), " tunes it, and ends with a proof."];
  if (!caseCount)
    return [
      h("p.headline", "No cases yet"),
      h("p.soft", h("code", "tuner dataset add FILE"), " adds some to learn from."),
    ];
  if (!scored && data.outdated.length && !data.running)
    return [
      h("p.headline", "Out of date"),
      h("p.soft", "Cases or graders have changed. ", h("code", "tuner eval"), " scores it again."),
    ];
  if (!scored) return [h("p.headline", data.running ? "Tuning…" : "Not scored yet"), h("p.soft", next)];
  const { score, low, high, passed } = scored.points.at(-1);
  return [
    h(
      "div.row",
      badge(data.proofs.length ? "The proof is out of date" : "No proof yet"),
      h("span.soft", `${head.name} on ${count(scored.cases, split === "all" ? "case" : `${split} case`)}`),
    ),
    h("p.headline", percent(score)),
    h("p", `95% interval ${percent(low)} to ${percent(high)}`),
    given(passed) && h("p", `Mean score; ${whole(passed)} passed.`),
    h("p.note", next),
  ];
}

const tile = (title, ...body) => h("div", h("dt", title), h("dd", body));

function tiles() {
  const { splits } = data.cases;
  const { total } = data.spending;
  const kept = data.candidates.filter((candidate) => candidate.version).length;
  const sizes = ["train", "dev", "test", "ungradable"].filter((split) => splits[split]);
  const tokens = `${(tokensOf(total) < 10_000 ? whole : brief)(tokensOf(total))} tokens`;
  return h(
    "dl.tiles",
    tile(
      "Version in place",
      h("b", head?.name ?? "none"),
      h(
        "p.note",
        data.candidates.length ? `${kept} of ${count(data.candidates.length, "candidate")} kept` : "no candidates yet",
      ),
    ),
    tile(
      "Cases",
      h("b", whole(caseCount)),
      h("p.note", sizes.map((split) => `${whole(splits[split])} ${split}`).join(", ")),
    ),
    // Rounds and accounts stay on the machine that ran them, so in a clone they would read as nothing done.
    total.calls > 0 && [
      splits.train > 0 && trainTile(),
      tile(
        "Spent",
        h("b", total.cost > 0 ? costOf(total) : tokens),
        h("p.note", count(total.calls, "call"), total.cost > 0 && `, ${tokens}`),
      ),
    ],
  );
}

function trainTile() {
  const { splits, states } = data.cases;
  const others = ["difficult", "failed", "pending"].filter((state) => states[state]);
  return tile(
    "Train cases completed",
    h("b", whole(states.completed ?? 0)),
    h(
      "span.note",
      ` of ${whole(splits.train)}`,
      others.map((state) => `, ${whole(states[state])}\u00a0${state}`),
    ),
    meter(Object.entries(STATES).map(([state, tone]) => [states[state] / splits.train, tone])),
  );
}
