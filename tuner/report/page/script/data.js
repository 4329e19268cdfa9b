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

function namedTry([on, stage, score, passed, feedback, places, start, finish, tokens, seconds, parts, sureness]) {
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
    ...sureness,
  };
}

function namedCase([id, class_, split, state, input, expected, facts, outcomes, tries, stored, { logged, ratings }]) {
  const withTurns = (holder) => ({ ...holder, turns: holder.turns.map((at) => turns[at]) });
  return {
    ...{ id, class: class_, split, state, input, expected, facts, outcomes, stored },
    tries: tries.map(namedTry),
    logged: logged && { ...withTurns(logged), on: "the trace" },
    ratings: ratings?.map(withTurns),
  };
}

const cases = data.cases.rows.map(namedCase);
const caseById = new Map(cases.map((row) => [row.id, row]));
const caseCount = sum(Object.values(data.cases.splits));

const passes = (score) => score >= data.pass_at - 1e-6;
const mark = (score) => outcomeMark(score, data.pass_at);
/** An id that tuner made from a hash says nothing, so the start of the input stands in its place. */
function caseLabel(id) {
  const input = /^(case|trace)-[0-9a-f]{8,}$/.test(id) && texts[caseById.get(id).input];
  return input ? `“${shorten(input, 32)}”` : id;
}

/** `entry` is the version or the candidate whose try the links open. */
const caseLinks = (ids, entry) =>
  idLinks(
    ids,
    (id) => openCase(id, entry),
    (id) => caseById.has(id) && caseLabel(id),
  );
const versionNamed = (name) => data.versions.find((version) => version.name === name);
/** A version's place in `systems`, where content that was restored stands once. */
const systemOf = (version) => systems.indexOf(data.versions.findLast(({ hash }) => hash === version.hash).name);
const scoreOn = (row, system) => row.outcomes.find(([at]) => at === system)?.[1];
/** On the version in place, and never on one that was replaced. */
const latestScore = (row) => scoreOn(row, systems.length - 1);
const needsReview = (row) => row.split === "ungradable";
const isOpen = (candidate) => ["proposed", "passed"].includes(candidate.state);
const splitName = (split) => ({ all: "all cases", ungradable: "needs review" })[split] ?? split;
const className = (name) => name || "(no class)";

/** The candidates that did not become versions, by the version that they were proposed on. */
const unkept = new Map(data.versions.map((version) => [version.name, []]));
const byNumber = (a, b) => a.name.slice(1) - b.name.slice(1);
for (const candidate of data.candidates.filter((candidate) => !candidate.version).sort(byNumber)) {
  (unkept.get(candidate.on) ?? unkept.get(head?.name))?.push(candidate);
}

function describe(version) {
  if (version.restores && !version.message) return `${version.restores}, put back`;
  return version.message || (version.origin === "start" ? "the system as it was given" : "edited by hand");
}
