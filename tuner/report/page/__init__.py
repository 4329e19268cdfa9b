"""Writes the report: one HTML file that needs nothing else."""

from __future__ import annotations

import json
from os import PathLike
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, TypedDict

from tuner.core.errors import InputError
from tuner.core.layout import Layout
from tuner.report.page.assets import asset, joined, policy_hash, shared_script, shared_style
from tuner.report.page.standing import standing
from tuner.storage import durable
from tuner.systems.tracking import covers

if TYPE_CHECKING:
    from tuner.project import Project
    from tuner.project.overview import Overview

_SCRIPTS = "charts data view words status summary scores classes history compare search cases case"


class Written(TypedDict):
    """Where a report was written, and how much it holds."""

    path: str
    bytes: int
    versions: int
    cases: int
    left_out: int
    """Cases that have no row in the table."""
    refreshed: bool
    """Whether runs keep this file up to date."""


def own_file(root: Path) -> Path:
    """Return the path of the report that runs refresh. git does not carry it: it holds held-out cases and replies."""
    return Layout(root).local / "report.html"


def write_report(project: Project, out: str | PathLike[str] | None = None, *, followed: bool = False) -> Written:
    """Write the report to `out`, or else to the project's own file.

    `followed` says that the caller will write `out` again as the run goes on.
    """
    if str(out) == "-":
        raise InputError("The report is not written to stdout.", "Name a file, as in --out report.html")
    own = own_file(project.root).resolve()
    file = own if out is None else _checked(Path(out).resolve(), project)
    overview = project.overview()
    page = render(overview, project.root, refreshed=file == own or (followed and overview["running"]))
    durable.write_atomic(file, page)
    table = overview["cases"]
    return Written(
        path=str(file),
        bytes=len(page),
        versions=len(overview["versions"]),
        cases=len(table["rows"]),
        left_out=sum(table["splits"].values()) - len(table["rows"]),
        refreshed=file == own,
    )


def render(overview: Overview, root: Path, *, refreshed: bool) -> bytes:
    """Return the page. Users' and models' text enters only as JSON, and its policy lets only its own script run."""
    style = shared_style() + joined("style", ".css") + joined("sections", ".css")
    own = "".join(asset(f"script/{name}.js") for name in _SCRIPTS.split())
    script = shared_script() + own + joined("sections", ".js") + asset("script/main.js")
    shown = {**overview, "status": standing(overview["status"], root), "refreshed": refreshed}
    data = json.dumps(shown, ensure_ascii=False, separators=(",", ":"))
    page = Template(asset("page.html")).substitute(
        style=style,
        style_hash=policy_hash(style),
        script=script,
        script_hash=policy_hash(script),
        data=data.replace("<", "\\u003c"),
    )
    # Half of a surrogate pair becomes its JSON escape.
    return page.encode("utf-8", "backslashreplace")


def _checked(file: Path, project: Project) -> Path:
    if file.is_dir():
        raise InputError(f"{file} is a folder.", f"Name the file, as in --out {file / 'report.html'}")
    if file.exists() and not (file.is_file() and (file.suffix.lower() in (".html", ".htm") or _is_replaceable(file))):
        raise InputError(f"{file} exists, and is not a report.", "Give a name that ends in .html.")
    if file.is_relative_to(project.root) and covers(project.workspace.roots, file.relative_to(project.root).as_posix()):
        raise InputError(f"{file} would become part of the system.", "Put the report outside the tracked paths.")
    return file


def _is_replaceable(file: Path) -> bool:
    with file.open("rb") as opened:
        head = opened.read(1000)
    return not head or b'<meta name="generator" content="tuner">' in head
