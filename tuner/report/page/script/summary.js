// The top of the page: where the project stands, and what has been proven.

const VERDICTS = { better: ["Proven better", "good"], worse: ["Proven worse", "bad"], unproven: ["Unproven", "warn"] };
const FEW_PROOFS = 4;
const STATES = { completed: "good", difficult: "warn", failed: "bad" };

const standingProofs = data.proofs.filter((proof) => !proof.outdated);
const sameContent = (a, b) => a === b || (versionNamed(a) && versionNamed(a).hash === versionNamed(b)?.hash);

function summarySection() {
  const { overall } = data;
  const spansAll = ({ first, last }) => sameContent(first, overall.first) && sameContent(last, overall.last);
  const proof = standingProofs.findLast((each) => (overall ? spansAll(each) : each.last === data.proofs.at(-1).last));
  const verdict = proof ? proven(proof) : overall ? described(overall) : unproven();
  const others = standingProofs.filter((each) => each !== proof && each.first !== each.last && each.split === "test");
  return h(
    "section.card",
    { id: "summary" },
    runState && statusBlock(),
    h(
      "div.stack.verdict",
      verdict,
      others.length > 0 && proofList(others, proof ? "Other proofs" : "Proofs so far"),
      besideProof.map((build) => build(proof ?? standingProofs.at(-1))),
    ),
    tiles(),
    !runState && statusBlock(),
  );
}

const isAmiss = Boolean(runState) && runState[1] !== "blue";
/** A gain is only green while it is the news: about the version in place, with nothing amiss since. */
const isCurrent = (last) => !isAmiss && sameContent(last, head.name);
const casesOf = ({ cases, split }) => count(cases, split === "test" ? "held-out test case" : "case");
const flips = (gained, lost) => `${count(gained, "case")} got better and ${whole(lost)} got worse.`;

function ends({ first, last }) {
  const isShown = first !== last && versionNamed(first) && versionNamed(last) && !sameContent(first, last);
  const link = { title: "Show what changed", onclick: () => showComparison(first, last) };
  return isShown ? h("button.link", link, `${first} → ${last}`) : last;
}

function inPlaceNote(last) {
  if (!sameContent(last, head.name)) {
    const copied = data.versions.find((version) => version !== head && version.hash === head.hash);
    const which = copied ? `${head.name}, which is the same as ${copied.name},` : head.name;
    return h("p.warn", `${which} is in place now. These figures are for ${last}.`);
  }
  if (last !== head.name) return h("p.note", `${head.name} is in place now, and is the same as ${last}.`);
  return isAmiss && h("p.note", "The last run has added nothing to this result.");
}

const marginInPoints = (margin) => count(Number((margin * 100).toPrecision(6)), "point");

/** A run with a margin asks whether the score has held, and not whether it has risen. */
function verdictOf({ verdict, margin, within_margin: held }) {
  if (held && verdict === "unproven") return [`Proven within ${marginInPoints(margin)}`, "good"];
  return VERDICTS[verdict] ?? [verdict, "warn"];
}

function effortLine({ before, after }) {
  const priced = given(before.cost) && given(after.cost);
  const times = [before, after]
    .map((side) => `${Number(side.median_seconds.toPrecision(2))}\u00a0s`)
    .join("\u00a0→\u00a0");
  return h(
    "p",
    priced && [h("b", `${money(before.cost * 1000)} → ${money(after.cost * 1000)}`), " for 1,000 requests. "],
    `Median time ${times}.`,
  );
}

function proven(proof) {
  const [words, own] = verdictOf(proof);
  const tone = own === "good" && !isCurrent(proof.last) ? "soft" : own;
  const changed = proof.low !== proof.high;
  const passed = proof.passed && `${changed ? `${whole(proof.passed.before)} → ` : ""}${whole(proof.passed.after)}`;
  return [
    h("div.row", badge(words, tone), h("span.soft", changed ? ends(proof) : proof.last, ` on ${casesOf(proof)}`)),
    h("p.headline", changed && [percent(proof.before), h("span.soft", " → ")], percent(proof.after)),
    changed &&
      h(
        "p",
        h(
          `b.${proof.within_margin && proof.verdict === "unproven" ? "" : tone}`,
          `${signed(proof.after - proof.before)} points`,
        ),
        `, ${intervalOf(proof)}`,
      ),
    changed && proof.effort && effortLine(proof.effort),
    passed && h("p", `Mean scores, with partial credit. Cases passed in full: ${passed}.`),
    h("p.note", changed && `${flips(proof.gained.length, proof.lost.length)} `, luckInWords(proof)),
    given(proof.margin) && marginAnswer(proof),
    proof.unresolved.length > 0 &&
      h("p.note.warn", `${count(proof.unresolved.length, "case")} could not be run, and counted against it.`),
    inPlaceNote(proof.last),
  ];
}

