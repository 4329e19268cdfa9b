"""What an encoder learns from: the train cases' own answers, and a teacher's where a case has none."""

import json
from dataclasses import dataclass
from itertools import chain

from tuner.agent.encoders import encoder_opening, encoder_text
from tuner.agent.labels import labels_of
from tuner.core.answers import AnswerSet, closed_answers
from tuner.core.case import Case, as_text
from tuner.core.config.weights import WeightsSettings
from tuner.core.errors import InputError
from tuner.core.events import Event
from tuner.core.protocols import Context, LeverContext, TrainingContext
from tuner.core.system import System
from tuner.core.text import count, some
from tuner.core.thinking import split_thinking
from tuner.evaluation.pairs import require_resolved
from tuner.graders.json import parse_json
from tuner.levers.weights.exporting import names_label
from tuner.levers.weights.sources import has_answer, teacher_of
from tuner.models.providers import traits
from tuner.models.training.records import LabelledText


@dataclass(frozen=True)
class Labelled:
    """The closed set of answers, and each case's text with its answer, by the case's id."""

    answers: AnswerSet
    rows: dict[str, LabelledText]

    def teacher_file(self, teacher: str | None) -> bytes | None:
        """List the labels that the teacher gave. They are kept with the version, and never become a case's answer."""
        marked = (
            {"case": id, "label": self.answers.spell(row.picks), "teacher": teacher}
            for id, row in self.rows.items()
            if row.by_teacher
        )
        return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in marked).encode() or None


def label_cases(context: LeverContext, training: TrainingContext, project: Context) -> Labelled:
    """Find an answer for every train case that has one or can be given one."""
    system, settings = context.system, project.settings.weights
    agent = system.config.agents[system.config.entry]
    known = [case for case in context.cases if has_answer(system, case)]
    answers = closed_answers(list(map(_answer, known)), labels_of(system, agent)) if known or agent.labels else None
    given = {case.id: _answer(case) for case in known if "answers" in settings.sources}
    others = [case for case in context.cases if case.id not in given]
    taught: dict[str, str] = {}
    if teacher := teacher_name(settings):
        asked = teacher_of(system, teacher, training)
        if answers and teacher in system.config.models:
            asked = _told_the_answers(asked, answers, project)
        unlabelled = training.unlabelled()
        graded, ungraded = context.run(asked, others), training.ask(asked, unlabelled)
        require_resolved([*graded, *ungraded], len(graded) + len(ungraded), "What the teacher would say")
        usable = [*(result for result in graded if result.passed), *(r for r in ungraded if not r.failed)]
        taught = {result.case: result.trajectory.text for result in usable}
        others += unlabelled
    if not (given or taught):
        raise InputError("No train case has an answer for the encoder to learn.", "Give `expected`, or a teacher.")
    answers = answers or closed_answers(list(taught.values()))
    picks = {id: answers.picks(said) for id, said in given.items()}
    picks |= {id: answers.picks(_as_answer(said, answers)) for id, said in taught.items()}
    if stray := [id for id in taught if picks[id] is None]:
        said = f"The teacher's reply to {count(len(stray), 'case')} is none of the answers, and is left out"
        context.emit(Event("warning", f"{said}: {some(stray, 3)}."))
    rows = {
        case.id: LabelledText(
            text=encoder_text([*chain(*encoder_opening(system, agent, case))]),
            picks=picked,
            by_teacher=case.id in taught,
        )
        for case in sorted([*known, *others], key=lambda case: case.id)
        if (picked := picks.get(case.id)) is not None
    }
    return Labelled(answers, rows)


def teacher_name(settings: WeightsSettings) -> str | None:
    return settings.teacher if "teacher" in settings.sources else None


def _answer(case: Case) -> str:
    return split_thinking(case.answer or "").answer.strip() or case.answer or ""


def _told_the_answers(teacher: System, answers: AnswerSet, project: Context) -> System:
    """Tell a model which answers there are. An encoder's agent has had no reason to list them in its prompt."""
    name = teacher.config.entry
    agent = teacher.config.agents[name]
    own = teacher.text(agent.prompt).strip() if agent.prompt else ""
    path = f"agents/{name}.teacher.md"
    teacher = teacher.changed({path: f"{own}\n\n{_instruction(answers)}\n"}).with_key(("agents", name, "prompt"), path)
    if answers.labels and traits(teacher.config.routes[agent.model].provider, project.root).trainable:
        return teacher.with_key(("agents", name, "labels"), answers.labels)
    return teacher


def _instruction(answers: AnswerSet) -> str:
    if answers.labels:
        return "\n".join(["Reply with one of these labels, and nothing else:", *answers.labels])
    fields = (
        f"- {'.'.join(choice.path) or 'the list'}: {'any' if choice.many else 'one'} of {as_text(choice.values)}"
        for choice in answers.choices
    )
    form = answers.spell([int(choice.many) for choice in answers.choices for _ in choice.sizes])
    return "\n".join([f"Reply with JSON in this form, and nothing else: {form}", "Its values are:", *fields])


def _as_answer(reply: str, answers: AnswerSet) -> str:
    """Take the answer out of a teacher's reply: the one label that it names, or the JSON in it."""
    if not answers.labels:
        return as_text(found) if isinstance(found := parse_json(reply), dict | list) else reply
    named = [label for label in answers.labels if names_label(reply, label.casefold())]
    return named[0] if len(named) == 1 else reply
