"""A simulated task, agent and analyst. No language model is involved, and only the standard library is needed.

Messages go to queues by hidden rules. The agent follows the rules in its prompt, and slips one time in ten. The
analyst sees a prompt and a miss, and guesses the rule: it is wrong one time in four, often in the same way twice.
"""

import random
import re
from dataclasses import dataclass

NOUNS = """badge cable chair clock drill frame glove knife mixer phone plant radio scale shelf stove table torch
towel valve watch brush mouse purse spoon""".split()  # noqa: SIM905
QUEUES = ["amber", "coral", "ivory", "lilac", "olive", "slate"]
DEFAULT = "plain"
RULES, SLIP, UNRULED = 8, 0.1, 0.25
WRONG_WORD, WRONG_QUEUE = 0.15, 0.1
PROMPT = f"Route the message to a queue, and reply with its name alone. Where no rule applies, reply {DEFAULT}.\n"

_RULE = re.compile(r'If it mentions "(\w+)", reply (\w+)\.')


def rule(word: str, queue: str) -> str:
    return f'If it mentions "{word}", reply {queue}.'


def make_cases(seed: int, number: int, hopeless: float = 0) -> list[dict[str, str]]:
    """The first cases of a seed are the same whatever their number. Some rules are needed far more than others.

    A `hopeless` share of the cases has a wrong answer, which no rule gives.
    """
    draw = random.Random(f"task {seed}")
    nouns = draw.sample(NOUNS, len(NOUNS))
    ruled, others = {noun: draw.choice(QUEUES) for noun in nouns[:RULES]}, nouns[RULES:]
    cases = []
    for n in range(number):
        topic = draw.choices(list(ruled), [1 / (rank + 2) for rank in range(RULES)])[0]
        subject = draw.choice(others) if draw.random() < UNRULED else topic
        # Half of the time a topic comes with the same companion, which makes a wrong guess look right.
        aside = others[nouns.index(topic)] if subject == topic and draw.random() < 0.5 else draw.choice(others)
        text = f"Ticket {10_001 + n * 7}: a question about my {subject}, which came with the {aside}."
        cases.append({"id": f"case-{n:03}", "input": text, "expected": ruled.get(subject, DEFAULT)})
    spoil = random.Random(f"hopeless {seed}")
    for case in cases:
        if spoil.random() < hopeless:
            case["expected"] = spoil.choice([queue for queue in QUEUES if queue != case["expected"]])
    return cases


def make_classes(seed: int, classes: int, each: int) -> list[dict[str, str]]:
    """Many classes of equal size, each with one rule. Every run of `classes` cases holds one of each."""
    draw = random.Random(f"classes {seed}")
    names = [first + second for first in NOUNS for second in NOUNS if first != second]
    subjects = draw.sample(names, classes)
    cases = []
    for n in range(classes * each):
        subject, queue = subjects[n % classes], f"desk{n % classes}x"
        text = f"{10_001 + n * 7}: my {subject}, the {draw.choice(NOUNS)}."  # A longer text would make near-duplicates.
        cases.append({"id": f"case-{n:03}", "input": text, "expected": queue, "class": queue})
    return cases


def fired(prompt: str, message: str) -> tuple[str, str] | None:
    words = re.findall(r"\w+", message)
    return next(((word, queue) for word, queue in _RULE.findall(prompt) if word in words), None)


def intended(prompt: str, message: str) -> str:
    return (fired(prompt, message) or ("", DEFAULT))[1]


def answer(prompt: str, message: str, draw: random.Random) -> str:
    meant = intended(prompt, message)
    return draw.choice([queue for queue in [*QUEUES, DEFAULT] if queue != meant]) if draw.random() < SLIP else meant


def score(prompt: str, cases: list[dict[str, str]]) -> float:
    """The agent's expected accuracy, worked out exactly, so that measuring adds no noise and costs no call."""
    right = sum(intended(prompt, case["input"]) == case["expected"] for case in cases) / len(cases)
    return right * (1 - SLIP) + (1 - right) * SLIP / len(QUEUES)


@dataclass(frozen=True)
class Guess:
    drop: str
    add: str


def guess(prompt: str, message: str, expected: str, draw: random.Random) -> Guess | None:
    """The rule to drop and the rule to add, from what is shown alone. None if the prompt is right as it is."""
    if intended(prompt, message) == expected:
        return None
    drop = rule(*wrong) if (wrong := fired(prompt, message)) else ""
    if expected == DEFAULT or intended(prompt.replace(drop, ""), message) == expected:
        return Guess(drop, "")
    (subject, aside), luck = re.findall(r"(?:my|the) (\w+)", message), draw.random()
    if luck < WRONG_WORD:
        return Guess(drop, rule(aside, expected))
    queue = (
        QUEUES[QUEUES.index(expected) - 1 if expected in QUEUES else 0] if luck < WRONG_WORD + WRONG_QUEUE else expected
    )
    return Guess(drop, rule(subject, queue))


def edited(prompt: str, change: Guess) -> str:
    """A careful rewrite: it keeps every line that it has no reason to drop, and adds no padding."""
    lines = [line for line in prompt.split("\n") if line != change.drop]
    return "\n".join(dict.fromkeys(filter(None, [*lines, change.add])))
