from tuner.core.messages import Message
from tuner.core.transcript import transcript
from tuner.core.tries import Trajectory

PROMPT = "You answer questions about parcels, and look each one up first."
ASKED = [{"role": "system", "content": PROMPT}, {"role": "user", "content": "Where is P1?"}]
LOOKS = {"role": "assistant", "tool_calls": [{"id": "a", "name": "look", "arguments": '{"id": "P1"}'}]}
FOUND = {"role": "tool", "tool_call_id": "a", "content": "x" * 5000}
TOOLS = [{"name": "look", "description": "Find a parcel."}]
SAID = {"role": "assistant", "content": "In Oslo."}
TRY = Trajectory(
    messages=[Message(role="user", content="Where is P1?"), Message(role="assistant", content="IN OSLO.")],
    state={
        "calls": [
            {"model": "m", "messages": ASKED, "tools": TOOLS, "reply": LOOKS},
            {"model": "m", "messages": [*ASKED, LOOKS, FOUND], "tools": TOOLS, "reply": SAID},
        ],
        "files": {"log.txt": "one\nreply: two"},
        "removed": ["old.txt"],
        "stderr": "slow lookup",
    },
)


def test_each_call_shows_only_what_is_new_and_nothing_is_cut():
    assert transcript(TRY).splitlines() == [
        "input: Where is P1?",
        "",
        "call 1, to m",
        'tool look: Find a parcel. {"type": "object", "properties": {}}',
        f"system: {PROMPT}",
        "user: Where is P1?",
        'calls look: {"id": "P1"}',
        "",
        "call 2, to m",
        "tools, as before: look",
        "(3 messages as in call 1)",
        f"tool result: {'x' * 5000}",
        "reply: In Oslo.",
        "",
        "output: IN OSLO.",
        "",
        "file log.txt: one",
        "  reply: two",
        "file old.txt: (removed)",
        "stderr: slow lookup",
    ]


def test_a_limit_cuts_each_text_and_known_prose_is_named():
    text = transcript(TRY, limit=90, omit={"main.py:PROMPT": f"{PROMPT}\n", "short": "Oslo"})

    assert "system: [main.py:PROMPT]\n" in text and "reply: In Oslo." in text
    assert f"tool result: {'x' * 60} [… 4,910 characters left out …] {'x' * 30}\n" in text


def test_the_built_in_agents_try_is_its_conversation_with_its_thinking():
    ran = Trajectory(messages=[Message(**said) for said in (*ASKED, SAID)], start=1, thinking={1: "P1 is north."})

    assert transcript(ran) == f"system: {PROMPT}\nuser: Where is P1?\nthinking: P1 is north.\nassistant: In Oslo."
