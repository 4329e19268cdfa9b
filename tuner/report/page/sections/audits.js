// Audits: each gain as people judge it, beside the proof.
{
  const auditLines = (audit) =>
    audit.rated || !audit.size
      ? h(
          "div.audit",
          h("p", auditBadge(audit), " ", audit.summary),
          audit.remarks.length > 0 && h("p.note", audit.remarks.join(" ")),
        )
      : h(
          "p.audit.note",
          `The audit of ${audit.first} → ${audit.last} has ${whole(audit.size)} replies to rate. `,
          h("code", "tuner review"),
          " shows them.",
        );

  besideProof.push(() => data.sections.audits.toReversed().map(auditLines));
}
