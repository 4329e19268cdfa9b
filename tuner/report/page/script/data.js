// The data, as tuner/project/overview gathers it. Its tuples get their names here and nowhere else.

const data = JSON.parse(byId("data").textContent);
const { texts, systems } = data.cases;
const head = data.versions.at(-1);
const turns = data.cases.turns.map(([role, text, calls, pictures, markdown]) => {
  return { role, text, calls, pictures, markdown };
});

/** A turn with its texts in place of their numbers, as `conversation` takes it. */
const spelledOut = ({ text, calls, pictures, ...rest }) => ({
  ...rest,
  text: texts[text],
  calls: calls.map(([name, args]) => ({ name: texts[name], arguments: texts[args] })),
  pictures: pictures.map((place) => texts[place]),
});

function namedTry([on, stage, score, passed, feedback, places, start, finish, tokens, seconds, parts]) {
  return {
    on,
    stage,
    score,
    passed,
    feedback,
    turns: places.map((at) => turns[at]),
    start,
    finish,
    tokens,
    seconds,
    parts,
  };
}

const cases = data.cases.rows.map(([id, class_, split, state, input, expected, facts, outcomes, tries, stored]) => {
  return { id, class: class_, split, state, input, expected, facts, outcomes, tries: tries.map(namedTry), stored };
});
const caseById = new Map(cases.map((row) => [row.id, row]));
const caseCount = sum(Object.values(data.cases.splits));

const passes = (score) => score >= data.pass_at - 1e-6;
const mark = (score) => outcomeMark(score, data.pass_at);
const caseLinks = (ids) => idLinks(ids, openCase, (id) => caseById.has(id));
const latestScore = (row) => row.outcomes.at(-1)?.[1];
const isOpen = (candidate) => ["proposed", "passed"].includes(candidate.state);
const splitName = (split) => (split === "all" ? "all cases" : split);
const className = (name) => name || "(no class)";

/** The candidates that did not become versions, by the version that they were proposed on. */
const unkept = new Map(data.versions.map((version) => [version.name, []]));
for (const candidate of data.candidates.filter((candidate) => !candidate.version)) {
  (unkept.get(candidate.on) ?? unkept.get(head?.name))?.push(candidate);
}

function describe(version) {
  return version.message || (version.origin === "start" ? "the system as it was given" : "edited by hand");
}
