"""A shell command, such as a repository's tests, passes in the sandbox on what the try left."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from tuner.core.case import Case
from tuner.core.config.sandbox import Seconds
from tuner.core.errors import InputError
from tuner.core.hashing import digest, hash_bytes
from tuner.core.layout import Layout
from tuner.core.protocols import Context, Model
from tuner.core.text import clip, count, some
from tuner.core.tries import Score, Trajectory
from tuner.graders.base import BaseGrader, verdict
from tuner.sandbox.folder import sandbox_folder
from tuner.sandbox.repo import LEFT_OUT, Repo, matches, named_in, relied_on
from tuner.sandbox.sandbox import open_sandbox, sandbox_fingerprint, without_varying
from tuner.sandbox.suite import UNLOADED, Measurement, measure
from tuner.sandbox.tampering import without_tampering
from tuner.sandbox.tree import Tree, overlaid, read_tree, unpacked

_OUTPUT = 1500


class Command(BaseGrader):
    """Passes if a shell command exits with 0. It runs in the sandbox, with the reply on stdin and the agent's files."""

    run: str | None = Field(None, pattern=r"\S")
    """The command. It can use `$TUNER_INPUT` and `$TUNER_EXPECTED`. The default is a repository case's `test`."""
    files: dict[str, str] = {}
    """Extra files that only the command sees, as `{PATH: TEXT}`."""
    copied: dict[str, str] = Field({}, alias="copy")
    """Extra files to copy from the project, such as hidden tests, as `{PATH: FILE or FOLDER}`."""
    seconds: Seconds | None = None
    """The time limit. The default is the sandbox's."""

    @field_validator("files", "copied")
    @classmethod
    def _stay_inside(cls, files: dict[str, str]) -> dict[str, str]:
        for name in files:
            if name.startswith("/") or ".." in name.split("/") or "\0" in name:
                raise ValueError(f"'{name}' is not a path inside the case's working folder")
        return {Path(name).as_posix(): value for name, value in files.items()}

    def reads_expected(self, case: Case) -> bool:
        """In a repository case, stand in for `expected`: it is a reference patch, and the tests judge any other."""
        return ("repo" in case.setup or "TUNER_EXPECTED" in (self.run or "")) and not self.negate

    def check(self, context: Context) -> None:
        sandbox = open_sandbox(context.settings.sandbox, context.root)
        if self.run:
            sandbox.require(self.run)
        self._given(context.root)

    def fingerprint(self, context: Context) -> str:
        files = self._named(context.root) | self._given(context.root)
        hashes = {name: hash_bytes(data) for name, data in files.items()}
        return digest(hashes) + sandbox_fingerprint(context.settings.sandbox)

    def grade(self, case: Case, trajectory: Trajectory, context: Context, model: Model) -> Score:
        if case.setup.get("repo"):
            return self.grade_checkout(case, trajectory, context)
        if not self.run:
            raise InputError(f"Case {case.id} has a `command` check without `run`.", "Say which command to run.")
        self.check(context)
        left = {
            name: data for name, data in unpacked(trajectory.state.get("left")).items() if not matches(name, LEFT_OUT)
        }
        files = overlaid(overlaid({}, left), self._named(context.root) | self._given(context.root))
        # Only where it is asked for, since the command may run code that the model wrote.
        values = {"TUNER_INPUT": case.text, "TUNER_EXPECTED": case.answer or ""}
        env = {name: value.replace("\0", "") for name, value in values.items() if name in self.run}
        sandbox = open_sandbox(context.settings.sandbox, context.root)
        with sandbox_folder(files) as folder:
            outcome = sandbox.run(self.run, folder, stdin=trajectory.text, seconds=self.seconds, env=env)
        ending = sandbox.describe(outcome.limit, self.seconds) if outcome.limit else f"exited with {outcome.code}"
        printed = without_varying(f"{outcome.stderr}\n{outcome.stdout}".strip()[-_OUTPUT:])
        named = f"`{clip(self.run, 200)}`"
        return verdict(outcome.ok, f"{named} passed.", f"{named} {ending}. {printed}".strip())

    def grade_checkout(self, case: Case, trajectory: Trajectory, context: Context, *, flaky: bool = False) -> Score:
        """Run the tests on a new copy of the repository with the agent's changes, less those to the tests.

        They run once, unless the repository says how often, or they may be `flaky`.
        """
        if "changes" not in trajectory.state:
            cause = f"Case {case.id} has a `command` check on a repo, which needs a coding agent."
            raise InputError(cause, "Run one with `app.command`, or grade patches in the reply with `reward`.")
        repo = self._tested(case, Repo.of(context.root, case), flaky=flaky)
        sandbox = open_sandbox(context.settings.sandbox, context.root)
        sandbox.require(repo.manifest.test)
        start = repo.tree()
        needed = relied_on(repo.manifest.test) - start.keys()
        named = self._named(context.root).items()
        tests = {
            **{n: d for n, d in named if n in needed and repo.folder not in (context.root / n).parents},
            **repo.later_tests(),
            **self._given(context.root),
        }
        changes = unpacked(trajectory.state["changes"])
        kept = without_tampering(repo, start, {name: data for name, data in changes.items() if name not in tests})
        undone = [name.encode(errors="replace").decode() for name in changes if name not in kept]
        note = f" These belong to the tests, so the changes to them were undone: {some(undone, 5)}." if undone else ""
        if not kept:
            return Score(value=0, feedback=f"The agent changed no {'other ' * bool(undone)}file.{note}")
        store = Layout(context.root).local / "measurements"
        once = replace(repo, manifest=repo.manifest.model_copy(update={"runs": 1}))
        before = measure(once, overlaid(start, tests), sandbox, store)
        after = measure(repo, overlaid(overlaid(start, kept), tests), sandbox, store)
        passed, said = _judge(before, after)
        return Score(value=passed, feedback=f"`{clip(repo.manifest.test, 200)}` {said}{note}\n{after.output}".strip())

    def _tested(self, case: Case, repo: Repo, *, flaky: bool) -> Repo:
        manifest = repo.manifest
        if not (test := self.run or manifest.test):
            raise InputError(f"Case {case.id} has no test command.", "Give its `command` check a `run`.")
        runs = manifest.runs if flaky or "runs" in manifest.model_fields_set else 1
        how: dict[str, Any] = {"test": test, "runs": runs, "seconds": self.seconds or manifest.seconds}
        return replace(repo, manifest=manifest.model_copy(update=how))

    def _named(self, root: Path) -> Tree:
        """Read the project's files that the command names."""
        names = (name for name in named_in(self.run or "") if len(name) < 250 and name[0] != "/")
        return read_tree(root, (name for name in names if ".." not in name and not matches(name, LEFT_OUT)))

    def _given(self, root: Path) -> Tree:
        tree = {name: text.encode(errors="replace") for name, text in self.files.items()}
        for name, source in self.copied.items():
            if (place := (root / source).resolve()).is_dir():
                tree |= {Path(name, inner).as_posix(): data for inner, data in read_tree(place).items()}
            elif found := read_tree(place.parent, [place.name]):
                tree[name] = found[place.name]
            else:
                raise InputError(
                    f"A `command` check copies {source}, which is not there.", "Correct the path under `copy`."
                )
        return tree


def _judge(before: Measurement, after: Measurement) -> tuple[bool, str]:
    """Tell whether every run passed. Where the command names its tests, exiting with 0 is not enough."""
    reports = any(run.results for run in before.runs)
    due = (before.ever("passed") | before.ever("failed")) - {UNLOADED}
    if failed := sum(run.times for run in after.runs if not run.ok or run.having("failed")):
        often = "" if after.total == 1 else f" in {failed} of {count(after.total, 'run')}"
        names = sorted(after.ever("failed"))
        return False, f"failed{often}: {some(names, 5)}." if names else f"failed{often}."
    if evaded := sorted({name for run in after.runs for name in due - run.having("passed")}):
        return False, f"skipped or never ran these tests: {some(evaded, 5)}."
    if reports and not all(run.having("passed") for run in after.runs):
        return False, "ran no test."
    return True, "passed."
