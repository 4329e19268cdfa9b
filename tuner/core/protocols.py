"""The four small interfaces that carry tuner (Model, Target, Grader and Lever), and what passes through them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple, Protocol, TypeVar, runtime_checkable

from tuner.core.case import Case
from tuner.core.config.settings import Settings
from tuner.core.events import Listener
from tuner.core.frozen import Frozen
from tuner.core.messages import Adapter, Reply, Request
from tuner.core.record import Record
from tuner.core.system import System
from tuner.core.tries import Score, Trajectory, Try

Value = TypeVar("Value")


class Model(Protocol):
    """Calls models for a grader or a lever. Its calls count against the budget, and are cached."""

    def complete(self, request: Request, usable: Callable[[Reply], bool] | None = None) -> Reply:
        """Return the reply. Raises `OutsideError` for an outage, and `LimitError` for a prompt that is too long.

        If `usable` rejects a reply, the model is asked again. If a few attempts fail, this raises `OutsideError`.
        """


@dataclass(frozen=True)
class Context:
    """The project that a grader or a lever runs in."""

    root: Path
    """The project's folder."""
    settings: Settings
    """The contents of tuner.yaml."""


class Target(Protocol):
    """Runs a case on a system: the built-in agent, or the user's application."""

    def run(self, system: System, case: Case, model: Model) -> Trajectory:
        """Run one case. This is called from many threads at once."""

    def check(self, system: System) -> None:
        """Raise, before anything is spent, if no case could run on this system."""

    def fingerprint(self, system: System) -> str:
        """Hash what decides a try although it is not in the system, such as untracked code."""


class Grader(Protocol):
    """A grader class of your own. It needs only this method."""

    def grade(self, case: Case, trajectory: Trajectory, context: Context, model: Model) -> Score:
        """Score a reply. Return a `Score`, a bool, a number from 0 to 1, or `(score, feedback)`.

        `model` can call the LLM judge, under the name `judge`. Raise `OutsideError` if you can't grade the reply.
        """


Role = Literal["main", "spare", "trim", "fit", "fine-tune"]
"""A spare is gated only if its step has no winner yet. A trim counts as cheaper however little it saves.

A fit brings an encoder in line with the train cases as they now are, so it only has to be no worse. A fine-tune costs
no more for each request than the head that it replaces, so any net gain will do.
"""


class Approval(Record):
    """A person's decision on a candidate that passed the gate."""

    approved: bool
    by: str
    at: str
    """When, in ISO 8601."""
    reason: str = ""
    """The analyst reads it, so the names and words of held-out cases have been taken out."""


class Candidate(Record):
    """A change that a lever proposed, and what became of it."""

    number: int
    lever: str
    parent: str
    hash: str
    summary: str
    cases: list[str] = []
    state: Literal["proposed", "passed", "kept", "rejected", "dropped"] = "proposed"
    why: str = ""
    """Why it was kept or not."""
    gated: bool = False
    gained: list[str] = []
    lost: list[str] = []
    merit: float = 0.0
    """The mean change in score on the validation cases."""
    tokens: float = 0.0
    """The mean tokens per validation case."""
    version: str | None = None
    mended: list[str] = []
    """The train cases that it fixed, when the lever tried it."""
    broke: list[str] = []
    """The train cases that it broke."""
    train_gain: float = 0.0
    """The estimated change in the train cases' mean score."""
    parts: list[int] = []
    """The candidates that were merged into this one."""
    builds_on: int | None = None
    """The earlier candidate that this one extends."""
    role: Role = "main"
    audit: str = ""
    """How it did on the retention cases, once it has passed the gate."""
    model: str = ""
    """In a search by cost or latency, the other model that it was made for."""
    approval: Approval | None = None
    """What a person decided about exactly this `hash`, in a run with `--approve`."""

    @property
    def label(self) -> str:
        return f"c{self.number}"


@dataclass(frozen=True)
class Miss:
    """A train case that the system gets wrong, with its latest result."""

    case: Case
    last: Try
    round: int = 1
    steps: int = 0
    """How many of this lever's steps have worked on it in this round."""


@dataclass(frozen=True)
class Sampling:
    """How the agent's replies are drawn for a trainer."""

    temperature: float
    policy: Adapter | None = None
    """Takes the place of the agent's own adapter."""
    turns: int | None = None
    max_tokens: int | None = None
    label: str = ""
    """Of its progress, if that is to be shown."""


