// How far raters agree with each other.

function plainTable(titles, rows) {
  const cells = (tag, values) => values.map((value, place) => h(place ? `${tag}.number` : tag, value));
  const lines = rows.map((row) => h("tr", cells("td", row)));
  return h("div.scroll", h("table.plain", h("thead", h("tr", cells("th", titles))), h("tbody", lines)));
}

async function drawAgreement() {
  const { raters, pairs, disagreements } = await api("agreement");
  const pair = ({ raters, verdicts, agreement, low, high, kappa }) => [
    raters.join(" and "),
    whole(verdicts),
    h("b", percent(agreement)),
    `${percent(low)} to ${percent(high)}`,
    kappa === null ? "–" : fixed(kappa, 2),
  ];
  const rater = ({ name, ratings, passes }) => [name, whole(ratings), percent(passes / ratings)];
  const open = `Open ${count(disagreements, "disputed case")}`;
  const link = disagreements > 0 && h("a", { id: "disputed", href: "#cases?show=disagreement" }, open);
  const measured = () => [
    plainTable(["Raters", "Replies", "Same verdict", "95% interval", "Kappa"], pairs.map(pair)),
    h(
      "p.note",
      "Only replies that both rated count. Kappa is 0 for the agreement that chance gives, and 1 for full agreement.",
    ),
  ];
  const none = "No reply has been rated by two people yet. Commit dataset/, and merge a colleague's ratings in git.";
  return h(
    "div.stack.narrow",
    card("agreement", "Agreement between raters", link, pairs.length ? measured() : empty(none)),
    raters.length > 0 && card("raters", "Ratings", null, plainTable(["Rater", "Replies", "Passed"], raters.map(rater))),
  );
}

addView({ id: "agreement", title: "Agreement", order: 90, draw: drawAgreement });
