"""Has a coding agent propose a draft, by running it in a scratch copy of the system beside the train tries."""

import json
import os
import re
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tuner.core.config.levers import ProseSettings
from tuner.core.config.programs import words
from tuner.core.errors import InputError, OutsideError
from tuner.core.events import Event
from tuner.core.hashing import digest
from tuner.core.protocols import LeverContext
from tuner.core.scratch import scratch_folder
from tuner.core.system import System
from tuner.core.text import clip
from tuner.levers.prose import prompts
from tuner.levers.prose.analyst import Answer, checked
from tuner.levers.prose.editable import EditableProse, Prose, is_description
from tuner.levers.prose.picture import Material, show_fields, show_prose
from tuner.levers.prose.prompts import paragraphs
from tuner.levers.prose.reply import Text
from tuner.sandbox.trusted import find_program, running, streams, without_keys
from tuner.storage import durable

FOLDER = "tuning"
ANSWERS = "agent-*.json"
_MOST_FILES = 500
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""")
_FOR_A_SHELL = re.compile(r"[|&;<>$`]+|^\w+=")


@dataclass(frozen=True)
class CodingAgent:
    """Proposes drafts by running `prose.agent`. Its methods raise `OutsideError` if the command fails."""

    context: LeverContext
    settings: ProseSettings
    root: Path

    def improve(self, material: Material, kinds: Sequence[str]) -> Answer:
        job = paragraphs(prompts.ADVICE, prompts.AGENT_NOTES.format(folder=FOLDER))
        return Answer(self._draft(material, job, _notes(material)), material.misses[:_MOST_FILES])

    def condense(self, material: Material) -> Answer:
        return Answer(self._draft(material, prompts.CONDENSE, {}))

    def _draft(self, material: Material, job: str, notes: Mapping[str, str]) -> list[Text]:
        checks, editable = material.checks, material.checks.editable
        where = {name: "in agents.yaml" if is_description(name) else "the file of this name" for name in editable.prose}
        task = paragraphs(prompts.GOAL, job, prompts.LIMITS, *checks.hints, prompts.AGENT, show_prose(checks, where))
        made, summary = self._answer(editable, task, notes)
        if made.hash == editable.system.hash:
            said = f"It said: {clip(summary, 300)}" if summary else "It printed nothing."
            if notes:  # To condense nothing is no sign of trouble.
                self.context.emit(Event("warning", f"`prose.agent` changed no prose. {said}"))
            return []
        try:
            prose, fault = _prose_of(made, editable)
        except InputError as error:
            prose, fault = editable.prose, f"it does not load: {error.message}"
        return [checked(Text("agent", summary, prose, fault), checks)]

    def _answer(self, editable: EditableProse, task: str, notes: Mapping[str, str]) -> tuple[System, str]:
        """Return the system that the agent leaves, and its last line. A step that is resumed does not run it again."""
        system, context = editable.system, self.context
        key = digest(self.settings.agent, system.hash, task, dict(notes), context.seed, context.idle)
        stored = context.scratch / ANSWERS.replace("*", key)
        with suppress(FileNotFoundError, ValueError):
            answer = json.loads(stored.read_bytes())
            if all(map(system.objects.intact, answer["files"].values())):
                return System(answer["files"], system.objects), answer["summary"]
        given = {path: system.read(path) for path in system.files if not path.startswith("adapters/")}
        beside = {f"{FOLDER}/{name}": f"{text}\n".encode(errors="replace") for name, text in notes.items()}
        with scratch_folder("draft") as folder:
            for path, data in (beside | given).items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(data)
            summary = self._run(folder, task)
            files = (file for file in sorted(folder.rglob("*")) if file.is_file() and not file.is_symlink())
            paths = (file.relative_to(folder).as_posix() for file in files)
            # Whatever else it leaves behind, such as its own logs, is no part of the draft.
            left = {path: (folder / path).read_bytes() for path in paths if path in given or editable.may_write(path)}
        made = system.changed(dict.fromkeys(given) | left)
        durable.make_folder(stored.parent)
        durable.write_atomic(stored, json.dumps({"files": dict(made.files), "summary": summary}).encode())
        return made, summary

    def _run(self, folder: Path, task: str) -> str:
        environment = {name: value for name, value in os.environ.items() if name != "OLDPWD"} | {"PWD": str(folder)}
        command, seconds = command_of(self.settings, self.root, folder), self.settings.timeout
        deadline = time.monotonic() + seconds
        with streams(task) as files, running(command, folder, environment, files) as process:
            while process.poll() is None:
                self.context.emit(Event("progress", "drafting", {"done": 0, "total": 1}))
                if time.monotonic() > deadline:
                    raise OutsideError(f"`prose.agent` took over {seconds:g} s.", "Raise `prose.timeout`.")
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.5)
            if process.returncode:
                said = files.complaint() or without_keys(files.output()[-300:])
                raise OutsideError(f"`prose.agent` exited with {process.returncode}. {said}".strip())
            return without_keys(files.output().rpartition("\n")[2])


def _notes(material: Material) -> dict[str, str]:
    """Write the files that the agent may read, by their paths in its folder of notes."""
    entries = {miss.case.id: ("misses", material.miss_fields(miss)) for miss in material.misses[:_MOST_FILES]}
    for folder, cases in (("passes", material.passes), ("not-run", material.others)):
        entries |= {c.id: (folder, material.pass_fields(c)) for c in cases[:_MOST_FILES] if c.id not in entries}
    numbers = {id: number for number, id in enumerate(entries, 1)}
    notes = {f"{folder}/{numbers[id]}.txt": show_fields(fields) for id, (folder, fields) in entries.items()}
    notes |= {f"drafts/{label}.diff": diff for label, diff in material.diffs().items()}
    return notes | {"README.md": paragraphs(material.task, material.earlier(numbers))}


def _prose_of(made: System, editable: EditableProse) -> tuple[Prose, str]:
    """Read the prose of what the agent left, and say if it changed anything else."""
    system = editable.system
    prose = editable.read(made) | {path: made.text(path) for path in sorted(made.files.keys() - system.files.keys())}
    others = [path for path in system.files if path not in prose and made.files.get(path) != system.files[path]]
    if editable.write(prose).document.data == made.document.data:  # It only changed descriptions there.
        others = [path for path in others if path != system.document.name]
    return prose, f"it edits {others[0]}, which is outside the system's prose" if others else ""


def command_of(settings: ProseSettings, root: Path, folder: Path | None = None) -> list[str]:
    """Return the agent's arguments. One that names a file of the project which `folder` lacks gets its whole path."""
    if isinstance(settings.agent, str) and (found := _FOR_A_SHELL.search(_QUOTED.sub("", settings.agent))):
        raise InputError(
            f"`prose.agent` has `{found[0]}` in it, and no shell runs the command.",
            "Put the command into a script, and name that: `agent: sh propose.sh`.",
        )
    program, *arguments = words(settings.agent or "")

    def located(word: str) -> str:
        beside = folder is not None and os.path.isfile(root / word) and not (folder / word).exists()  # noqa: PTH113
        return str(root / word) if beside else word

    return [find_program(program, root), *map(located, arguments)]
