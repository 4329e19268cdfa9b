"""The reply equals the answer, apart from surrounding space and, by default, letter case."""

import unicodedata

from pydantic import JsonValue

from tuner.core.case import Case, as_text
from tuner.core.protocols import Context, Model
from tuner.core.tries import Score, Trajectory
from tuner.graders.base import BaseGrader, quote, verdict


class Exact(BaseGrader):
    value: JsonValue = None
    case_sensitive: bool = False

    def applies(self, case: Case) -> bool:
        return self.value is not None or case.expected is not None

    def grade(self, case: Case, trajectory: Trajectory, context: Context, model: Model) -> Score:
        wanted = as_text(case.expected if self.value is None else self.value)
        same = comparable(trajectory.text, self.case_sensitive) == comparable(wanted, self.case_sensitive)
        return verdict(
            same, f"The reply is {quote(wanted)}.", f"Expected {quote(wanted)}, got {quote(trajectory.text)}."
        )


def comparable(text: str, case_sensitive: bool) -> str:
    text = unicodedata.normalize("NFC", text).replace("\r\n", "\n").strip()
    return text if case_sensitive else text.casefold()


GRADER = Exact