@dataclass(frozen=True)
class Rollout:
    """A try that was drawn for a trainer, with each of its model calls."""

    result: Try
    calls: Sequence[tuple[Request, Reply]]


class TrainingContext(Protocol):
    """What a lever that trains may ask of the loop. Of held-out cases it learns nothing but hashes and means."""

    @property
    def continuous(self) -> bool: ...

    def beside_model(self, system: System, work: Callable[..., Value], /, **arguments: object) -> Value:
        """Call `work(route, **arguments)` for the model to train, on the machine that has it."""

    def roll_out(self, system: System, work: Sequence[tuple[Case, str]], sampling: Sampling) -> list[Rollout]:
        """Make a rollout for each train case and draw."""

    def unlabelled(self) -> list[Case]:
        """List the train cases that nothing grades. A teacher can label them."""

    def ask(self, system: System, cases: Sequence[Case]) -> list[Try]:
        """Get a system's replies to unlabelled cases. Their scores say nothing, and are recorded as no outcome."""

    def freeze(self, system: System) -> Frozen:
        """Record the cases, graders, settings and base model that a training rests on at this moment."""

    def baseline(self, system: System) -> dict[str, float]:
        """Measure a system's mean scores on the gate's cases and on the retention suite."""

    def is_held_out(self, case: Case) -> bool:
        """Whether a case from elsewhere asks, in any of its turns, what a dev or test case asks."""

    def version(self, name: str) -> System: ...

    def record(self, training: Mapping[str, object]) -> None:
        """Put the facts of a training with the project's evidence."""


class RunCases(Protocol):
    """Runs train cases on a system, metered and stored like any try."""

    def __call__(self, system: System, cases: Sequence[Case], /, again: int = 0) -> list[Try]:
        """Return a try for each train case. Each `again` above 0 is a draw of its own."""


class UserEdit(NamedTuple):
    """A change that a person made, by hand or through `propose`. The first version has nothing before it."""

    before: System | None
    after: System


@dataclass(frozen=True)
class LeverContext:
    """What a lever gets at each step. It holds only train cases, and `run` refuses any others."""

    system: System
    """The current system."""
    cases: Sequence[Case]
    """All train cases, in the order in which they run."""
    parked: Sequence[Miss]
    """The cases that the system misses."""
    completed: Sequence[Case]
    """The cases that it passes."""
    pending: int
    """How many train cases have yet to run. Return an empty `Proposal()` to wait for them."""
    step: int
    """How many steps this lever has taken in this run."""
    seed: int
    """A random seed for this step. It stays the same if the step is resumed."""
    earlier: Sequence[Candidate]
    """The candidates so far, and what became of them."""
    run: RunCases
    """`run(system, cases)` returns a `Try` for each of these train cases."""
    model: Model
    """Calls the model named `analyst`. Like `run`, it counts against the budget and is cached."""
    scratch: Path
    """A folder for the lever's own files, kept between runs. Create it when you need it."""
    emit: Listener
    """Reports an `Event`. Call it during long work, since it raises an error once the user asks to stop."""
    fault: Callable[[System], str] = lambda system: ""
    """`fault(system)` returns why a system would be rejected outright, or "". It calls no model."""
    upcoming: Sequence[Case] = ()
    """The cases that `pending` counts."""
    unchecked: int = 0
    """How many of the completed cases last ran on another system."""
    idle: int = 0
    """How many of this lever's steps in a row named `subjects`, but had no change accepted."""
    noisy: bool = False
    """Whether the model has given different replies to the same request."""
    affords: Callable[[System, int], bool] = lambda system, tries: True
    """`affords(system, n)` says whether the budget allows n more case runs, and then the gate and the proof."""
    user_edits: Callable[[], Sequence[UserEdit]] = list
    """Lists the user's own changes, oldest first."""
    training: TrainingContext | None = None
    """What a lever that trains a model needs in addition."""
    teacher: System | None = None
    """With a goal of cost or latency, the system whose score must be matched. `run` accepts it too."""


@dataclass(frozen=True)
class Draft:
    """A changed system that a lever proposes. tuner numbers it as a candidate, and tests it."""

    system: System
    summary: str
    """What changed, in a line for the log."""
    cases: Sequence[str] = ()
    """The ids of the cases that it was made from."""
    fault: str = ""
    """Why it can't be used, if so. It's then recorded as rejected, without being tested."""
    mended: Sequence[str] = ()
    """The train cases that it fixed, if you ran any."""
    broke: Sequence[str] = ()
    """The train cases that it broke."""
    train_gain: float = 0.0
    """The change in the train cases' mean score."""
    builds_on: int | None = None
    """The number of an earlier candidate that this one extends."""
    role: Role = "main"


