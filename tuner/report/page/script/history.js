// The line of versions, and of the candidates that were not kept. Each opens onto its diff.

const FEW_ENTRIES = 14;
const FEW_CAUSES = 3;
const ORIGINS = { start: "start", external: "by hand", restore: "restored", apply: "kept" };

const entryId = (entry) => `history-${entry.name}-${entry.hash.slice(0, 8)}`;

/** The line itself may have had to cut it short. */
const inFull = (words) => ["Change", words.length > 32 && words];

function historySection() {
  if (!head) return null;
  const everything = data.versions.flatMap((version) => [version, ...unkept.get(version.name)]).reverse();
  const entries = view.history === "kept" ? everything.filter((entry) => entry.origin) : everything;
  // One that the reader has open stays, however many come after it.
  const reach = Math.max(FEW_ENTRIES, entries.findLastIndex((entry) => view.open[entryId(entry)]) + 1);
  const shown = view.allHistory ? entries : entries.slice(0, reach);
  const more = { id: "all-history", onclick: () => update("history", { allHistory: true }) };
  const filters = [
    ["all", "everything"],
    ["kept", "versions only"],
  ];
  return card(
    "history",
    "History",
    everything.length > data.versions.length && choice("history", "history", view.history ?? "all", filters),
    h(
      "ol.line",
      shown.map((entry) => (entry.origin ? versionEntry(entry) : candidateEntry(entry))),
    ),
    shown.length < entries.length &&
      h("p", h("button.link", more, `Show ${whole(entries.length - shown.length)} earlier`)),
  );
}

function showInHistory(entry) {
  const id = entryId(entry);
  update("history", { history: entry.origin ? view.history : "all", open: { ...view.open, [id]: true } });
  byId(id).scrollIntoView();
}

function versionEntry(version) {
  const place = data.versions.indexOf(version);
  const scores = scoresOf(place);
  const [shown] = scores;
  const mean = given(shown?.passed) ? "mean " : "";
  const candidate = data.candidates.find((candidate) => candidate.version === version.name);
  const summary = [
    h("b", version.name),
    version === head && data.versions.length > 1 && h("span.wide", badge("in place", "blue")),
    h("span.what.clip", describe(version), candidate && h("span.note", ` was ${candidate.name}`)),
    version.tags.map((tag) => h("span.badge.violet.clip.tag", tag)),
    candidate && h("span.note.clip.why.wide", candidate.why),
    h("span.lever.wide", badge(version.lever ?? ORIGINS[version.origin])),
    h("span.result.number", shown && [h("span.note", `${shown.split} ${mean}`), percent(shown.score)]),
  ];
  const made = candidate && ` as candidate ${candidate.name}, by the ${candidate.lever} lever`;
  const from = version.parent && [", from ", withLinks(version.parent)];
  const proofs = data.proofs.filter((proof) => proof.last === version.name && proof.first !== proof.last);
  const body = () =>
    h(
      "div.body.stack",
      facts([
        inFull(version.message),
        ["Made", [version.at && when(version.at), made, from]],
        ...scores.map((point) => [`On ${splitName(point.split)}`, withInterval(point)]),
        ...versionFacts.flatMap((more) => more(version)),
        ...(candidate ? gateFacts(candidate) : []),
        ...proofs.map((proof) => [proof.outdated ? "Proof, out of date" : "Proof", proofInWords(proof)]),
      ]),
      explainedDiff(version, candidate),
    );
  return h(`li.${place ? "" : "root"}`, fold("", entryId(version), summary, body));
}

function proofInWords(proof) {
  const { first, before, after, cases, passed } = proof;
  const change = `${signed(after - before)} points against ${first} on ${count(cases, "case")}, ${intervalOf(proof)}`;
  const means = passed ? ` Cases passed in full: ${whole(passed.before)} → ${whole(passed.after)}.` : "";
  return `${verdictOf(proof)[0]}: ${change}.${means} ${luckInWords(proof)}`;
}

function candidateEntry(candidate) {
  const summary = [
    h("b", candidate.name),
    h("span.what.clip", candidate.summary),
    h("span.note.clip.why.wide", candidate.why),
    h("span.lever.wide", badge(candidate.lever)),
    h("span.result", badge(stateInWords(candidate), toneOf(candidate))),
  ];
  const made = ["Made", [`by the ${candidate.lever} lever, from `, withLinks(candidate.on)]];
  const kept = ["Kept", candidate.kept_in && withLinks(`Its whole edit is in ${candidate.kept_in}.`)];
  const body = () =>
    h(
      "div.body.stack",
      facts([inFull(candidate.summary), made, kept, ...gateFacts(candidate)]),
      explainedDiff(candidate, candidate),
    );
  return h(`li.side.${stateOf(candidate)}`, h("span.twig"), fold("", entryId(candidate), summary, body));
}

