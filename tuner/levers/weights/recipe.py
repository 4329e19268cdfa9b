"""Chooses from the train cases what the user's settings leave open."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from tuner.agent.labels import MOST_LABELS
from tuner.core.case import Case
from tuner.core.config.weights import WeightsSettings
from tuner.core.system import System
from tuner.core.thinking import names_a_tag
from tuner.dataset.suspects import told_by_words
from tuner.levers.weights.sources import has_answer

LABEL_PACE = 0.6
"""Of the usual learning rate, over the many epochs that a few examples of each label get."""
_LONGEST_LABEL = 100
_UNSEEN = 0.02
"""The most that the chance of a new answer may be. The share of answers that occur once estimates it (Good-Turing)."""
_LEAST_CASES = 20
_SIGHTINGS = 80
"""How often a training should see each label."""
_MOST_EPOCHS = 10
_REWORDING = {"word_dropout": 0.2, "splice": 0.5}


def closed_set(system: System, cases: Sequence[Case], settings: WeightsSettings) -> list[str]:
    """Return the answers, if they are a closed set that an agent with neither labels nor adapter should be held to."""
    agent = system.config.agents[system.config.entry]
    wanted = settings.find_labels and settings.method == "sft" and settings.sources[0] == "answers"
    if not wanted or settings.background or agent.labels is not None or agent.adapter or agent.memory:
        return []
    if len(cases) < _LEAST_CASES or not all(has_answer(system, case) for case in cases):
        return []
    answers = Counter((case.answer or "").strip() for case in cases)
    if any(len(each) > _LONGEST_LABEL or len(each.splitlines()) != 1 or names_a_tag(each) for each in answers):
        return []
    sizes = Counter(answer.casefold() for answer in answers.elements())
    if not 2 <= len(sizes) <= MOST_LABELS or sum(size == 1 for size in sizes.values()) > _UNSEEN * len(cases):
        return []
    spelling = {answer.casefold(): answer for answer, _ in reversed(answers.most_common())}
    return sorted(spelling.values())


def for_labels(system: System, cases: Sequence[Case], settings: WeightsSettings) -> dict[str, Any]:
    """Return the settings that suit an adapter which learns labels from these cases, without any that the user gave.

    With few examples of each label it trains for longer. It also rewords the questions if their words tell the label,
    as with topics. Where order or logic does, a reworded question would no longer have its answer.
    """
    answered = [case for case in cases if has_answer(system, case)]
    if settings.method != "sft" or "answers" not in settings.sources or len(answered) < _LEAST_CASES:
        return {}
    labels = len({(case.answer or "").strip().casefold() for case in answered})
    epochs = min(round(_SIGHTINGS * labels / len(answered)), _MOST_EPOCHS)
    if labels < 2 or epochs <= WeightsSettings().epochs:
        return {}
    chosen: dict[str, Any] = {"epochs": epochs, "beta2": 0.98}
    one_line = sum("\n" not in case.text.strip() for case in answered) >= 0.9 * len(answered)
    # Among few labels, chance and stray cues alone get words a long way.
    if one_line and told_by_words(answered) >= max(0.2, 0.6 / math.sqrt(labels - 1)):
        chosen |= _REWORDING
    return {name: value for name, value in chosen.items() if name not in settings.model_fields_set}
