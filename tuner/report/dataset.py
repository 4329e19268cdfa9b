"""Prints cases, their revisions and counts, and the result of an import."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tuner.core.case import REVIEW_STEP, SPLITS, Case, Logged, as_text, need_review
from tuner.core.config.settings import SMALL
from tuner.core.messages import Message
from tuner.core.text import clip, count
from tuner.report.terminal import Terminal

if TYPE_CHECKING:
    from tuner.dataset.editing import Edited, LogRow
    from tuner.dataset.importing import FileReport, Imported
    from tuner.dataset.queries import Stats
    from tuner.dataset.store import Note
    from tuner.project.generate import Generated

_MOST_CLASSES = 200


def listing(out: Terminal, cases: Sequence[Case], total: int) -> None:
    if not cases:
        out.line("No cases. Loosen the filters, or import some with `tuner dataset add FILE`.")
        return
    columns = {
        "id": [case.id for case in cases],
        "split": [case.split if case.status == "active" else "retired" for case in cases],
        "class": [clip(case.class_, 30) for case in cases],
        "graded by": [_grading(case) for case in cases],
        "input": [clip(case.text, 90) for case in cases],
    }
    if not any(columns["class"]):
        del columns["class"]
    elif all(case.answer == case.class_ and not (case.checks or case.rubric) for case in cases):
        del columns["graded by"]
    out.table(list(columns), zip(*columns.values(), strict=True))
    if total > len(cases):
        out.line((f"{len(cases):,} of {count(total, 'case')}. --limit 0 lists them all.", "dim"))
    if waiting := sum(not case.gradable and case.status == "active" for case in cases):
        out.line((f"{'Of those shown, ' if total > len(cases) else ''}{need_review(waiting)} {REVIEW_STEP}", "yellow"))


def case(out: Terminal, shown: Case, latest: int, notes: Sequence["Note"]) -> None:
    place = shown.split if shown.status == "active" else "retired"
    out.line((shown.id, "bold"), f"  revision {shown.rev} of {latest}, {place}")
    fields(out, shown)
    if source := shown.source:
        out.line((f"{'from':<11}", "dim"), source.file + (f", row {source.row}" if source.row else ""))
    for note in notes:
        out.line((f"{'note':<11}", "dim"), f"{note.text} ", (f"({note.at[:10]}, on revision {note.rev})", "dim"))


def fields(out: Terminal, shown: Case, indent: str = "", width: int | None = None) -> None:
    turns = [("input", shown.input)] if isinstance(shown.input, str) else [(m.role, _said(m)) for m in shown.input]
    rows = [
        *turns,
        ("expected", shown.answer or ""),
        *(("rubric", f"{line.id}: {line.text}") for line in shown.rubric),
        *(("check", as_text(check.compact())) for check in shown.checks),
        ("class", shown.class_),
        *((f"{{{{{name}}}}}", as_text(value)) for name, value in shown.vars.items()),
        *((name, as_text(value)) for name, value in shown.setup.items()),
        ("complexity", shown.complexity),
        ("tags", ", ".join(shown.tags)),
        ("group", shown.group),
        *(_logged(shown.logged) if shown.logged else ()),
    ]
    for label, text in rows:
        if text:
            text = clip(text, width) if width else text.replace("\n", "\n" + " " * 11)
            out.line((f"{indent}{label:<10} ", "dim"), text)
    if not shown.gradable:
        out.line((f"{indent}It needs review: it has no expected answer, rubric or check.", "yellow"))


def _logged(logged: Logged) -> list[tuple[str, str]]:
    rows = [("trace", ", ".join(filter(None, [f"{logged.format} {logged.trace}".strip(), logged.at, logged.model])))]
    for message in logged.messages:
        label = "result" if message.role == "tool" else "called" if message.tool_calls else "replied"
        rows.append((label, clip(_said(message), 300) if label == "result" else _said(message)))
    rows.append(("error", logged.error))
    for given in logged.feedback:
        said = " ".join(filter(None, ["" if given.value is None else as_text(given.value), given.comment]))
        rows.append(("feedback", f"{given.name}: {said}" + ("" if given.by == "unknown" else f" (by a {given.by})")))
    return rows


def log(out: Terminal, rows: Sequence["LogRow"]) -> None:
    if not rows:
        out.line("There are no cases yet. Import some with `tuner dataset add FILE`.")
        return
    lines = [(f"{row.id}@{row.rev}", row.at[:16].replace("T", " "), row.by, _changes(row)) for row in rows]
    out.table(["revision", "when (UTC)", "by", "change"], lines)


def totals(sizes: dict[str, int]) -> str:
    return f"{count(sum(sizes.values()), 'case')}: " + ", ".join(f"{sizes[split]:,} {split}" for split in SPLITS)


def stats(out: Terminal, counts: "Stats") -> None:
    if any(row.class_ for row in counts.classes):
        largest = sorted(counts.classes, key=lambda row: -(row.train + row.dev + row.test))[:_MOST_CLASSES]
        rows = [
            [
                clip(row.class_, 50) or "(none)",
                *(f"{n:,}" for n in (row.train, row.dev, row.test, row.train + row.dev + row.test)),
            ]
            for row in largest
        ]
        out.table(["class", *SPLITS, "all"], rows, right=[*SPLITS, "all"])
        if len(counts.classes) > len(largest):
            out.line((f"The largest of {count(len(counts.classes), 'class', 'classes')}. --json has them all.", "dim"))
    out.line((f"{totals(counts.splits)}.", "bold"))
    for number, text in (
        (counts.retired, "retired"),
        (counts.contested, "with a duplicate in another split, left out of gate and proof (`tuner dataset check`)"),
    ):
        if number:
            out.line(f"{number:,} {text}.")
    if counts.ungradable:
        out.line((f"{need_review(counts.ungradable)} {REVIEW_STEP}", "yellow"))


def edited(out: Terminal, result: "Edited", verb: str) -> None:
    done = result.changed[0] if len(result.changed) == 1 else count(len(result.changed), "case")
    out.line(f"{verb} {done}.", f" {len(result.unchanged):,} needed no change." if result.unchanged else "")


def generated(out: Terminal, result: "Generated") -> None:
    if not result.wanted:
        out.line("No class is thin or has a difficult case. Name one with --class.")
        return
    if result.cases:
        listing(out, result.cases, len(result.cases))
    for name, why in result.skipped.items():
        out.line((f"Skipped {name or 'the cases without a class'}: {why.rstrip('.')}.", "yellow"))
    if result.dropped:
        out.line("Dropped: " + ", ".join(f"{number} {why}" for why, number in result.dropped.items()) + ".")
    verb, made = "Would add" if result.dry_run else "Added", count(len(result.cases), "model-written case")
    out.line((f"{verb} {made} to train, of {sum(result.wanted.values())} asked for.", "bold"))
    if result.cases and not result.dry_run:
        out.line("Nobody has checked their answers. Review them with `tuner dataset list --tag model-written`.")


def _grading(shown: Case) -> str:
    ways = [check.type for check in shown.checks] + (["rubric"] if shown.rubric else [])
    return clip(", ".join(dict.fromkeys(ways)), 24) or (
        "(needs review)" if shown.answer is None else f'"{clip(shown.answer, 22)}"'
    )


def _said(message: Message) -> str:
    images = 0 if isinstance(message.content, str) else sum("text" not in part for part in message.content)
    calls = [f"{call.name}({call.arguments})" for call in message.tool_calls]
    return " ".join(filter(None, [message.text, *["[image]"] * images, *calls]))


def _changes(row: "LogRow") -> str:
    def spell(value: object) -> str:
        return "(none)" if value is None else clip(as_text(value), 50)

    return "; ".join(f"{name}: {spell(old)} -> {spell(new)}" for name, (old, new) in row.changes.items()) or "added"


def imported(out: Terminal, result: "Imported", sizes: dict[str, int]) -> None:
    for report in result.files:
        _file(out, report, result.dry_run)
    if result.ungradable and len(result.files) > 1:
        out.line((f"In all, {need_review(result.ungradable)}", "yellow"))
    others = {"changed": result.changed, "unchanged": result.unchanged, "kept": result.kept, "retired": result.retired}
    summary = count(result.added, "new case") + "".join(f", {n:,} {name}" for name, n in others.items() if n)
    if result.dry_run:
        out.line((f"This would add {summary}.", "bold"), " Nothing was imported.")
        return
    out.line((f"Added {summary}.", "bold"), f" The project now has {totals(sizes)}.")
    if sum(sizes.values()) < SMALL and not sizes["dev"] and not sizes["test"]:
        out.line(f"With fewer than {SMALL} cases nothing is held out, so a gain can't be proven.")


def _file(out: Terminal, report: "FileReport", preview: bool) -> None:
    out.line((report.file, "bold"), f": {count(report.rows, 'case')} ({report.format})")
    for part, column in report.mapping.items():
        source = f"comes from {column}"
        if part == "variables":
            names = ", ".join(f"{{{{{name}}}}}" for name in column.split(", "))
            source = f"{names}, which the model sees only through the prompt"
        out.line((f"  {part:<10}", "dim"), f" {source}")
    for flag in ("split", "split_by", "id_prefix"):
        if flag in report.options:
            out.line((f"  {flag.replace('_', ' '):<10}", "dim"), f" =  {report.options[flag]}")
    for note in report.notes:
        out.line((f"  {note}", "yellow"))
    for data in report.preview if preview else ():
        out.line()
        out.line((f"  {data['id']}", "bold"))
        fields(out, Case.model_validate(data), indent="  ", width=200)
    out.line()
