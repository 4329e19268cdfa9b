"""The routing task as Python functions."""

import re

from tests import analyst as scripted
from tests import routing

PROMPT = "Route the message."
ROWS = [{"question": row["input"], "answer": row["expected"]} for row in routing.cases(10)]


def route(prompt, input):
    """The answer of a worked example on the same topic, or of a `topic=label` rule."""
    known = re.findall(r"(\w+)=(\w+)", prompt) + re.findall(r"Input: (\w+).*\nReply: (\w+)", prompt)
    return dict(known).get(input.split()[0], "unknown")


def analyse(text, path="prompts/prompt.md"):
    """The scripted analyst as a function, which chats around its answer."""
    messages = [{"role": role, "content": text.replace(path, scripted.PROMPT)} for role in ("system", "user")]
    answer = scripted.script()({"model": "analyst", "messages": messages})
    return f"Here you are:\n```\n{answer.replace(scripted.PROMPT, path)}\n```\nGood luck!"


def serve(body):
    """Both models behind one endpoint."""
    texts = [message["content"] for message in body["messages"]]
    return analyse("\n\n".join(texts)) if body["model"] == "analyst" else route(texts[0], texts[-1])
