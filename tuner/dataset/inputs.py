"""Chooses the columns that the model must see, and joins them into a case's input."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from string import ascii_uppercase
from typing import Any

from tuner.core.case import as_text, fold
from tuner.core.errors import InputError
from tuner.core.text import some, strings_in
from tuner.dataset import chat
from tuner.dataset.chat import Turns
from tuner.dataset.columns import ColumnPlan, are_labels
from tuner.dataset.feedback import kind_of
from tuner.dataset.names import among, bare, is_a_part
from tuner.dataset.readers import Table
from tuner.dataset.readers.cells import unpacked

TURNS = "turns user_turns messages conversation conversations dialog dialogue prompt prompts question questions"
"""Under these names, a list of texts is a conversation. Under any other, it may be what the task is about."""
_SYSTEM = "system system_prompt system_message system_instruction"
_BEFORE = (
    f"{_SYSTEM} history chat_history conversation_history instruction instructions context contexts retrieved_context "
    "retrieved_contexts retrieval_context passage passages paragraph document documents article story transcript facts "
    "premise hypothesis sentence1 sentence2"
)
_HEADINGS = "subject title headline"
_TEXTS = "text message content review ticket email tweet sentence code table schema"
_AFTER = "question query options choices " + " ".join(f"{s}{n}" for s in ("option_", "choice_") for n in "abcde12345")
_ORDER = f"{_BEFORE} reference_contexts {_HEADINGS} body {_TEXTS} * {_AFTER} a b c d e".split()
"""As the model gets them. `*` is the input's own column."""
_NEVER = re.compile(
    r"(?:^|[_.])(?:output|response|reply|completion|answer|predict|generat|actual|expected|truth|label|solution|rejected|"
    r"explanation|rationale|reasoning|justification|feedback|rating|score|correct|tool|trajectory|token|latency|"
    r"metadata|kwargs|timestamp|created|updated|unnamed|reference_contexts|(?:id|uuid|index)$)"
    r"|^(?:reason|error|trace|source_file)$"
)
"""What a system or a reviewer made of a case, and bookkeeping."""
_REMARKS = re.compile(r"(?:^|[_.])(?:note|comments|remark|name|address|date|time|author|agent|licen|categor|topic)")
"""Columns where a few words are no sign of facts."""
_BOOKKEEPING = re.compile(
    r"(?:^|[_.])(?:e?mail|phone|ip|url|link|at|by|notes?|comments|remarks?|author|annotator|reviewer|licen[sc]e)$"
    r"|^(?:(?:customer|user|client|sender|agent|first|last|full|file|model|test|case|split|data|received|sent|opened|"
    r"closed|e?mail|ip|phone|ticket|row|question|task|sub)_?)?(?:name|address|number|no|date|time|customer|user|sender|"
    r"from|to|cc|agent|assignee|source|origin|dataset|channel|status|priority|version|model|provider|cost|duration|"
    r"type|level|domain|subject|title|category|topic|meta|key)$"
)
"""Where a case came from, and who wrote it. Such a column is asked about only if its values show that it matters."""
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{1,2}|\S+")

Rows = Sequence[dict[str, Any]]


def usual_columns(plan: ColumnPlan, rows: Rows, settled: Collection[str]) -> list[str]:
    """Return the input's column among those known by name to go with it, also if a later row first has them."""
    own = plan.columns.get("input", "")
    there = {_usual_name(name): name for name in plan.variables if any(row.get(name) for row in rows)}
    wanted = set(bare(f"* {_BEFORE} body {_AFTER}").split())
    wanted |= {name for name in bare(_TEXTS).split() if name in there and _words(rows, there[name]) >= 2}
    if among(own, f"body description {_TEXTS}") or "body" in there:
        wanted |= set(_HEADINGS.split())
    if {"a", "b"} <= there.keys():
        wanted |= set("abcde")
    if not any("context" in name for name in there.keys() - {"referencecontexts"}):
        wanted.add("referencecontexts")
    names = [there.get(bare(name), name) for name in _ORDER if bare(name) in wanted]
    taken = {*settled, *plan.columns.values()}
    return [own if name == "*" else name for name in names if name not in taken and not _repeats(rows, name, own)]


def require_settled(plan: ColumnPlan, rows: Rows, settled: Collection[str], *, application: bool) -> None:
    """Raise if the task may need a column that the model would not get. An `application` gets every variable."""
    own, usual = plan.columns.get("input", ""), usual_columns(plan, rows, settled)
    left = [name for name in plan.variables if name not in settled and name not in plan.joined]
    filled = [name for name in left if any(row.get(name) not in (None, "", []) for row in rows)]
    if doubtful := [name for name in filled if name in usual or _may_be_needed(name, plan, rows, application)]:
        sent = [name for name in dict.fromkeys([own, *plan.joined, *doubtful]) if name in (own, *plan.variables)]
        column = doubtful[0] if len(doubtful) == 1 else "COLUMN"
        answer = "" if "expected" in plan.columns else f"If that is the right answer, add --expected {column}. "
        raise InputError(
            f"the task may need {some([repr(name) for name in doubtful])}, which the model would not see.",
            f"{answer}To send it to the model, add {' '.join(f'--input {name}' for name in sent if name)}. "
            "To keep it back, or to place it in the prompt yourself, "
            f"add {' '.join(f'--var {name}' for name in doubtful)}.",
        )


