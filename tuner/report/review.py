"""Views of what is wrong with the cases: drift, leaks and suspect labels."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tuner.core.config.settings import SMALL
from tuner.core.text import clip, count, some
from tuner.report.terminal import Terminal

if TYPE_CHECKING:
    from tuner.dataset.audit import Audit
    from tuner.dataset.drift import Drift
    from tuner.dataset.suspects import Suspect

_SHOWN = 8


def drift(out: Terminal, found: Sequence["Drift"]) -> None:
    if not found:
        out.line("No file is being compared with its cases.")
    for one in found:
        out.line((one.file, "bold"), ": ", (one.summary, "" if one.state == "same" else "yellow"))
        for label, items in (("changed", one.changed), ("vanished", one.vanished), ("new rows", one.new)):
            if items:
                out.line((f"  {label:<9}", "dim"), some(items))
    if any(one.stops for one in found):
        out.line("`tuner dataset add FILE` takes the changes in, and with --prune retires what vanished.")
        out.line("`tuner dataset drift --forget FILE` keeps the cases as they are.")


def audit(out: Terminal, found: "Audit", best: float | None, usual: float | None, loss: float) -> None:
    pairs = [
        f"{pair.jaccard:.2f}  "
        + "\n        ".join(
            f"{id} ({split}) {clip(text, 80)}"
            for id, split, text in zip(pair.ids, pair.splits, pair.texts, strict=True)
        )
        for pair in found.near_duplicates
    ]
    _section(
        out,
        "Held-out cases that share most words with a case in another split",
        pairs,
        "If two of these are one case in other words, retire one, or move it with --split train.",
    )
    if not found.exhaustive:
        out.line(("  So many cases look alike that not all were compared: there may be more.", "yellow"))
    clashes = [
        f"{clip(one.input, 80)}\n    "
        + "; ".join(f"{id}: {clip(answer, 30)}" for id, answer in list(one.answers.items())[:4])
        for one in found.contradictions
    ]
    _section(out, "Inputs with more than one answer", clashes, "Correct or retire the wrong ones.")
    small = [
        f"{row.class_ or '(none)'}: {row.train} train, {row.dev} dev, {row.test} test" for row in found.small_classes
    ]
    _section(
        out,
        "Classes that are missing from a split",
        small,
        "Correct any typos. A class needs five cases to be in every split.",
    )
    for title, names in (
        ("Near-duplicates in different splits, left out of gate and proof", found.contested),
        ("Groups that were given more than one split", found.split_groups),
        ("Cases with no answer, rubric or check", found.ungradable),
    ):
        if names:
            out.line((f"{title}: {len(names):,}", "yellow"), f"\n  {some(names)}")
    tested = count(found.provable_on, "test case")
    if best is None:
        advice = f"It takes {SMALL} cases before any are held out." if found.cases < SMALL else "Add more."
        out.line((f"{tested} can prove no gain at all. {advice}", "yellow"))
    else:
        losing = (
            f", or {usual * 100:.1f} if the change also breaks {loss:.0%} of them" if usual and usual > best else ""
        )
        out.line(f"The smallest gain that {tested} could prove: {max(best * 100, 0.1):.1f} points{losing}.")


def suspects(out: Terminal, shown: Sequence["Suspect"], total: int) -> None:
    if not shown:
        out.line(
            "No label looks wrong. tuner can judge only labels that four cases share, and that their words predict."
        )
        return
    rows = [
        (one.id, f"{one.score:.2f}", clip(one.label, 30), clip(one.likelier, 30), clip(one.text, 90)) for one in shown
    ]
    out.table(["id", "score", "label", "likelier", "input"], rows, right=["score"])
    out.line(
        (
            f"{len(shown):,} of {total:,}. Review them, and fix one with `tuner dataset update ID --expected LABEL`.",
            "dim",
        )
    )


def _section(out: Terminal, title: str, items: Sequence[str], advice: str) -> None:
    out.line((f"{title}: {f'{len(items):,}' if items else 'none'}", "yellow" if items else ""))
    for item in items[:_SHOWN]:
        out.line(f"  {item}")
    if items:
        out.line((f"  {'--json lists them all. ' if len(items) > _SHOWN else ''}{advice}", "dim"))
