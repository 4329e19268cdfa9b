import pytest

from benchmarks.analyst.clauses import Reader

LOST, LATE = "I lost my card", "The card has not come"
LAYOUTS = [
    "- lost_card: {a}\n- late_card: {b}",
    "1. **lost_card** — {a}\n2. `late_card` - {b}\n\nReply with the label alone",
    "## lost_card\n\n{a}\n\n## Late card\nExamples:\n- {b}\n\n## Format\nReply with the label alone",
    "**lost_card**\n- {a}\n\nlate_card:\n\n{b}\n\nReply with the label alone",
    "- lost_card\n  - {a}\n- late_card\n  - {b}\n- Reply with the label alone",
    "| message | intent |\n| --- | --- |\n| {a} | lost_card |\n| {b} | `late_card` |",
    "{a} -> lost_card\n{b} => late_card",
    '"{a}" → lost_card, "{b}" → late_card',
    '- "{a}"\n  -> lost_card\n- "{b}": late_card',
    "<examples>\nInput: {a}\nReply: lost_card\n\nInput: {b}\nReply: late_card\n</examples>",
    "<input>{a}</input><output>lost_card</output>\n<input>{b}</input>\n<output>late_card</output>",
    'lost_card: "{a}". But "{b}" is late_card, not lost_card.',
    'Use lost_card for "{a}", and late_card for "{b}".',
    '{{"lost_card": "{a}",\n"late_card": "{b}"}}',
]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_clause_has_its_label_in_any_layout(layout):
    prompt = "Reply with one of: lost_card, late_card.\n\n" + layout.format(a=LOST, b=LATE)
    clauses = Reader({"intent": ["lost_card", "late_card"]}, "intent").read(prompt)
    wanted = {(LOST, "lost_card"), (LATE, "late_card")}
    assert {(text, label) for text, label in clauses if text in (LOST, LATE) or "Reply" in text} == wanted


def test_fields_keep_apart_and_an_ordinary_word_is_no_label():
    fields = {"urgency": ["low", "high"], "sentiment": ["neutral", "positive"]}
    prompt = 'Urgency\n- low: praises our high standards\nSentiment\n- positive: thanks us\n\n"A leak" -> high, neutral'
    urgency, sentiment = ({*Reader(fields, field).read(prompt)} for field in fields)
    assert urgency == {("low", "low"), ("high", "high"), ("praises our high standards", "low"), ("A leak", "high")}
    assert sentiment == {("positive",) * 2, ("neutral",) * 2, ("thanks us", "positive"), ("A leak", "neutral")}
