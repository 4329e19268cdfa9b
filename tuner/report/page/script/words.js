// Ordinary words for tuner's own terms.

const STAGES = {
  train: "Running train cases",
  recheck: "Rechecking train cases",
  gate: "Gating candidates on dev cases",
  audit: "Checking that nothing was forgotten",
  proof: "Proving on test cases",
  prose: "Writing and trying prompt drafts",
  examples: "Choosing few-shot examples",
  memory: "Writing notes for memory",
  weights: "Training",
  race: "Comparing models on dev cases",
  cascade: "Fitting a cascade",
  modes: "Naming failure modes",
  judge: "Grading by the judge",
  probe: "Checking the set-up",
  generate: "Generating cases",
  experiment: "Experiments",
  ...Object.fromEntries(["eval", "check", "compare", "run"].map((command) => [command, `tuner ${command}`])),
};
const stageName = (stage) => (Object.hasOwn(STAGES, stage) ? STAGES[stage] : stage);

const GLOSSARY = [
  ["Case", "An input, with a way to grade the reply. A try is one run of it."],
  ["Train", "The cases that changes are made from."],
  ["Dev", "The validation cases, which decide whether a change is kept."],
  ["Test", "Cases that are held out from all tuning, and measure the result."],
  ["Version", "A recorded state of the prompts, settings and weights: v01, v02 and so on."],
  ["Candidate", "A proposed change: c1, c2 and so on. One that is kept becomes the next version."],
  ["Lever", "A kind of change. Prose edits the prompts, examples adds few-shot examples, and weights trains a model."],
  [
    "Gate",
    "The comparison of a candidate with the version before it, on dev cases. It is lenient, and proves nothing.",
  ],
  ["Proof", "The strict comparison of a run's first and last version, on test cases."],
  ["p", "The chance of a gain at least this clear if the change made no difference. Smaller is more convincing."],
  ["Interval", "The range of true values that fit the result. More cases make it narrower."],
  ["Completed", "A train case that passes. A difficult one is still missed after every lever has had its turn."],
  ["Pending", "A train case that the next run has to try. A failed one could not be run, as in an outage."],
];

const glossarySection = () =>
  h(
    "section.card",
    { id: "words" },
    fold("before", "glossary", h("h2", "What the words mean"), () => h("div.stack", facts(GLOSSARY))),
  );

/** One of tuner's own sentences, in which backticks mark a command. */
const withCode = (sentence) =>
  sentence.split(/`([^`]+)`/).map((piece, place) => (place % 2 ? h("code", piece) : piece));
const capitalised = (words) => words.charAt(0).toUpperCase() + words.slice(1);
const chance = (p) => (p < 0.0001 ? "under 0.01%" : `${Number((p * 100).toPrecision(2))}%`);

/** Why a proof has its verdict. */
function luckInWords({ verdict, note, p, p_margin: pMargin, alpha, number }) {
  if (note) return `${capitalised(note)}.`;
  const bar = `${Number((alpha * 100).toPrecision(3))}%`;
  const again = number > 1 ? `, as these cases have now been used ${number} times` : "";
  const change = verdict === "worse" ? "loss" : "gain";
  const luck =
    given(pMargin) && verdict === "unproven"
      ? `If the score had dropped by the whole margin, the chance of so good a result would be ${chance(pMargin)}`
      : `The chance of so clear a ${change} by luck alone is ${chance(p)}`;
  return `${luck}. A proof needs ${bar} or less${again}.`;
}
