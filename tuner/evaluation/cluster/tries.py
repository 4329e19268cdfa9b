"""Targets and graders on workers. Their model calls come back to the client, which stores and meters each one."""

import importlib
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tuner.agent.target import ProjectTarget
from tuner.core.case import Case
from tuner.core.config.runs import WatchSettings
from tuner.core.config.settings import Settings
from tuner.core.episodes import EpisodeSetup, episode_setup, in_checkout, is_episode
from tuner.core.errors import InputError, LimitError, OutsideError
from tuner.core.events import Event
from tuner.core.hashing import digest
from tuner.core.messages import Reply, Request
from tuner.core.protocols import Context, Model
from tuner.core.system import System
from tuner.core.tries import Score, Trajectory
from tuner.evaluation.cluster.bundles import EMPTY, FileBundle, FileBundles, Listing, unpack_bundle
from tuner.evaluation.cluster.pool import WorkerPool
from tuner.evaluation.cluster.sessions import WorkerSession
from tuner.evaluation.cluster.tasks import ClientChannel, run_task
from tuner.evaluation.cluster.wire import Question, Result
from tuner.graders.base import BaseGrader
from tuner.graders.grading import Grading
from tuner.sandbox.repo import Repo

_RUNS_HERE = "A tool has side effects, so cases run on this machine, and only model calls go to the workers."
_switching = threading.Lock()
_imported: dict[str, set[str]] = {}
"""The folders that the user's modules may have come from, under the mark of the code that they hold."""


class _WorkerProject:
    """A folder on a worker that stands in for the project, with the files of a bundle."""

    def __init__(self, session: WorkerSession, key: str, listing: Listing, settings: Settings) -> None:
        self.context = Context(unpack_bundle(session, key, listing), settings)
        self.target = ProjectTarget(self.context)
        code = {path: sha for path, (sha, _) in listing.items() if path.endswith(".py")}
        self._code = digest(session.id, code) if code else ""

    def enter(self) -> "_WorkerProject":
        """Forget other code's modules.

        A worker outlives a command, and Python would go on using those of the same name.
        """
        with _switching:
            if self._code and self._code not in _imported:
                _forget(tuple(folder for folders in _imported.values() for folder in folders))
                _imported.clear()
            if self._code:
                _imported.setdefault(self._code, set()).add(str(self.context.root))
        return self

    def close(self) -> None:
        self.target.close()


def _open_project(session: WorkerSession, key: str, listing: Listing, settings: Settings) -> None:
    session.resources[key] = _WorkerProject(session, key, listing, settings)


def _forget(folders: tuple[str, ...]) -> None:
    sys.path[:] = [place for place in sys.path if not place.startswith(folders)]
    for name, module in list(sys.modules.items()):
        # From its own names, because a lazy module takes any other way of asking as a reason to import.
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(folders):
            sys.modules.pop(name, None)
    importlib.invalidate_caches()


@dataclass(frozen=True)
class _ClientModel:
    client: ClientChannel

    def complete(self, request: Request, usable: Callable[[Reply], bool] | None = None) -> Reply:
        whole = request.model_copy(update={"on_text": None, "on_chunk": None})  # A stream cannot cross to a worker.
        reply: Reply = self.client.ask("complete", whole, usable)
        return reply


def _try(
    session: WorkerSession,
    client: ClientChannel,
    project: str,
    system: System,
    case: Case,
    repo: tuple[str, str] | None,
) -> Any:
    here = session.resources[project].enter()
    if repo and Repo.load(here.context.root, repo[0]).hash != repo[1]:
        hint = "Move the repo into the project's folder, so that it is sent, or bring the worker's copy up to date."
        raise InputError(f"The worker's files of {repo[0]} differ from those here.", hint)
    return here.target.run(system, case, _ClientModel(client))


def _check_system(session: WorkerSession, client: ClientChannel, project: str, system: System) -> None:
    session.resources[project].enter().target.check(system)


def _grade(
    session: WorkerSession, client: ClientChannel, project: str, grader: BaseGrader, case: Case, trajectory: Trajectory
) -> Score:
    return grader.grade(case, trajectory, session.resources[project].enter().context, _ClientModel(client))


def _check_grader(session: WorkerSession, client: ClientChannel, project: str, grader: BaseGrader) -> None:
    grader.check(session.resources[project].enter().context)


