"""The reply holds some text. With a list, the score is the share found, or 1 for `any` of them."""

from pydantic import JsonValue

from tuner.core.case import Case, as_text
from tuner.core.protocols import Context, Model
from tuner.core.tries import Score, Trajectory
from tuner.graders.base import BaseGrader, quote
from tuner.graders.exact import comparable


class Contains(BaseGrader):
    value: JsonValue = None
    any: bool = False
    case_sensitive: bool = False

    def applies(self, case: Case) -> bool:
        return bool(self._wanted(case))

    def grade(self, case: Case, trajectory: Trajectory, context: Context, model: Model) -> Score:
        reply, wanted = comparable(trajectory.text, self.case_sensitive), self._wanted(case)
        found = [text for text in wanted if comparable(text, self.case_sensitive) in reply]
        if len(found) == len(wanted) or (found and self.any):
            return Score(value=1, feedback=f"The reply contains {', '.join(map(quote, found))}.")
        missing = ", ".join(quote(text) for text in wanted if text not in found)
        return Score(value=len(found) / len(wanted), feedback=f"The reply lacks {missing}.")

    def _wanted(self, case: Case) -> list[str]:
        value = case.expected if self.value is None else self.value
        texts = [as_text(item) for item in (value if isinstance(value, list) else [value]) if item is not None]
        return [text for text in texts if text.strip()]


GRADER = Contains
