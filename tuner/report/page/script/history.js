// The line of versions, and of the candidates that were not kept. Each opens onto its diff.

const FEW_ENTRIES = 14;
const ORIGINS = { start: "start", external: "by hand", restore: "restore", apply: "kept" };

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
    h("span.what.clip", describe(version)),
    version.tags.map((tag) => h("span.badge.violet.clip.tag", tag)),
    candidate && h("span.note.clip.why.wide", candidate.why),
    h("span.lever.wide", badge(version.lever ?? ORIGINS[version.origin])),
    h("span.result.number", shown && [h("span.note", `${shown.split} ${mean}`), percent(shown.score)]),
  ];
  const made = candidate ? `${candidate.name}, by ${candidate.lever}, from ` : "from ";
  const body = () =>
    h(
      "div.body.stack",
      facts([
        inFull(version.message),
        [
          "Made",
          [
            version.at && `${when(version.at)}, `,
            version.parent && `${made}${version.parent}, `,
            "hash ",
            h("code", version.hash.slice(0, 8)),
          ],
        ],
        ...scores.map((point) => [`On ${splitName(point.split)}`, withInterval(point)]),
        ...versionFacts.flatMap((more) => more(version)),
        ...(candidate ? gateFacts(candidate) : []),
        ...data.proofs
          .filter((proof) => proof.last === version.name && proof.first !== proof.last)
          .map((proof) => [proof.outdated ? "Proof, out of date" : "Proof", proofInWords(proof)]),
      ]),
      diffView(version.changes, entryId(version)),
    );
  return h(`li.${place ? "" : "root"}`, fold("", entryId(version), summary, body));
}

function proofInWords({ verdict, first, before, after, low, high, cases, passed }) {
  const change = `${signed(after - before)} points (${bound(low)} to ${bound(high)})`;
  const means = passed ? ` (mean scores; ${whole(passed.before)} → ${whole(passed.after)} passed)` : "";
  return `${verdict}: ${change} against ${first}, on ${count(cases, "case")}${means}`;
}

function candidateEntry(candidate) {
  const summary = [
    h("b", candidate.name),
    h("span.what.clip", candidate.summary),
    h("span.note.clip.why.wide", candidate.why),
    h("span.lever.wide", badge(candidate.lever)),
    h("span.result", badge(stateOf(candidate), toneOf(candidate))),
  ];
  const made = ["Made", `by ${candidate.lever}, from ${candidate.on}`];
  const body = () =>
    h("div.body.stack", facts([inFull(candidate.summary), made, ...gateFacts(candidate)]), diffView(candidate.changes, entryId(candidate)));
  return h(`li.side.${stateOf(candidate)}`, h("span.twig"), fold("", entryId(candidate), summary, body));
}

function gateFacts({ gated, why, audit, gained, lost }) {
  return [
    [gated ? "At the gate" : "Outcome", why],
    ["Audit", audit],
    ["Gained", caseLinks(gained)],
    ["Lost", caseLinks(lost)],
  ];
}
