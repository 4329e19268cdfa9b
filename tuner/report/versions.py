"""Shows versions: the log, a diff, who wrote each line, an export and a server."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from tuner.core.text import clip, count, some
from tuner.report.scores import score
from tuner.report.terminal import Span, Terminal, percent

if TYPE_CHECKING:
    from tuner.project.blame import Blame, BlamedLine
    from tuner.project.shipping.export import Export
    from tuner.project.versions import LoggedVersion
    from tuner.systems.diff import AdapterDiff, AdapterInfo, Diff, FileDiff

_PATCH_STYLES = {"+": "green", "-": "red", "@": "cyan", "\\": "dim"}
_LINES_OF_A_NEW_FILE = 12
_WRITERS = {"start": "the first version", "external": "your edit", "apply": "tuner"}
_NAMED = 2
_FORMS = {"prompts": "prompt files", "adapter": "a peft adapter", "merged": "a merged model"}


def show_log(terminal: Terminal, versions: Sequence[LoggedVersion]) -> None:
    splits = [split for split in ("train", "dev", "test", "all") if any(split in v.scores for v in versions)]
    outdated = [split for split in splits if split in versions[0].outdated]
    headers = [f"{split} (old)" if split in outdated else split for split in splits]
    terminal.table(
        ["version", "hash", "from", *headers, "bytes", "change"],
        (
            [
                (version.version, "bold"),
                (version.hash[:8], "dim"),
                version.lever or version.origin,
                *(_score(version, split) for split in splits),
                "" if version.bytes is None else f"{version.bytes:,}",
                " ".join([*(f"[{tag}]" for tag in version.tags), clip(version.message, 200)]),
            ]
            for version in reversed(versions)
        ),
        right=[*headers, "bytes"],
    )
    for split in outdated:
        said = f"Cases or graders have changed since {split} was scored. `tuner eval --split {split}` scores it again."
        terminal.line((said, "yellow"))


def _score(version: LoggedVersion, split: str) -> str:
    score = percent(version.scores.get(split))
    if split not in version.passed:
        return score
    return f"mean {score}, {version.passed[split]:,}/{version.sizes[split]:,} passed"


def show_diff(terminal: Terminal, diff: Diff, *, full: bool = False) -> None:
    if not diff.files:
        terminal.line(f"No difference between {diff.a} and {'the working files' if diff.b == 'working' else diff.b}.")
        return
    show_files(terminal, diff, full=full)
    if not diff.cases:
        terminal.line(("No case has been run on both sides; `tuner eval` runs them.", "dim"))
        return
    terminal.line((f"Of {count(diff.cases, 'case')} run on both sides", "bold"))
    for word, ids, style in (("gained", diff.gained, "green"), ("lost", diff.lost, "red")):
        terminal.line((f"  {word} {len(ids)}", style), f": {some(ids, len(ids) if full else 8)}" if ids else "")


def show_files(terminal: Terminal, diff: Diff, *, full: bool) -> None:
    for file in diff.files:
        in_adapter = any(file.path.startswith(f"{adapter.path}/") for adapter in diff.adapters)
        if not in_adapter or (file.patch and (full or file.change == "changed")):
            _show_file(terminal, diff, file, full)
    for adapter in diff.adapters:
        _show_adapter(terminal, adapter)


def _show_file(terminal: Terminal, diff: Diff, file: FileDiff, full: bool) -> None:
    terminal.line((file.path, "bold"), (f"  {file.change}, {diff.a} → {diff.b}", "dim"))
    lines = file.patch.split("\n")[:-1]
    # Prose is there to be read. Data that tuner wrote, such as a pool of examples, would bury it.
    is_data = file.change != "changed" and file.path.endswith((".json", ".jsonl"))
    shown = lines[:_LINES_OF_A_NEW_FILE] if is_data and not full else lines
    for line in shown:
        terminal.line((line, _PATCH_STYLES.get(line[:1], "")))
    if note := file.note or (f"… {len(lines) - len(shown)} more lines; --full shows them" if shown != lines else ""):
        terminal.line((note, "dim"))
    terminal.line()


def _show_adapter(terminal: Terminal, adapter: AdapterDiff) -> None:
    change = "added" if adapter.before is None else "removed" if adapter.after is None else "changed"
    terminal.line((adapter.path, "bold"), (f"  adapter {change}", "dim"))
    sides = [_facts(side) for side in (adapter.before, adapter.after) if side]
    for name in sides[0]:
        terminal.line(f"  {name:8}", " → ".join(dict.fromkeys(side[name] for side in sides)))
    if change == "changed":
        moved = adapter.tensors_moved
        terminal.line("  moved   ", "unknown: weights are missing here" if moved is None else count(moved, "tensor"))
    terminal.line()


def _facts(side: AdapterInfo) -> dict[str, str]:
    size = None if side.size is None else f"{side.size / 1e6:.1f} MB" if side.size >= 1e5 else f"{side.size:,} bytes"
    rank = "none" if side.rank is None and side.tensors else side.rank  # An encoder's head alone has no rank.
    facts = {"base": side.base, "rank": rank, "size": size, "tensors": side.tensors}
    return {name: "unknown" if value is None else str(value) for name, value in facts.items()}


def show_blame(terminal: Terminal, blame: Blame, *, full: bool = False) -> None:
    if not blame.lines:
        terminal.line(f"{blame.file} is empty.")
        return
    rows: list[list[Span]] = [
        [
            (f"{'≤' if line.or_earlier else ''}{line.version}", "bold"),
            (_cases(line), "cyan"),
            (str(line.line), "dim"),
            line.text,
        ]
        for line in blame.lines
    ]
    terminal.table(["version", "cases", "line", blame.file], rows, right=["line"])
    terminal.line()
    for version in blame.versions:
        made = (
            f"{version.lever} {version.candidate}, from {count(len(version.cases), 'case')}"
            if version.candidate
            else ""
        )
        said = f": {clip(version.message, 200)}" if version.message else ""
        terminal.field(version.version, made or _WRITERS.get(version.origin, version.origin), said)
        if full:
            _show_all_cases(terminal, [line for line in blame.lines if line.version == version.version])
    if any(line.or_earlier for line in blame.lines):
        terminal.field("≤", "or earlier: the version before it was purged, or is not on this machine")


def _show_all_cases(terminal: Terminal, lines: list[BlamedLine]) -> None:
    for cases in dict.fromkeys(tuple(line.cases) for line in lines if len(line.cases) > _NAMED):
        numbers = [line.line for line in lines if tuple(line.cases) == cases]
        terminal.field("", f"line {some(numbers, len(numbers))}: ", (", ".join(cases), "cyan"))


def _cases(line: BlamedLine) -> str:
    more = f" +{len(line.cases) - _NAMED}" if len(line.cases) > _NAMED else ""
    return ", ".join(clip(id, 20) for id in line.cases[:_NAMED]) + more


def show_export(terminal: Terminal, export: Export) -> None:
    size = sum(export.files.values())
    tops = list(dict.fromkeys("".join(path.partition("/")[:2]) for path in export.files))
    terminal.line("Exported ", (export.version, "bold"), f" as {_FORMS[export.form]} to {export.folder}")
    terminal.field("Files", f"{some(tops, 12)} ({f'{size / 1e6:,.1f} MB' if size >= 1e6 else count(size, 'byte')})")
    if scores := export.card.scores:
        terminal.field(
            "Scores",
            ", ".join(score(s.score, count(s.cases, f"{s.split} case".removeprefix("all ")), s.passed) for s in scores),
        )
    terminal.field("Card", "README.md says how it was made, how it scored and how to use it.")


def show_serving(terminal: Terminal, serving: Mapping[str, str]) -> None:
    terminal.line(f"Serving {serving['version']} at ", (serving["url"], "bold"), " until Ctrl-C.")
