"""Has a coding agent propose a draft, by running it in a scratch copy of the system beside the train tries."""

import json
import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tuner.core.config.levers import ProseSettings
from tuner.core.config.programs import words
from tuner.core.errors import InputError, OutsideError, TunerError
from tuner.core.events import Event
from tuner.core.hashing import digest
from tuner.core.protocols import LeverContext
from tuner.core.scratch import scratch_folder
from tuner.core.system import System
from tuner.levers.prose import prompts
from tuner.levers.prose.analyst import Answer, checked
from tuner.levers.prose.editable import EditableProse
from tuner.levers.prose.picture import Material, show_fields, show_prose
from tuner.levers.prose.prompts import lines, paragraphs
from tuner.levers.prose.reply import Text
from tuner.sandbox.trusted import find_program, running, streams, without_keys
from tuner.storage import durable

FOLDER = "tuning"
ANSWERS = "agent-*.json"
_MOST_FILES = 500


@dataclass(frozen=True)
class CodingAgent:
    """Proposes drafts by running `prose.agent`. Its methods raise `OutsideError` if the command fails."""

    context: LeverContext
    settings: ProseSettings
    root: Path

    def improve(self, material: Material, kinds: Sequence[str]) -> Answer:
        misses, passes = material.misses[:_MOST_FILES], [*material.passes, *material.others][:_MOST_FILES]
        shown = [*(miss.case for miss in misses), *passes]
        numbers = {id: number for number, id in enumerate(dict.fromkeys(case.id for case in shown), 1)}
        missed, passed = {miss.case.id for miss in misses}, {case.id for case in material.passes}
        notes = {f"misses/{numbers[miss.case.id]}.txt": show_fields(material.miss_fields(miss)) for miss in misses}
        for case in (case for case in passes if case.id not in missed):
            folder = "passes" if case.id in passed else "not-run"
            notes[f"{folder}/{numbers[case.id]}.txt"] = show_fields(material.pass_fields(case))
        notes["README.md"] = paragraphs(material.task, material.earlier(numbers))
        notes |= {f"drafts/{label}.diff": diff for label, diff in material.diffs().items()}
        return Answer(
            self._draft(material, paragraphs(prompts.ADVICE, prompts.AGENT_NOTES.format(folder=FOLDER)), notes), misses
        )

    def condense(self, material: Material) -> Answer:
        return Answer(self._draft(material, prompts.CONDENSE, {}))

    def _draft(self, material: Material, job: str, notes: Mapping[str, str]) -> list[Text]:
        checks, system = material.checks, material.system
        places = lines(
            *(
                f"- {name}"
                if name in system.files
                else f"- {name}, in agents.yaml"
                if ":" in name
                else f"- {name} (new)"
                for name in checks.editable.prose
            )
        )
        rules = show_prose(checks, dict.fromkeys(checks.editable.prose, "(see the file)"))
        task = paragraphs(prompts.GOAL, job, prompts.LIMITS, *checks.hints, prompts.AGENT.format(places=places), rules)
        made, summary = self._answer(system, checks.editable, task, notes)
        if made.hash == system.hash:
            return []
        try:
            prose = checks.editable.read(made) | {
                path: made.text(path) for path in made.files.keys() - system.files.keys()
            }
            again = checks.editable.write(prose)
            other = [path for path in system.files if path not in prose and made.files.get(path) != system.files[path]]
            if again.document.data == made.document.data:
                other = [path for path in other if path != system.document.name]
        except InputError as error:
            return [Text("agent", summary, checks.editable.prose, f"it does not load: {error.message}")]
        fault = f"it edits {other[0]}, which is outside the system's prose" if other else ""
        return [checked(Text("agent", summary, prose, fault), checks)]

    def _answer(
        self, system: System, editable: EditableProse, task: str, notes: Mapping[str, str]
    ) -> tuple[System, str]:
        """Return the system that the agent leaves, and its last line. A step that is resumed does not run it again."""
        key = digest(self.settings.agent, system.hash, task, dict(notes), self.context.seed, self.context.idle)
        stored = self.context.scratch / ANSWERS.replace("*", key)
        with suppress(FileNotFoundError, ValueError, TunerError):
            answer = json.loads(stored.read_bytes())
            if all(map(system.objects.intact, answer["files"].values())):
                return System(answer["files"], system.objects), answer["summary"]
        with scratch_folder("draft") as folder:
            texts = {path: system.read(path) for path in system.files if not path.startswith("adapters/")}
            for path, data in (
                texts | {f"{FOLDER}/{name}": f"{text}\n".encode(errors="replace") for name, text in notes.items()}
            ).items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(data)
            summary = self._run(folder, task)
            found = {
                file.relative_to(folder).as_posix(): file
                for file in sorted(folder.rglob("*"))
                if file.is_file() and not file.is_symlink()
            }
            # Whatever else it leaves behind, such as its own logs, is no part of the draft.
            left = {
                path: file.read_bytes() for path, file in found.items() if path in texts or editable.may_write(path)
            }
        made = system.changed(dict.fromkeys(texts) | left)
        durable.make_folder(stored.parent)
        durable.write_atomic(stored, json.dumps({"files": dict(made.files), "summary": summary}).encode())
        return made, summary

    def _run(self, folder: Path, task: str) -> str:
        environment = {name: value for name, value in os.environ.items() if name != "OLDPWD"} | {"PWD": str(folder)}
        deadline = time.monotonic() + self.settings.timeout
        with (
            streams(task) as files,
            running(command_of(self.settings, self.root, folder), folder, environment, files) as process,
        ):
            while process.poll() is None:
                self.context.emit(Event("progress", "drafting", {"done": 0, "total": 1}))
                if time.monotonic() > deadline:
                    raise OutsideError(
                        f"`prose.agent` took over {self.settings.timeout:g} s.", "Raise `prose.timeout`."
                    )
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.5)
            if process.returncode:
                said = files.complaint() or without_keys(files.output()[-300:])
                raise OutsideError(f"`prose.agent` exited with {process.returncode}. {said}".strip())
            return without_keys(files.output().rpartition("\n")[2])


def command_of(settings: ProseSettings, root: Path, folder: Path | None = None) -> list[str]:
    """Return the agent's arguments. One that names a file of the project which `folder` lacks gets its whole path."""
    program, *arguments = words(settings.agent or "")

    def located(word: str) -> str:
        beside = folder is not None and os.path.isfile(root / word) and not (folder / word).exists()  # noqa: PTH113
        return str(root / word) if beside else word

    return [find_program(program, root), *map(located, arguments)]