@dataclass(frozen=True)
class Proposal:
    """The result of a lever's step. An empty one waits for more misses."""

    drafts: Sequence[Draft] = ()
    difficult: Mapping[str, str] = field(default_factory=dict)
    """The ids of cases that no lever can fix, each with the reason."""
    done: str = ""
    """Set this to a reason once the lever has nothing more to propose in this run."""
    waiting: Mapping[str, str] = field(default_factory=dict)
    """Cases that this lever cannot act on for now, each with the reason."""
    failed: Mapping[str, str] = field(default_factory=dict)
    """Cases that an outage kept it from working on. Unless something fixes them, they end `failed`."""
    subjects: Sequence[str] = ()
    """Cases that the step worked on, although no draft names them."""
    frozen: Frozen | None = None
    """What the drafts depend on. If that changes before they're kept, they are dropped and the step is repeated."""
    again: bool = False
    """Ask for a new context, because this one went out of date during the step."""
    waits_for_recheck: bool = False
    """Ask to be called again, before any later lever, once more of the unchecked cases have run."""


@dataclass(frozen=True)
class Workload:
    """An estimate of a lever's work in one run, for `tuner start --dry-run`."""

    candidates: int = 3
    """How many drafts it will propose."""
    tries: int = 0
    """How many train cases it will run through `context.run`."""
    analyst_calls: int = 0
    analyst_cases: int = 1
    """How many cases each of those calls shows."""
    added_tokens: float = 0
    """How many tokens it will add to each request."""
    teacher: str = ""
    """The model or version that runs those cases, if it isn't the current system."""


@dataclass(frozen=True)
class Cleanup:
    """What `tuner gc` may delete from a lever's scratch folder. The default is nothing."""

    delete: str = ""
    """A glob of names that may be deleted when no work is unfinished, such as `*.tmp`."""
    unfinished: str = ""
    """A description of work that the next step would resume, such as "a training"."""


class Lever:
    """The base class of a lever, which is a way to change a system.

    You only have to write `propose`. tuner tests each draft, and keeps it if it helps.
    """

    name: ClassVar[str]
    """Your class's name. tuner sets it."""
    models: Sequence[str] = ()
    """The models in tuner.yaml that it calls, such as "analyst". They are checked before anything is spent."""
    trains: ClassVar[bool] = False
    """Whether it trains the model as `weights:` says. Continuous runs prefer it, and experiments raise its epochs."""
    edits_prompt: ClassVar[bool] = False
    """Whether it rewrites the agent's prompt, which an experiment's frame may replace."""
    ends_itself: ClassVar[bool] = False
    """Whether it alone says when it is done. Otherwise its turn ends after three rejections in a row."""
    joins_first_step: ClassVar[bool] = False
    """Whether it also proposes in the first step of the lever before it, so that both start from one system."""
    reads_earlier: ClassVar[bool] = True
    """Whether it reads the files of its candidates from earlier runs. `gc` then keeps them while a run is open."""

    def __init__(self, project: Context) -> None:
        self.project = project

    def propose(self, context: LeverContext) -> Proposal:
        """Propose changes. Give the same answer to the same context, because an interrupted step is repeated."""
        raise NotImplementedError

    def obstacle(self, system: System, cases: Sequence[Case]) -> str | None:
        """Return why the lever can't run on this system and these train cases, or None if it can."""
        missing = [role for role in self.models if getattr(self.project.settings, role, None) is None]
        return f"tuner.yaml names no `{missing[0]}` model" if missing else None

    def writes(self, system: System) -> list[str]:
        """List the files that it may change. tuner then refuses a symlink or an API key in one before any call."""
        return []

    def estimate(self, system: System, cases: Sequence[Case], missed: int) -> Workload:
        """Estimate a run's work, if `missed` of these train cases are misses."""
        return Workload()

    @staticmethod
    def cleanup(scratch: Path, earlier: Sequence[Candidate]) -> Cleanup:
        """Tell `tuner gc` what it may delete. Don't delete anything yourself."""
        return Cleanup()


@runtime_checkable
class Pruning(Protocol):
    """An optional method of a lever, for removing what it added but turned out not to need."""

    def prune(self, context: LeverContext) -> Proposal:
        """Propose smaller systems. This is called once in a run, when no lever has more to propose."""
