"""Where a try begins: it hands the case to the built-in agent or to the application."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from tuner.agent.app.coding import CodingAgent, answer_files
from tuner.agent.app.target import OwnApp
from tuner.agent.app.upstream import exported_origins
from tuner.agent.builtin import BuiltinAgent
from tuner.agent.environments.openenv import OpenEnv
from tuner.agent.environments.play import open_environment, play
from tuner.agent.midway import Midway
from tuner.agent.readable import require_readable
from tuner.core.case import Case
from tuner.core.episodes import EpisodeSetup, in_checkout, is_episode
from tuner.core.hashing import digest
from tuner.core.layout import Layout
from tuner.core.protocols import Context, Model, Target
from tuner.core.system import System
from tuner.core.tries import Trajectory
from tuner.core.usercode import loading
from tuner.dataset.files import Files, signature
from tuner.dataset.store import CaseStore
from tuner.models.providers import traits
from tuner.sandbox.repo import Repo


@dataclass(frozen=True)
class _Survey:
    """What the target has to know of all the project's cases."""

    episodes: list[Case]
    """One for each repo, commit and environment."""
    private: set[Path]
    """The files that a coding agent must not read."""
    only_repos: bool


class ProjectTarget:
    """Runs a case on a system. The system says whether the agent or an application answers, so versions can differ."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._agent = BuiltinAgent(context.root, context.settings)
        self._app = OwnApp(context)
        self._coding = CodingAgent(context, lambda: self._survey().private)
        self._known = "", _Survey([], set(), only_repos=False)

    def run(self, system: System, case: Case, model: Model) -> Trajectory:
        if in_checkout(system.config.app, case):
            return self._coding.run(system, case, model)
        runner = self._runner(system)
        if not is_episode(case):
            return runner.run(system, case, model)
        providers = [*system.config.providers.values(), *self._context.settings.providers.values()]
        batched = any(traits(provider, self._context.root).batches for provider in providers)
        environment, limit = open_environment(case, self._context, batched=batched)
        return play(environment, limit, case.messages, lambda said: runner.run(system, Midway.of(case, said), model))

    def check(self, system: System) -> None:
        require_readable(system)
        for runner in self._runners(system):
            runner.check(system)
        for case in self._survey().episodes:
            if in_checkout(system.config.app, case):
                Repo.of(self._context.root, case)
                continue
            environment, _ = open_environment(case, self._context)
            if isinstance(environment, OpenEnv):
                environment.action_schema()

    def fingerprint(self, system: System) -> str:
        # An address in the environment decides who answers the calls that keep an application's own provider.
        origins = exported_origins(app) if (app := system.config.app) and app.proxy else {}
        code = "".join(runner.fingerprint(system) for runner in self._runners(system))
        return code + (digest(origins) if origins else "")

    def close(self) -> None:
        """End the servers and processes that outlive a try. They are started again if another try needs them."""
        self._agent.close()
        self._app.close()
        loading.expire(self._context.root)

    def _runner(self, system: System) -> Target:
        return self._app if system.config.app else self._agent

    def _runners(self, system: System) -> list[Target]:
        """List those that the project's cases need."""
        survey = self._survey() if system.config.app else None
        if not survey or not any(in_checkout(system.config.app, case) for case in survey.episodes):
            return [self._runner(system)]
        return [self._coding] if survey.only_repos else [self._coding, self._app]

    def _survey(self) -> _Survey:
        layout = Layout(self._context.root)
        file = Files(layout.dataset).cases
        if (stamp := signature(file)) != self._known[0]:
            text = file.read_bytes() if file.is_file() else b""
            cases: list[Case] = []
            if any(f'"{key}"'.encode() in text for key in EpisodeSetup.model_fields):
                with closing(CaseStore(layout)) as store:
                    cases = store.cases()
            episodes = list({_place(case): case for case in cases if is_episode(case)}.values())
            only_repos = all(case.setup.get("repo") for case in cases)
            self._known = stamp, _Survey(episodes, answer_files(self._context, cases), only_repos)
        return self._known[1]


def _place(case: Case) -> str:
    environment = case.setup.get("environment")
    if isinstance(environment, dict):
        environment = {key: value for key, value in environment.items() if key != "options"}
    return digest([case.setup.get(key) for key in ("repo", "commit", "tests_from")], environment)
