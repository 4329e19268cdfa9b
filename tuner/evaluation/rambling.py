"""Noticing a model that spends most of a run's time on words that no answer needs, as untuned ones do."""

from tuner.core.case import Case
from tuner.core.tries import Try
from tuner.graders.grading import Grading

WARNING = "Replies run on until they are cut off, and the answers are short. A lower `max_tokens` would save time."

_ENOUGH = 8
_TIMES_THE_ANSWER = 20


class Rambling:
    def __init__(self) -> None:
        self._seen = 0

    def shows(self, case: Case, result: Try, grading: Grading) -> bool:
        """True once: when this try makes it a habit."""
        reply = result.trajectory
        overlong = reply.finish == "length" and len(reply.text) > _TIMES_THE_ANSWER * len(case.answer or "")
        if not (overlong and grading.is_exact(case)):  # Other graders may want the working that leads to the answer.
            return False
        self._seen += 1
        return self._seen == _ENOUGH
