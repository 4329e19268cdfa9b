"""Puts together, for one command, all that it takes to run cases."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from tuner.agent.target import ProjectTarget
from tuner.core.config.agents import unknown
from tuner.core.config.document import Document
from tuner.core.config.models import Route, with_built_in
from tuner.core.config.settings import Settings
from tuner.core.config.variables import load_environment
from tuner.core.errors import InputError
from tuner.core.events import Event, Listener, ignore
from tuner.core.protocols import Context, Target
from tuner.core.system import System
from tuner.evaluation.jobs import TryMaker
from tuner.evaluation.runner import Runner
from tuner.evaluation.tries import TryStore
from tuner.graders.grading import Grading, problems
from tuner.loop.workspace import Workspace
from tuner.models.client import ModelClient
from tuner.models.function import Function, connect
from tuner.models.ledger import Ledger
from tuner.models.limits import UNLIMITED, Amount
from tuner.models.meter import Meter
from tuner.models.replies import ReplyStore
from tuner.models.session import Session

if TYPE_CHECKING:
    from tuner.evaluation.cluster.joining import Cluster


@contextmanager
def on_cluster(workspace: Workspace, address: str | None) -> Iterator["Cluster | None"]:
    """Connect to the Dask scheduler at `address`, or yield None without one."""
    if address is None:
        yield None
        return
    from tuner.evaluation.cluster.joining import joined

    load_environment(workspace.layout.root)  # Dask reads its settings, such as those for TLS, when it is imported.
    objects, wait = workspace.versions.drafts, workspace.settings.cluster.wait
    try:
        with joined(address, objects, wait, workspace.stop, workspace.emit) as cluster:
            yield cluster
    finally:
        workspace.stop.clear()


class Engine:
    """Runs cases for one command, under its `limits` and the settings as they were when it began.

    A `target` takes the place of the project's agent or application, and `graders` apply beside those of tuner.yaml.
    `functions` are models, each under its name: that of a role, or one that the target asks for.
    """

    def __init__(
        self,
        workspace: Workspace,
        workers: int | None = None,
        *,
        limits: Amount = UNLIMITED,
        settings: Settings | None = None,
        cluster: "Cluster | None" = None,
        target: Target | None = None,
        graders: Sequence[object] = (),
        functions: Sequence[Function] = (),
    ) -> None:
        graders = [*workspace.graders, *graders]
        if cluster and (target or graders):
            raise InputError(
                "A target or grader that is a Python object cannot be sent to a cluster.",
                "Put it in a file, and name that in agents.yaml or tuner.yaml.",
            )
        self.cluster = cluster
        self._listener: Listener = ignore
        self.versions, self.cases, self.layout = workspace.versions, workspace.cases, workspace.layout
        self.stop, self._emit = workspace.stop, workspace.emit
        self.settings = settings = settings or workspace.settings
        self.roots = workspace.roots
        workspace.document.refuse(
            p for n, check in enumerate(settings.graders) for p in problems(check, ("graders", n))
        )
        load_environment(workspace.layout.root)
        self.context = Context(workspace.layout.root, settings)
        self.evidence = workspace.evidence()
        self.grading = cluster.grading(self.context) if cluster else Grading(self.context, graders)
        self.target = target or (cluster.target(self.context) if cluster else ProjectTarget(self.context))
        self.meter = Meter(Ledger(workspace.database), limits, settings.budget, workspace.layout.root)
        self.functions = {function.name: function for function in functions}
        replies = ReplyStore(workspace.database)
        opener = cluster.opener(self.context) if cluster else partial(connect, self.functions, workspace.layout.root)
        self.client = ModelClient(replies, self.meter, workspace.stop, workspace.emit, workspace.layout.root, opener)
        given = {name: function.route for name, function in self.functions.items()}
        self.roles = self._roles(workspace.document) | given
        maker = TryMaker(self.target, self.grading, self.client, self.roles, given)
        capacity = cluster.threads if cluster and not workers else None
        workers = capacity() if capacity else workers or settings.workers
        self.runner = Runner(maker, TryStore(workspace.database), workers, self.emit, capacity=capacity)

    def __enter__(self) -> "Engine":
        return self

    def __exit__(self, *error: object) -> None:
        self.stop.clear()
        if close := getattr(self.target, "close", None):
            close()

    def fork(self, step: str, workers: int | None = None, listener: Listener = ignore) -> "Engine":
        """Return an engine for work beside other work. It shares the limits, and spends under `step`."""
        fork = copy.copy(self)
        fork.client, fork._listener = self.client.lane(step), listener
        fork.runner = replace(self.runner, maker=replace(self.runner.maker, client=fork.client))
        if workers:
            fork.runner = replace(fork.runner, workers=workers, capacity=None)
        return fork

    def emit(self, event: Event) -> None:
        """Pass an event on. Progress gains the spend so far, and is where long work notices a stop or a time limit."""
        if event.kind == "progress":
            self.stop.check()
            self.meter.seconds_left()
            event = replace(event, data={**event.data, "usage": self.meter.spent.model_dump()})
        self._emit(event)
        self._listener(event)

    def check_models(self, system: System, *roles: str) -> None:
        """Raise, before anything is spent, if a model that a try or these roles need cannot be called or metered."""
        if self.meter.limited and (app := system.config.app) and not app.proxy:
            said = "With `app.proxy: false` tuner cannot count the application's model calls"
            if self.meter.counts_tokens:
                raise InputError(f"{said}, so a token or cost limit cannot be kept.", "Set `app.proxy: true`.")
            if "calls" in self.meter.limited and not self.functions:
                self.emit(Event("warning", f"{said}, so the limit covers only tuner's own calls."))
        for route in [*self.runner.routes(system), *(self.roles[role] for role in roles if role in self.roles)]:
            self.client.check(route)

    def role_model(self, stage: str, draw: str) -> Session:
        """Return a model that reaches the analyst, the judge and the embedding model."""
        return Session(self.client, self.roles, draw, stage)

    def _roles(self, document: Document) -> dict[str, Route]:
        named = {"analyst": self.settings.analyst, "judge": self.settings.judge, "embeddings": self.settings.embeddings}
        models = {role: model for role, model in named.items() if model and role not in self.functions}
        providers = self.settings.providers
        if any(model.provider not in providers for model in models.values()):
            providers = with_built_in(self.versions.working(self.roots).config.providers | providers)
        document.refuse(
            problem
            for role, model in models.items()
            for problem in unknown((role, "provider"), "provider", model.provider, providers)
        )
        return {role: Route(providers[model.provider], model) for role, model in models.items()}
