"""What an agent on an encoder is asked: the case's text alone, and until it is trained, which answers there are."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from tuner.agent.prompt import given_vars
from tuner.core.answers import AnswerSet, closed_answers
from tuner.core.case import Case, as_text
from tuner.core.config.agents import Agent
from tuner.core.config.document import Problem
from tuner.core.errors import InputError
from tuner.core.hashing import digest
from tuner.core.layout import Layout
from tuner.core.messages import Message
from tuner.core.system import System
from tuner.dataset.files import Files, signature
from tuner.dataset.store import CaseStore
from tuner.models.encoder.detect import is_encoder


def encoder_opening(system: System, agent: Agent, case: Case) -> tuple[list[Message], list[Message]]:
    """Build what comes before the case's own turns, and those turns.

    An encoder gets no prompt, examples or notes, but it does get the variables that the prompt would have shown.
    """
    values = "\n".join(as_text(case.vars[name]) for name in given_vars(system, [agent], case))
    given, turns = [Message(role="user", content=values)], [turn for turn in case.messages if turn.role != "system"]
    return (given if values else [], turns) if turns else ([], given)


def encoder_text(messages: Sequence[Message]) -> str:
    """Join all that the user said."""
    return "\n".join(message.text for message in messages if message.role == "user")


class Encoders:
    """Knows which of a project's agents run on an encoder, and the answers that its train cases give."""

    def __init__(self, root: Path) -> None:
        self._root, self._layout = root, Layout(root)
        self._files = Files(self._layout.dataset)
        self._known: tuple[str, AnswerSet | None] = "", None
        self._lock = threading.Lock()

    def serves(self, system: System, agent: Agent) -> bool:
        return is_encoder(system.config.routes[agent.model], self._root)

    def answers(self, agent: Agent) -> AnswerSet | None:
        """Return the answers for an agent on an encoder to choose from, unless its head or its `labels` have them."""
        if agent.adapter or agent.labels is not None:
            return None
        if found := self._from_train():
            return found
        hint = "Add cases with `tuner dataset add FILE`, or list the answers under the agent's `labels`."
        raise InputError("An encoder chooses among known answers, and no train case has one.", hint)

    def check(self, system: System) -> None:
        """Raise if an agent on an encoder would have to do more than choose."""
        system.document.refuse(self._problems(system))
        self.fingerprint(system)

    def fingerprint(self, system: System) -> str:
        """Hash the answers that the system takes from the train cases, if it takes any."""
        bare = (agent for agent in system.config.agents.values() if not agent.adapter and agent.labels is None)
        found = any(self.serves(system, agent) for agent in bare) and self._from_train()
        return digest(found.compact()) if found else ""

    def _problems(self, system: System) -> Iterator[Problem]:
        for name, agent in system.config.agents.items():
            for key in ("tools", "skills", "handoffs"):
                if getattr(agent, key) and self.serves(system, agent):
                    hint = "Remove them, or use a model that writes text."
                    yield Problem(("agents", name, key), f"an encoder only picks labels, so it cannot use {key}.", hint)

    def _from_train(self) -> AnswerSet | None:
        with self._lock:
            if (stamp := signature(self._files.cases) + self._files.logs_signature()) != self._known[0]:
                answers = []
                if self._files.cases.is_file():
                    with closing(CaseStore(self._layout)) as store:
                        answers = [case.answer for case in store.cases("train") if case.answer]
                self._known = stamp, closed_answers(answers) if answers else None
            return self._known[1]
