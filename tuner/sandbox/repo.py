"""A repository as its manifest describes it. It is only ever read: tests and patches work on copies."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import groupby
from pathlib import Path

from pydantic import Field, ValidationError

from tuner.core.case import Case, as_text
from tuner.core.config.document import Document, Problem, explain
from tuner.core.config.sandbox import Seconds
from tuner.core.errors import InputError
from tuner.core.git import GitError, run_git
from tuner.core.hashing import digest, hash_file
from tuner.core.record import Record
from tuner.sandbox.history import commit_id, tree_at
from tuner.sandbox.tree import MAX_BYTES, MAX_FILES, Changes, Executable, Link, Tree, changes_between, overlaid

LEFT_OUT = (".git", ".hg", ".tuner", ".venv", "__pycache__", "*.pyc", ".*_cache", ".ds_store", ".env", ".env.*")
_TESTS = (
    *("test", "tests", "__tests__", "spec", "testdata", "fixtures", "__snapshots__", "node_modules", ".tuner*"),
    *("test.*", "tests.*", "test_*", "*_test.*", "*_tests.*", "*.test.*", "*.spec.*", "*_spec.*"),
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", "tox.ini", "setup.cfg", "pyproject.toml"),
    *("sitecustomize.py", "usercustomize.py", "*.pth", "package.json", "makefile", "pom.xml", "cargo.toml"),
)
_INSPECTS = re.compile(
    r"(?:(?:!|if) )*(?:python3? -m )?"
    r"(?:[ef]?grep(?!.* -(?:\w*f|-file))|test|\[\[?|ls|py_compile|mypy|ruff|flake8|pylint|black|eslint|tsc|shellcheck) "
)
"""The start of a command whose files are the work that it judges, and never a test or an answer."""


class Manifest(Record):
    """The keys of `repo.yaml`: where a repository is, how it's tested, and what may be edited.

    A case's `setup` can give them too. In a CSV, `repo`, `test`, `commit`, `tests_from` and `hidden` can be columns.
    Among its parts, an episode's score reports the `baseline` pass rate and the final `pass_rate`.
    """

    repo: str = "."
    """A local folder, relative to the manifest. It can hold at most 20,000 files and 100 MB."""
    test: str = Field("", pattern=r"\S")
    """The shell command that runs the tests. A `command` check can give it instead."""
    runs: int = Field(20, gt=0, le=1000)
    """How often the tests run to measure a pass rate (20, or 1 for a coding agent)."""
    steps: int = Field(8, gt=0, le=8)
    """How many answers the model may give (8, which is also the most)."""
    seconds: Seconds | None = None
    """The time limit of one run. The default is the sandbox's."""
    show: list[str] = []
    """Globs of the files to show at first. By default they are chosen from the failure, up to 12,000 characters."""
    edit: list[str] = []
    """Globs of the files that may be edited or created. A test or its config file must be named exactly.

    By default a patch may edit any other file that exists.
    """
    protect: list[str] = []
    """Globs of more files that count as tests, and so can't be edited."""
    exclude: list[str] = []
    """Globs of files that aren't copied."""
    commit: str = ""
    """The commit that a coding agent starts at. The default is the files as they are now."""
    tests_from: str = ""
    """A later commit, whose tests grade a coding agent's work."""
    hidden: list[str] = []
    """Globs of tests that a coding agent must not see, either as files or in the history."""


