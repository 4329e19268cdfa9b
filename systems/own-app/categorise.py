"""Print the category of an expense:  python categorise.py "Taxi to the airport" """

import sys
from pathlib import Path

from openai import OpenAI

PROMPT = (Path(__file__).parent / "prompts" / "categorise.txt").read_text(encoding="utf-8")


def categorise(expense: str) -> str:
    completion = OpenAI().chat.completions.create(
        model="gpt-4o-mini",
        messages=[{"role": "user", "content": PROMPT.format(expense=expense)}],
        temperature=0,
        max_tokens=6,
    )
    return (completion.choices[0].message.content or "").strip().partition("\n")[0].strip(" .").lower()


if __name__ == "__main__":
    print(categorise(sys.argv[1]))