/** First to last where no one proof spans them. It has no verdict and no interval, since no test was made. */
function described(overall) {
  const { first, last, split, before, after, gained, lost, partial } = overall;
  const how = sameContent(last, head.name) && !runState && ` \`tuner start --baseline ${first}\` makes one.`;
  const caveat =
    split === "test"
      ? `No single proof compares ${first} with ${last}.${how || ""}`
      : "These are not held-out cases, so this proves nothing.";
  return [
    h("div.row", badge("First to last"), h("span.soft", ends(overall), ` on ${casesOf(overall)}`)),
    h("p.headline", percent(before), h("span.soft", " → "), percent(after)),
    h("p", h("b", `${signed(after - before)} points`), partial && " in mean score", `. ${flips(gained, lost)}`),
    h("p.note", data.proofs.at(-1)?.outdated && "The last proof is out of date. ", withCode(caveat)),
    inPlaceNote(last),
  ];
}

function proofList(proofs, title) {
  const row = (proof) => {
    const [words, tone] = verdictOf(proof);
    return h(
      "li",
      { "data-tip": luckInWords(proof) },
      h("span", ends(proof)),
      badge(words, tone === "good" && isAmiss ? "soft" : tone),
      h("span", `${signed(proof.after - proof.before)} points, `, h("span.soft", intervalOf(proof))),
      proof.effort && effortLine(proof.effort),
    );
  };
  const earlier = proofs.length - FEW_PROOFS;
  return h(
    "div.proofs",
    h("p.note", title, earlier > 0 && ` (the history has ${whole(earlier)} more)`),
    h("ol", proofs.slice(-FEW_PROOFS).map(row)),
  );
}

function intervalOf({ confidence = 0.95, low, high }) {
  return `${Number((confidence * 100).toPrecision(4))}% interval ${bound(low)} to ${bound(high)}`;
}

/** An interval's end, with enough digits to tell on which side of zero it lies. */
const bound = (end) => (end ? signed(end, Math.max(1, -Math.floor(Math.log10(Math.abs(end * 100))))) : "0.0");

function marginAnswer({ margin, within_margin: shown, first, last }) {
  const claim = `${last} scores less than ${marginInPoints(margin)} below ${first}`;
  return h(`p.note.${shown ? "" : "warn"}`, `It is ${shown ? "" : "not "}proven that ${claim}.`);
}

function unproven() {
  const current = Object.entries(data.scores).filter(([split]) => !data.outdated.includes(split));
  const [split, scored] = current.find(([, scores]) => scores.points.at(-1)) ?? [];
  const next = data.running
    ? "The run ends with a proof on the test cases."
    : data.proofs.length
      ? withCode(
          `Test cases or graders have changed. \`tuner start --baseline ${data.proofs[0].first}\` makes a new proof.`,
        )
      : withCode("`tuner start` tunes it, and ends with a proof.");
  if (!caseCount) return h("p.headline", "No cases yet");
  if (data.cases.splits.ungradable === caseCount)
    return [
      h("p.headline", `${count(caseCount, "case needs", "cases need")} review`),
      h("p.soft", "They have no expected answer, rubric or check, so nothing can grade them yet."),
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
    given(passed) && h("p", `Mean score, with partial credit. Cases passed in full: ${whole(passed)}.`),
    h("p.note", next),
  ];
}

const tile = (title, ...body) => h("div", h("dt", title), h("dd", body));

function tiles() {
  const { splits } = data.cases;
  const { total } = data.spending;
  const kept = data.candidates.filter((candidate) => candidate.version).length;
  const sizes = ["train", "dev", "test"].filter((split) => splits[split]);
  const toReview = splits.ungradable > 0 && `${count(splits.ungradable, "needs", "need")} review`;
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
      head && data.status.edited && h("p.note.warn", "The working files have unsaved edits."),
    ),
    tile(
      "Cases",
      h("b", whole(caseCount)),
      h("p.note", sizes.map((split) => `${whole(splits[split])} ${split}`).join(", ")),
      splits.ungradable > 0 &&
        h("p.note", h("button.link", { onclick: () => showCases({ result: "review" }) }, toReview)),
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
  const [{ splits }, states] = [data.cases, data.status.train];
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
