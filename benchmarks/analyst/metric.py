"""The score and the feedback that every tool gets. It is copied into tuner's project as its grader."""

import json


def field_feedback(expected: dict, reply: dict) -> dict[str, str]:
    """Give a sentence for each field of a facility reply."""
    said = {
        name: f"{name}: correct." if reply[name] == right else f"{name}: expected {right}, got {reply[name]}."
        for name, right in expected.items()
        if name != "categories"
    }
    wanted, given = set(expected["categories"]), set(reply["categories"])
    faults = {"missing": wanted - given, "wrongly included": given - wanted}
    listed = "; ".join(f"{kind} {', '.join(sorted(names))}" for kind, names in faults.items() if names)
    return said | {"categories": f"categories: {listed or 'correct'}."}


def grade(expected: str | dict, reply: str) -> tuple[float, str]:
    """Score a label by equality, and a facility reply as upstream does: the mean of its three fields."""
    if isinstance(expected, str):
        return (1.0, "Correct.") if reply == expected else (0.0, f"Expected {expected}, got {reply}.")
    fields = json.loads(reply)
    categories = 1 - len(set(expected["categories"]) ^ set(fields["categories"])) / 10
    score = (sum(fields[name] == expected[name] for name in ("urgency", "sentiment")) + categories) / 3
    return score, " ".join(field_feedback(expected, fields).values())


class Grader:
    def grade(self, case, trajectory, context, model):
        return grade(case.expected, trajectory.text)