@dataclass(frozen=True)
class Repo:
    """A repository's manifest and the files that it covers."""

    manifest: Manifest
    paths: Mapping[str, Path]
    """The files as they stand. There are none if the manifest names a commit."""
    folder: Path = field(default_factory=Path)
    private: tuple[Path, ...] = ()
    """What the project keeps from any agent, should the repo hold it."""
    added: Mapping[str, bytes] = field(default_factory=dict)
    """The case's own files."""

    @classmethod
    def of(cls, root: Path, case: Case) -> "Repo":
        """Load a case's repo. Its `setup` may give any key of the manifest, which a folder then need not have."""
        given = {key: value for key, value in case.setup.items() if key in Manifest.model_fields and key != "repo"}
        try:
            own = Manifest.model_validate(given).model_dump(exclude_unset=True)
        except ValidationError as error:
            problem = explain(Manifest, error, ("setup",))[0]
            raise InputError(f"Case {case.id}: {problem.cause}", problem.hint) from None
        files = case.setup.get("files")
        texts = files.items() if isinstance(files, dict) else ()
        added = {name: as_text(text).encode(errors="replace") for name, text in texts}
        return replace(cls.load(root, str(case.setup["repo"]), own), added=added)

    @classmethod
    def load(cls, root: Path, name: str, given: Mapping[str, object] | None = None) -> "Repo":
        place = root / Path(name).expanduser()
        file = place / "repo.yaml" if place.is_dir() else place
        try:
            document = Document(name, b"{}" if place.is_dir() and not file.exists() else file.read_bytes())
        except (OSError, ValueError):
            hint = "Give the path of a folder or a repo.yaml, relative to the project's folder."
            raise InputError(f"There is no repo {name}.", hint) from None
        manifest = document.validate(Manifest).model_copy(update=given)
        folder = (file.parent / Path(manifest.repo).expanduser()).resolve()
        if not folder.is_dir():
            document.refuse([Problem(("repo",), f"there is no folder {manifest.repo}.", "Name a local clone.")])
        project = root.resolve()
        # The project's cases hold the answers, and its stores change while it runs.
        hidden = (file.resolve(), project / "dataset", project / "systems")
        manifest = _pinned(manifest, folder, name)
        paths = {} if manifest.commit else dict(_bounded(_contents(folder, manifest.exclude, hidden), name))
        return cls(manifest, paths, folder, (*hidden, project) if folder in project.parents else hidden)

    @property
    def executable(self) -> set[str]:
        return {name for name, path in self.paths.items() if path.stat().st_mode & 0o100}

    @property
    def hash(self) -> str:
        hashes = {name: _hash_of(path, _stamp(path)) for name, path in self.paths.items()}
        return digest(self.manifest.compact(), hashes, sorted(self.executable))

    def read(self) -> dict[str, bytes]:
        try:
            return {name: path.read_bytes() for name, path in self.paths.items()}
        except OSError as error:
            raise InputError(f"{error.filename} cannot be read.", "Name it under `exclude:` in the manifest.") from None

    def tree(self) -> Tree:
        """Read the files at the manifest's commit, or as they stand, with their modes and links."""
        if self.manifest.commit:
            return overlaid(self._at(self.manifest.commit, lambda name: True), self.added)
        executable = self.executable
        files = {name: Executable(data) if name in executable else data for name, data in self.read().items()}
        return overlaid(overlaid(files, dict(_links(self.folder, [*LEFT_OUT, *self.manifest.exclude]))), self.added)

    def later_tests(self) -> Changes:
        """Return what the commit under `tests_from` changes in the tests."""
        manifest = self.manifest

        def is_test(name: str) -> bool:
            return matches(name, [*_TESTS, *manifest.protect, *manifest.hidden]) and name not in manifest.edit

        commits = (manifest.commit, manifest.tests_from)
        return changes_between(*(self._at(commit, is_test) for commit in commits)) if manifest.tests_from else {}

    def _at(self, commit: str, wanted: Callable[[str], bool]) -> Tree:
        left_out = [".env", ".tuner", *self.manifest.exclude]
        return tree_at(self.folder, commit, lambda name: wanted(name) and not matches(name, left_out))

    def protects(self, path: str, *, is_new: bool = False) -> bool:
        """Whether it is a test, or decides how the tests run. A new file that the command names is the work itself."""
        named = set() if is_new and not self.manifest.tests_from else relied_on(self.manifest.test)
        if matches(path, [*self.manifest.protect, *self.manifest.hidden]):
            return True
        return (path in named or matches(path, _TESTS)) and path not in self.manifest.edit

    def allows(self, path: str) -> bool:
        # A new file could stand in for the test runner, so it needs the manifest's leave.
        return matches(path, self.manifest.edit) if self.manifest.edit else path in self.paths


def named_in(command: str) -> set[str]:
    """List the words of a shell command that could be paths."""
    return {word.removeprefix("./").rstrip("/") for word in re.findall(r"[\w./-]+", command)} - {""}


