// The candidate that `start --approve` holds.
{
  const POLL_MS = 2000;
  const UNSEEN_MS = 700;
  const FEW_FLIPS = 8;
  let shown = null; // The hash on the screen. A decision names it, so it can be for no other files.
  let last = "";

  function flipBlock({ id, split, gained, input, expected, before, after }) {
    const side = (title, reply, tone) =>
      h(
        "div.stack.side",
        h(`span.note.${tone}`, title, reply && ` · score ${Number(reply.score.toFixed(2))}`),
        reply ? h("p.text", reply.text || "(empty)") : h("p.soft", "This reply is no longer on this machine."),
        reply && tone === "bad" && h("p.note.text", reply.feedback),
      );
    return h(
      "div.example.stack",
      h("div.row", h("b", id), h("span.note", split)),
      facts([
        ["Input", input],
        ["Expected", expected],
      ]),
      h("div.sides", side("Before", before, gained ? "bad" : "good"), side("After", after, gained ? "good" : "bad")),
    );
  }

  function flipCard(flips, verb) {
    const list = h("div.stack", flips.slice(0, FEW_FLIPS).map(flipBlock));
    const onclick = ({ target }) => (fill(list, flips.map(flipBlock)), target.remove());
    const more = flips.length > FEW_FLIPS && h("p", h("button.link", { onclick }, `Show all ${whole(flips.length)}`));
    return flips.length > 0 && card(verb, `It ${verb} ${count(flips.length, "case")}`, null, list, more);
  }

  function decisionBar(held) {
    const label = "A reason for the analyst, if you like";
    const [reason, refusal] = [h("textarea", { id: "reason", rows: 1, placeholder: label, "aria-label": label }), h("p.bad.text", { role: "alert" })];
    const button = (route, kind, words, key) => {
      const onclick = async () => {
        try {
          const { candidate, approved, running } = await api(route, { name: held.hash, reason: reason.value });
          const then = running ? "The run goes on." : "The next tuner start goes on with the run.";
          last = `${candidate} is ${approved ? "approved" : "rejected"}. ${then}`;
          drawView();
        } catch (error) {
          fill(refusal, error.message);
        }
      };
      // The next candidate may take this one's place at once, and a second click must not decide on it unseen.
      const node = h(`button.${kind}`, { id: route, onclick, disabled: true }, words, kbd(key));
      setTimeout(() => (node.disabled = false), UNSEEN_MS);
      return node;
    };
    const buttons = [button("reject", "", "Reject", "R"), button("approve", "primary", `Approve ${held.name}`, "A")];
    return h("div.card.decision", refusal, h("div.row", reason, buttons));
  }

  async function draw() {
    const held = await api("held");
    shown = held?.hash ?? null;
    mark(shown);
    if (!held) {
      const how = ["With ", h("code", "tuner start --approve"), ", each change that passes the gate waits here for you."];
      return h("div.narrow", card("approval", "Approval", null, last && h("p.good", { role: "status" }, last), empty("Nothing waits for approval. ", how)));
    }
    const [gained, lost] = [true, false].map((way) => held.flips.filter((flip) => flip.gained === way));
    const tally = [badge(`${whole(gained.length)} gained`, "good"), badge(`${whole(lost.length)} lost`, lost.length ? "bad" : "soft")];
    const about = facts([
      ["Change", held.summary],
      ["Made by", `the ${held.lever} lever, on top of ${held.on}`],
      ["Gate", held.why],
      ["Retention", held.audit],
      ["Whole diff", held.changes?.files.some(({ more }) => more) && h("code", "tuner approve --full")],
    ]);
    const title = `${held.name} waits for your approval`;
    const change = card("approval", title, tally, last && h("p.good", { role: "status" }, last), about, diffView(held.changes));
    last = "";
    return h("div.stack.narrow", change, flipCard(lost, "loses"), flipCard(gained, "gains"), decisionBar(held));
  }

  function mark(waiting) {
    document.querySelector('#views a[href="#approval"]').classList.toggle("waiting", Boolean(waiting));
  }

  setInterval(async () => {
    const waiting = document.hidden ? undefined : await api("waiting").catch(() => undefined);
    if (waiting === undefined) return;
    mark(waiting);
    if (opened?.id !== "approval" || waiting === shown) return;
    if (shown) last = "The candidate that was shown here has been decided elsewhere, or has changed.";
    drawView();
  }, POLL_MS);

  addView({
    id: "approval",
    title: "Approval",
    order: 40,
    draw,
    // Capitals, since a decision cannot be taken back and a key may have been meant for another view.
    keys: [
      ["A", "Approve", () => press("approve")],
      ["R", "Reject", () => press("reject")],
      ["n", "Write a reason", () => Boolean(byId("reason")) && byId("reason").focus()],
    ],
  });
}
