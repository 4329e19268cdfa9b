"""A small application that routes a support ticket:  python app.py "Where is my order?"

It uses only the standard library, so there is nothing to install.
"""

import json
import os
import sys
from urllib.request import Request, urlopen

SYSTEM = """\
You route support tickets for an online coffee shop.
Reply with one team and nothing else: accounts, billing, sales, shipping or technical.
"""


def route(ticket: str) -> str:
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": ticket}]
    request = Request(
        os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1") + "/chat/completions",
        json.dumps({"model": "gpt-4.1-mini", "messages": messages, "temperature": 0}).encode(),
        {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "Content-Type": "application/json"},
    )
    with urlopen(request, timeout=60) as response:
        reply: str = json.load(response)["choices"][0]["message"]["content"]
    return reply.strip().lower()


if __name__ == "__main__":
    print(route(sys.argv[1]))
