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
    """Answers a request for one of the models that it reaches."""

    def complete(self, request: Request, usable: Callable[[Reply], bool] | None = None) -> Reply:
        """Return the reply. Raises `OutsideError` for an outage and `LimitError` for a prompt that is too long.

        A reply that is not `usable` is drawn again, a few times at most; after that it is an `OutsideError`.
        """


@dataclass(frozen=True)
class Context:
    """The project around a target, a grader or a lever."""

    root: Path
    settings: Settings


class Target(Protocol):
    """Runs a case on a system: the built-in agent, or the user's application."""

    def run(self, system: System, case: Case, model: Model) -> Trajectory:
        """Run one case. This is called from many threads at once."""

    def check(self, system: System) -> None:
        """Raise, before anything is spent, if no case could run on this system."""

    def fingerprint(self, system: System) -> str:
        """Hash what decides a try although it is not in the system, such as untracked code."""


class Grader(Protocol):
    """Scores one try."""

    def grade(self, case: Case, trajectory: Trajectory, context: Context, model: Model) -> Score:
        """Score a try, or raise `OutsideError` where it cannot tell. `model` reaches the `judge`."""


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
    """A changed system that a lever proposed, and what became of it."""

    number: int
    lever: str
    parent: str
    hash: str
    summary: str
    cases: list[str] = []
    state: Literal["proposed", "passed", "kept", "rejected", "dropped"] = "proposed"
    why: str = ""
    gated: bool = False
    gained: list[str] = []
    lost: list[str] = []
    merit: float = 0.0
    """The mean change in score on the gate's cases."""
    tokens: float = 0.0
    """A try's mean tokens on the gate's cases."""
    version: str | None = None
    mended: list[str] = []
    broke: list[str] = []
    """`mended` and `broke` are train cases, from the race before the gate."""
    train_gain: float = 0.0
    """The change in the mean score of train cases, as the race estimated it."""
    parts: list[int] = []
    """The candidates that were merged into this one."""
    builds_on: int | None = None
    """The earlier candidate that this one takes further."""
    role: Role = "main"
    audit: str = ""
    """What the retention suite made of it, once it has passed the gate."""
    model: str = ""
    """In a search by cost or latency, the other model that it was made for."""
    approval: Approval | None = None
    """What a person decided about exactly this `hash`, in a run with `--approve`."""

    @property
    def label(self) -> str:
        return f"c{self.number}"


@dataclass(frozen=True)
class Miss:
    """A train case that the system misses, with its last try."""

    case: Case
    last: Try
    round: int = 1
    steps: int = 0
    """How many steps of this lever it has been the subject of, in that round."""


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
    """All that a lever is given. No held-out case is in it, and `run` refuses one."""

    system: System
    cases: Sequence[Case]
    """The train cases, in the sampler's order."""
    parked: Sequence[Miss]
    completed: Sequence[Case]
    pending: int
    """How many train cases have yet to run; a lever may wait for them."""
    step: int
    """How many steps this lever has taken in this run."""
    seed: int
    """The same when a step is resumed, and new for each step and round."""
    earlier: Sequence[Candidate]
    run: RunCases
    model: Model
    """Reaches the `analyst`. Like `run`, it is metered against the budget and stored."""
    scratch: Path
    """This lever's folder, which outlasts a kill and a run."""
    emit: Listener
    """Raises `StoppedError` once the user has asked to stop, so long work should report its progress."""
    fault: Callable[[System], str] = lambda system: ""
    """Why a system could not be a candidate, if it could not. This costs no call."""
    upcoming: Sequence[Case] = ()
    """The cases that `pending` counts."""
    unchecked: int = 0
    """How many of the completed cases last ran on another system."""
    idle: int = 0
    """How many of this lever's steps in a row have named `subjects`, and brought nothing through the gate."""
    noisy: bool = False
    """Whether the gate has found that one request can get different replies."""
    affords: Callable[[System, int], bool] = lambda system, tries: True
    """Whether the limits allow so many tries of a system, and then its gate and the proof."""
    user_edits: Callable[[], Sequence[UserEdit]] = list
    """Lists the user's own changes, oldest first."""
    training: TrainingContext | None = None
    teacher: System | None = None
    """In a search by cost or latency, the system whose score is to be held. `run` takes it too."""