def _may_be_needed(name: str, plan: ColumnPlan, rows: Rows, application: bool) -> bool:
    own, answer = plan.columns.get("input", ""), plan.columns.get("expected", "")
    if among(name, "answer response reply output completion"):  # The reply may be the thing that is to be labelled.
        return are_labels([row[answer] for row in rows if row.get(answer) is not None]) and _words(rows, name) >= 4
    if _NEVER.search(name) or name.startswith("column_") or _repeats(rows, name, own):
        return False
    if _words(rows, name) >= (12 if _REMARKS.search(name) else 4):
        return True
    if "mail" in name or kind_of(name):
        return False
    if not (application or _BOOKKEEPING.search(name) or is_a_part(name)):
        return True
    answers, values = defaultdict(set), defaultdict(set)
    inputs = [as_text([row.get(column) for column in (own, *plan.joined)]) for row in rows]
    for said, row in zip(inputs, rows, strict=True):
        values[said].add(value := as_text(row.get(name)))
        answers[said].add(as_text(row.get(answer)) if answer else value)
    decides = sum(len(answers[said]) > 1 and len(values[said]) > 1 for said in inputs)
    tells = sum(_holds(row.get(name), row.get(answer)) and not _holds(row.get(own), row.get(answer)) for row in rows)
    mentioned = sum(_holds(row.get(own), name.replace("_", " ")) for row in rows)
    return 2 * max(decides, tells, mentioned) > len(rows)


def _usual_name(name: str) -> str:
    """Reduce a column's name to its usual form, without the `input_` that LangSmith puts before it."""
    return bare(name.rpartition(".")[2].removeprefix("input_"))


def _repeats(rows: Rows, name: str, own: str) -> bool:
    """Return whether a column is the input over again, as in a filled-in template, which may end with the answer."""
    if not among(name, "text prompt formatted_prompt full_prompt"):
        return False
    pairs = [(as_text(row[name]), as_text(row.get(own)).strip().partition("\n")[0]) for row in rows if row.get(name)]
    return 2 * sum(len(line) > 8 and line in text for text, line in pairs) > len(pairs)


def _holds(text: Any, part: Any) -> bool:
    whole, piece = (" ".join(re.findall(r"\w+", fold(as_text(value)))) for value in (text, part))
    return part is not None and len(piece) > 1 and piece != whole and f" {piece} " in f" {whole} "


def _words(rows: Rows, name: str) -> float:
    """Count the words of the column's longest text in a row, on average."""
    cells = [unpacked(row[name]) for row in rows[:200] if row.get(name)] or [row.get(name) for row in rows]
    filled = ([text for text in strings_in(cell) if text] for cell in cells)
    counts = [max(len(_WORD.findall(text[:400])) for text in texts) for texts in filled if texts]
    return sum(counts) / len(counts) if counts else 0


def are_texts(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, str) for item in value)


def joined(said: str | Turns, columns: Sequence[tuple[str, Any]], own: str, table: Table) -> str | Turns:
    """Join other columns to the input, each under its name. `columns` are in order, and `own` is the input's."""
    turns: Turns = [dict(turn) for turn in said] if isinstance(said, list) else [{"role": "user", "content": said}]
    last = next((turn for turn in reversed(turns) if turn["role"] == "user"), turns[-1])
    last.setdefault("content", "")
    earlier: Turns = []
    shown: list[tuple[str, Any]] = []
    for name, cell in columns:
        value = last["content"] if name == own else unpacked(cell)
        if name != own and (
            value in (None, "", []) or value == said or value in [one for _, one in shown if len(as_text(one)) > 40]
        ):
            continue
        if name != own and among(name, _SYSTEM) and isinstance(value, str):
            earlier.insert(0, {"role": "system", "content": value})
        elif name != own and (history := chat.as_chat(value)):
            earlier += chat.messages(history, table)
        else:
            shown.append((name, value))
    if len(shown) > 1 and isinstance(last["content"], list):
        last["content"] = [{"type": "text", "text": labelled([c for c in shown if c[0] != own])}, *last["content"]]
    elif len(shown) > 1:
        last["content"] = labelled(shown)
    return chat.simplest(sorted([*earlier, *turns], key=lambda turn: turn["role"] != "system") if earlier else turns)


def labelled(columns: Sequence[tuple[str, Any]]) -> str:
    """Write values as paragraphs, each after its name."""
    paragraphs = []
    for name, value in columns:
        if are_texts(value) and among(name, "options choices") and len(value) <= len(ascii_uppercase):
            value = "\n".join(f"{letter}) {text}" for letter, text in zip(ascii_uppercase, value, strict=False))
        text = ("\n\n".join(value) if are_texts(value) else as_text(value)).strip()
        label = name.rpartition(".")[2].replace("_", " ").capitalize()
        paragraphs.append(label + (":\n" if "\n" in text else ": ") + text)
    return "\n\n".join(paragraphs)


def offer_choices(content: dict[str, Any], choices: list[Any]) -> None:
    """Letter the options of a multiple-choice case under its question, and make its answer a letter."""
    if len(choices) > len(ascii_uppercase) or not isinstance(content.get("input"), str):
        raise InputError("`choices` needs a question in plain text, and at most 26 options.")
    letters, texts = ascii_uppercase[: len(choices)], [as_text(choice) for choice in choices]
    listed = "\n".join(f"{letter}) {text}" for letter, text in zip(letters, texts, strict=True))
    content["input"] += f"\n\n{listed}\n\nAnswer with the letter alone."
    answer = content.get("expected")
    if type(answer) is str and re.fullmatch(r"\d\d?", answer) and answer not in texts:
        answer = int(answer)
    if type(answer) is int and 0 <= answer < len(letters):
        content["expected"] = letters[answer]
    elif answer is not None and as_text(answer) in texts and answer not in list(letters):
        content["expected"] = letters[texts.index(as_text(answer))]
