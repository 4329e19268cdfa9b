"""Names a miss by what can be seen without a model: the labels that it confuses, its shape, or the grader's words."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from difflib import SequenceMatcher

from tuner.core.case import Case, fold
from tuner.core.text import clip
from tuner.project.modes.failures import Failure

OTHER_CONFUSIONS = "Other confusions of labels"
_LONGEST_LABEL = 60
_SHORT_ANSWER = 100
_NEARLY = 0.8
_OPENING = 200
_UNMET = re.compile(r'Not met: "(.*?)" \((.*?)\)(?= Not met: "|$)', re.DOTALL)
_ON_THE_ANSWER = re.compile(r"Expected |The reply lacks ")
_VALUE = re.compile(r'"[^"]*"|`[^`]*`|(?<!\w)\'[^\']*\'(?!\w)|[-+]?\d[\d,.]*\d|\d')
_DECLINES = re.compile(
    r"\b(?:i(?: a|')m sorry|i apologi[sz]e|as an ai|i(?: do not| don't| cannot| can't| could not| couldn't|"
    r"(?: a|')m (?:not|un)(?: ?sure| ?able))|(?:not enough|insufficient) (?:information|context)|"
    r"(?:could|can) you (?:please )?(?:provide|clarify|specify)|(?:please|you) provide more)\b"
)


class Rules:
    """Suggests names for misses, given a project's cases."""

    def __init__(self, cases: Collection[Case]) -> None:
        answers = Counter(answer for case in cases if (answer := case.answer) and len(answer) <= _LONGEST_LABEL)
        # Answers are labels if they recur, and are not numbers that merely happen to.
        words = {answer: n for answer, n in answers.items() if len(answers) <= 12 or any(map(str.isalpha, answer))}
        are_labels = 2 * sum(n for n in words.values() if n > 2) > answers.total()
        self._labels = {fold(answer): answer for answer in words} if are_labels else {}
        self._lines = Counter(line.text for case in cases for line in case.rubric)

    def names(self, failure: Failure) -> list[str]:
        """List the names that fit a failure, the narrowest first."""
        if not failure.missed:
            return [] if failure.notes else ["Failed by a person, without a note"]
        if failure.finish in ("length", "limit"):
            return ["The reply is cut off by a limit"]
        if not failure.reply.strip():
            return ["The reply is empty"]
        if unmet := _UNMET.search(failure.feedback):
            return [f"Rubric line not met: {clip(unmet[1], 200)}"]
        if (answer := failure.case.answer) and _ON_THE_ANSWER.match(failure.feedback):
            if fold(answer) in self._labels:
                return list(self._confusions(self._labels[fold(answer)], fold(failure.reply)))
            return [_wrong_answer(failure, fold(failure.reply))]
        # Less its values, a program's feedback is the same for every miss of one kind.
        first = re.split(r"(?<=\.)\s", _VALUE.sub("…", failure.feedback.strip().partition("\n")[0]))[0]
        return [f"The grader says: {clip(first, 160)}" if first else "Missed, without feedback from the grader"]

    def wording(self, failure: Failure) -> str:
        """Return what was written about a failure in free words, unless its name says more than that."""
        if failure.notes:
            return " ".join(failure.notes)
        unmet = _UNMET.search(failure.feedback)
        if fold(failure.case.answer or "") in self._labels or (unmet and self._lines[unmet[1]] > 1):
            return ""
        return failure.cause or (unmet[2] if unmet else "")

    def _confusions(self, wanted: str, reply: str) -> Iterator[str]:
        if given := self._labels.get(reply):
            yield "Confuses “{}” and “{}”".format(*sorted([given, wanted]))
            yield f"Answers “{given}” in place of various labels"
            yield OTHER_CONFUSIONS
        elif [label for label in self._labels if _holds(reply, label)] == [fold(wanted)]:
            yield "The right label, but with other words around it"
        else:
            yield "The reply is not one of the labels"


def _wrong_answer(failure: Failure, reply: str) -> str:
    expected = failure.case.expected
    answers = [fold(str(each)) for each in (expected if isinstance(expected, list) else [failure.case.answer])]
    if failure.feedback.endswith("holds no number."):
        return "The reply holds no number"
    if failure.feedback.startswith("Expected") and any(_holds(reply, answer) for answer in answers):
        is_number = "final number" in failure.feedback
        return "Has the right number, but ends on another" if is_number else "Has the expected answer, and more text"
    if _DECLINES.search(reply[:_OPENING].replace("\u2019", "'")):
        return "Declines to answer, or asks for more"
    if "final number" in failure.feedback:
        return "Ends on a wrong number"
    short = [words for answer in answers if len(answer) <= _SHORT_ANSWER and (words := _words(answer))]
    said, asked = _words(reply), set(_words(fold(failure.case.text)))
    if any(_is_near(words, said) for words in short):
        return "Has the expected answer in another spelling or form"
    if any(len(word) > 3 and word not in asked and word in said for words in short for word in words):
        return "Has only some words of the expected answer"
    return "Gives a different answer"


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text)


def _holds(reply: str, answer: str) -> bool:
    return answer in reply and bool(re.search(rf"(?<!\w){re.escape(answer)}(?!\w)", reply))


def _is_near(answer: list[str], reply: list[str]) -> bool:
    """Say whether the reply has the answer, apart from punctuation or a few letters. Digits must be the same."""
    matcher = SequenceMatcher(b=(wanted := "".join(answer)), autojunk=False)
    for size in range(max(len(answer) - 1, 1), len(answer) + 2):
        for start in range(len(reply) - size + 1):
            if reply[start][0] != wanted[0] and reply[start + size - 1][-1] != wanted[-1]:
                continue  # Comparing every run of words would take most of a large report's time.
            matcher.set_seq1(found := "".join(reply[start : start + size]))
            is_close = matcher.real_quick_ratio() >= _NEARLY and matcher.quick_ratio() >= _NEARLY
            if is_close and matcher.ratio() >= _NEARLY and re.sub(r"\D", "", found) == re.sub(r"\D", "", wanted):
                return True
    return False