@dataclass
class _Replay:
    """Gives work that begins again its earlier answers, so that no call counts twice or joins another batch."""

    model: Model | None
    answered: list[tuple[Question, Result]] = field(default_factory=list)
    unused: list[tuple[Question, Result]] = field(default_factory=list)

    def respond(self, question: Question) -> Any:
        for number, (asked, _) in enumerate(self.unused):
            if asked == question:
                return self.unused.pop(number)[1].unwrap()
        assert self.model
        try:
            answer = Result(self.model.complete(*question.arguments))
        except (OutsideError, LimitError) as error:
            answer = Result(error=error)
        self.answered.append((question, answer))
        return answer.unwrap()


class _Sender:
    def __init__(self, pool: WorkerPool, context: Context) -> None:
        self.bundles = FileBundles(context, pool.emit_once)
        self._pool = pool
        # A webhook's address is as good as a key.
        self._settings = context.settings.model_copy(update={"watch": WatchSettings()})
        self._mark = digest(self._settings.compact())

    def send(self, bundle: FileBundle, model: Model | None, work: Callable[..., Any], *arguments: object) -> Any:
        project, replay = f"{self._mark}-{bundle.key}", _Replay(model)

        def once() -> Any:
            with self._pool.reserve() as worker:
                worker.prepare(project, bundle.wanted, _open_project, bundle.listing, self._settings)
                replay.unused = list(replay.answered)
                return run_task(worker, replay.respond, work, project, *arguments)

        return self._pool.retry_on_loss(once)


class ClusterTarget:
    """A `Target` that runs each try on a worker, unless a tool has side effects."""

    def __init__(self, pool: WorkerPool, context: Context) -> None:
        self._pool = pool
        self._root = context.root
        self._here = ProjectTarget(context)
        self._sender = _Sender(pool, context)
        self._bundles: dict[str, dict[tuple[str | None, bool], FileBundle]] = {}
        self._repos: dict[str, str] = {}

    def run(self, system: System, case: Case, model: Model) -> Trajectory:
        if self._stays(system) or in_checkout(system.config.app, case):  # Its repo's history is here.
            return self._here.run(system, case, model)
        setup = episode_setup(case) if is_episode(case) else EpisodeSetup()
        if setup.repo and setup.repo not in self._repos:
            self._repos[setup.repo] = Repo.load(self._root, setup.repo).hash
        repo = (setup.repo, self._repos[setup.repo]) if setup.repo else None
        trajectory: Trajectory = self._sender.send(self._bundle(system, setup), model, _try, system, case, repo)
        return trajectory

    def check(self, system: System) -> None:
        if self._stays(system):
            self._here.check(system)
        else:
            self._sender.send(self._bundle(system, EpisodeSetup()), None, _check_system, system)

    def fingerprint(self, system: System) -> str:
        """Fingerprint the code, and list its files anew: the tries stored under it must get them as they are now."""
        self._bundles.pop(system.hash, None)
        return self._here.fingerprint(system)

    def close(self) -> None:
        self._here.close()

    def _stays(self, system: System) -> bool:
        if acts := any(tool.consent for tool in system.config.tools.values()):
            self._pool.emit_once(Event("notice", _RUNS_HERE))
        return acts

    def _bundle(self, system: System, setup: EpisodeSetup) -> FileBundle:
        bundles, known = self._sender.bundles, self._bundles.setdefault(system.hash, {})
        coded = bool(setup.environment and setup.environment.python)
        if (key := (setup.repo, coded)) not in known:
            episode = bundles.repo(setup.repo) if setup.repo else bundles.code() if coded else EMPTY
            known[key] = bundles.system(system) | episode
        return known[key]


class ClusterGrading(Grading):
    """Sends graders that run code to a worker. The others only compare, so their cases' answers need not travel."""

    def __init__(self, pool: WorkerPool, context: Context) -> None:
        super().__init__(context)
        self._sender = _Sender(pool, context)

    @cached_property
    def _code(self) -> FileBundle:
        return self._sender.bundles.code()

    def _bundle(self, grader: BaseGrader) -> FileBundle | None:
        return self._code if grader.needs_project else EMPTY if grader.runs_code else None

    def _check(self, grader: BaseGrader) -> None:
        if bundle := self._bundle(grader):
            self._sender.send(bundle, None, _check_grader, grader)
        else:
            super()._check(grader)

    def _score(self, grader: BaseGrader, case: Case, trajectory: Trajectory, model: Model) -> Score:
        if (bundle := self._bundle(grader)) is None:
            return super()._score(grader, case, trajectory, model)
        case = case.model_copy(update={"logged": None})
        score: Score = self._sender.send(bundle, model, _grade, grader, case, trajectory)
        return score