def relied_on(command: str) -> set[str]:
    """List the paths that a shell command may run or compare with, but not those that it only inspects."""
    lexer = shlex.shlex(command.replace("\n", ";"), posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        parts = [list(words) for _, words in groupby(lexer, lambda word: bool(re.fullmatch("[();<>|&]+", word)))]
    except ValueError:
        return named_in(command)
    kept = (word for part in parts for word in part if "$(" in word or not _inspects(part))
    return named_in(" ".join(kept))


def _inspects(words: list[str]) -> bool:
    # Backticks outside quotes hold a command of several words.
    return bool(_INSPECTS.match(line := " ".join(words))) and "`" not in line


def matches(path: str, globs: Iterable[str]) -> bool:
    """Whether a glob covers a path. As in .gitignore, one without a slash matches any part, and a folder all in it."""
    path = path.lower()
    for glob in (glob.lower().removeprefix("./").rstrip("/") for glob in globs):
        if "/" not in glob and any(fnmatchcase(part, glob) for part in path.split("/")):
            return True
        if "/" in glob and any(fnmatchcase(path, glob.lstrip("/").replace("**/", "*") + end) for end in ("", "/*")):
            return True
    return False


def _pinned(manifest: Manifest, folder: Path, name: str) -> Manifest:
    """Put ids in place of the names of commits, since a branch moves."""
    if manifest.tests_from and not manifest.commit:
        raise InputError(f"The repo {name} has `tests_from` but no `commit`.", "Name the commit before the change.")
    names = {key: value for key in ("commit", "tests_from") if (value := getattr(manifest, key))}
    ids = {key: commit_id(folder, value) for key, value in names.items()}
    for key in (key for key in ids if not ids[key]):
        hint = "Check that `repo` is the top folder of a git clone, and that the commit has been fetched."
        raise InputError(f"The repo {name} has no commit '{names[key]}'.", hint)
    return manifest.model_copy(update=ids)


def _links(folder: Path, left_out: list[str]) -> Iterator[tuple[str, Link]]:
    """Find the links that stay inside the folder, such as a CLAUDE.md that leads to AGENTS.md."""
    for name in _known_to_git(folder) or _walk(folder, left_out):
        relative = (path := folder / name).is_symlink() and not path.readlink().is_absolute()
        if relative and Path(os.path.realpath(path)).is_relative_to(folder) and not matches(name, left_out):
            yield name, Link(os.fsencode(path.readlink()))


def _contents(folder: Path, exclude: list[str], hidden: Iterable[Path]) -> Iterator[tuple[str, Path]]:
    left_out = [*LEFT_OUT, *exclude]
    for name in _known_to_git(folder) or _walk(folder, left_out):
        real = Path(os.path.realpath(folder / name))
        if not real.is_file() or not real.is_relative_to(folder) or any(map(real.is_relative_to, hidden)):
            continue
        if not any(matches(path, left_out) for path in {name, real.relative_to(folder).as_posix()}):
            yield name, real


def _known_to_git(folder: Path) -> list[str]:
    listed, which = b"", ("--cached", "--others", "--exclude-standard")
    if (folder / ".git").exists():
        with suppress(GitError):
            listed = run_git(folder, "-c", "core.fsmonitor=false", "ls-files", "-z", *which)
    return sorted({os.fsdecode(name) for name in listed.split(b"\0") if name})


def _walk(folder: Path, left_out: list[str]) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        here = Path(parent).relative_to(folder)
        folders[:] = sorted(name for name in folders if not matches((here / name).as_posix(), left_out))
        yield from ((here / name).as_posix() for name in sorted(files))


def _bounded(contents: Iterable[tuple[str, Path]], manifest: str) -> Iterator[tuple[str, Path]]:
    size = 0
    for number, (name, path) in enumerate(contents, 1):
        size += path.stat().st_size
        if number > MAX_FILES or size > MAX_BYTES:
            limit = f"{MAX_FILES:,} files or {MAX_BYTES >> 20} MB"
            raise InputError(f"The repo of {manifest} is over the limit of {limit}.", "Leave some out with `exclude:`.")
        yield name, path


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


@lru_cache(maxsize=4 * MAX_FILES)
def _hash_of(path: Path, stamp: tuple[int, ...]) -> str:
    try:
        return hash_file(path)
    except OSError:
        return ""