@dataclass(frozen=True)
class Draft:
    """A changed system that a lever puts forward. The loop numbers it as a candidate."""

    system: System
    summary: str
    cases: Sequence[str] = ()
    """The ids of the cases that it was made from."""
    fault: str = ""
    """The check that it failed. It is then recorded as rejected, and costs no dev call."""
    mended: Sequence[str] = ()
    broke: Sequence[str] = ()
    train_gain: float = 0.0
    builds_on: int | None = None
    role: Role = "main"


@dataclass(frozen=True)
class Proposal:
    """A lever's answer. An empty one waits for more parked cases."""

    drafts: Sequence[Draft] = ()
    difficult: Mapping[str, str] = field(default_factory=dict)
    """Cases that no lever can mend, each with the reason."""
    done: str = ""
    """Why the lever has nothing more to propose in this run."""
    waiting: Mapping[str, str] = field(default_factory=dict)
    """Cases that this lever cannot act on for now, each with the reason."""
    failed: Mapping[str, str] = field(default_factory=dict)
    """Cases that an outside error kept it from working on. Unless they are mended, they end `failed`."""
    subjects: Sequence[str] = ()
    """Cases that the step worked on, although no draft names them."""
    frozen: Frozen | None = None
    """What its drafts rest on. If that moves before they are kept, they are dropped and the step is taken again."""
    again: bool = False
    """The context went out of date while the lever worked, and it wants a new one."""
    waits_for_recheck: bool = False
    """It wants to be asked again, before any later lever, once more of the unchecked cases have run."""


@dataclass(frozen=True)
class Workload:
    """What a lever is likely to take in a run, for `start --dry-run`."""

    candidates: int = 3
    """Each goes through the gate. Three in a row that are rejected end a lever's turn."""
    tries: int = 0
    """Of train cases, through `context.run`."""
    analyst_calls: int = 0
    analyst_cases: int = 1
    """How many cases each of those calls shows."""
    added_tokens: float = 0
    """How much longer it makes each request."""
    teacher: str = ""
    """The model or the version that makes those tries, if the system in place does not."""


@dataclass(frozen=True)
class Cleanup:
    """What `gc` may free in a lever's scratch folder. By default, nothing."""

    delete: str = ""
    """A pattern for the names in its scratch folder that may go once no work is unfinished."""
    unfinished: str = ""
    """In words, work that its next step would go on with, such as "a training"."""


class Lever:
    """A way to change a system. Only `propose` has to be written; the loop gates and keeps what it proposes."""

    name: ClassVar[str]
    """Set when it is loaded: its key in `LEVERS`, or the name of a user's class."""
    models: Sequence[str] = ()
    """The models of `tuner.yaml` that it calls, such as "analyst". They are checked before anything is spent."""
    trains: ClassVar[bool] = False
    """Whether it trains the model as `weights:` says. Continuous runs prefer it, and experiments raise its epochs."""
    edits_prompt: ClassVar[bool] = False
    """Whether it rewrites the agent's prompt, which an experiment's frame may replace."""
    ends_itself: ClassVar[bool] = False
    """Whether it alone says when it is done. Otherwise its turn ends after three rejections in a row."""
    joins_first_step: ClassVar[bool] = False
    """Whether it is also asked in the first step of the lever before it, so that both are tried on one parent."""
    reads_earlier: ClassVar[bool] = True
    """Whether it may read the files of its candidates from earlier runs, which `gc` then leaves while a run is open."""

    def __init__(self, project: Context) -> None:
        self.project = project

    def propose(self, context: LeverContext) -> Proposal:
        """Take a step. The same context must get the same answer, since a step that was killed is asked for again."""
        raise NotImplementedError

    def obstacle(self, system: System, cases: Sequence[Case]) -> str | None:
        """Say why it cannot run on this system with these train cases, or return None if it can."""
        missing = [role for role in self.models if getattr(self.project.settings, role, None) is None]
        return f"tuner.yaml names no `{missing[0]}` model" if missing else None

    def writes(self, system: System) -> list[str]:
        """List the files that it may change, so that a link or a key in one is refused before any call."""
        return []

    def estimate(self, system: System, cases: Sequence[Case], missed: int) -> Workload:
        """Guess what a run will take, if `missed` of these train cases miss."""
        return Workload()

    @staticmethod
    def cleanup(scratch: Path, earlier: Sequence[Candidate]) -> Cleanup:
        """Tell `gc` what it may free. This deletes nothing itself."""
        return Cleanup()


@runtime_checkable
class Pruning(Protocol):
    """A lever that can take back what it added. It is asked once a run, when no lever has more to propose."""

    def prune(self, context: LeverContext) -> Proposal: ...