/** Each list of cases opens onto the candidate's own tries. */
function gateFacts(candidate) {
  const { name, gated, why, audit, gained, lost, mended, broke, sources } = candidate;
  const heirs = data.candidates.filter((other) => other.sources.includes(name)).map((other) => other.name);
  const luck = /\(p = /.test(why) && h("p.note", "p is the chance of so clear a gain by luck alone.");
  return [
    ["Made from", sources.length > 0 && withLinks(sources.join(", "))],
    ["Led to", heirs.length > 0 && withLinks(heirs.join(", "))],
    ["Gained in train", caseLinks(mended, candidate)],
    ["Lost in train", caseLinks(broke, candidate)],
    [gated ? "At the gate" : "Outcome", why && [withLinks(why), luck]],
    ["Gained", caseLinks(gained, candidate)],
    ["Lost", caseLinks(lost, candidate)],
    ["Still missed", caseLinks(stillMissed(candidate), candidate)],
    ["Check for losses", audit && withLinks(audit)],
  ];
}

/** Where a rejected candidate lost nothing, these are the cases that decided it. */
function stillMissed(candidate) {
  const { state, gated, lost, broke } = candidate;
  if (state !== "rejected" || (gated ? lost : broke).length) return [];
  const isOwn = isTryOf(candidate);
  const decided = (result) => isOwn(result) && !result.passed && (!gated || result.stage === "gate");
  return cases.filter((row) => row.tries.some(decided)).map(({ id }) => id);
}

/** The names of versions and candidates in a sentence lead to their entries, and those of pinned cases to the cases. */
function withLinks(sentence) {
  const entryNamed = (name) => {
    const candidate = data.candidates.findLast((each) => each.name === name);
    return versionNamed(candidate?.version ?? name) ?? candidate;
  };
  const pinned = /pinned|could not run/.test(sentence);
  return sentence.split(/([^\s,;()]*[^\s,;().])/).map((word) => {
    const entry = entryNamed(word);
    const onclick = entry ? () => showInHistory(entry) : pinned && caseById.has(word) && (() => openCase(word));
    return onclick ? h("button.link", { onclick }, word) : word;
  });
}

/** One reason for the whole change stands above it. Several stand each under its own lines. */
function explainedDiff(entry, candidate) {
  const { reasons, changes } = entry;
  const reasonOf = (path, place) => reasons.find(({ lines }) => lines[path]?.includes(place));
  const noteAfter = (path, place) => {
    const reason = reasonOf(path, place);
    return reason && reason !== reasonOf(path, place + 1) && h("div.reason", reasonBlock(reason, candidate));
  };
  return reasons.length === 1
    ? [h("div.why-box", h("h3", "Why"), reasonBlock(reasons[0], candidate)), diffView(changes, entryId(entry))]
    : diffView(changes, entryId(entry), noteAfter);
}

function reasonBlock({ cases, more, causes }, candidate) {
  const mended = new Set(candidate?.mended);
  const isMended = (cause) => cause.cases.some((id) => mended.has(id));
  const explained = new Set(causes.flatMap((cause) => cause.cases));
  const others = cases.filter((id) => !explained.has(id));
  const parent = versionNamed(candidate?.on);
  const block = (cause) =>
    h("div.cause", h("p.text", badge(cause.kind, "violet"), " ", cause.text), caseLinks(cause.cases, parent));
  // What the change mended says most about it. The rest is what the analyst also had in view.
  const telling = causes.some(isMended) ? causes.filter(isMended) : causes.slice(0, FEW_CAUSES);
  const rest = causes.filter((cause) => !telling.includes(cause));
  const onclick = ({ target }) => target.replaceWith(...rest.map(block));
  return [
    telling.map(block),
    rest.length > 0 && h("button.link", { onclick }, `Show ${count(rest.length, "more cause")} of misses`),
    others.length > 0 &&
      h(
        "div.row.made-for",
        h("span.soft", causes.length ? "Also made for" : candidate?.lever === "prose" ? "Made for" : "Made from"),
        caseLinks(others, parent),
        more > 0 && h("span.soft", `and ${whole(more)} more`),
      ),
  ];
}
