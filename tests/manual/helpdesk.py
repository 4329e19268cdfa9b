"""A scripted model and analyst for the sample tickets. The model follows a house rule only if its prompt states it."""

import csv
import re
from pathlib import Path

from tests import analyst

with (Path(__file__).parents[2] / "tuner/samples/tickets.csv").open(encoding="utf-8") as file:
    TEAMS = {row["message"]: row["team"] for row in csv.DictReader(file)}

# Each rule, with the tickets that it is about, their team, and the team that common sense would pick.
RULES = {
    "Anything about gift cards goes to sales.": ("gift (card|voucher)", "sales", "billing"),
    "Cancelling or pausing a subscription goes to sales.": (r"subscription|\bplan\b|membership", "sales", "billing"),
    "Trouble signing in goes to technical.": (
        "password|sign in|log (in|me)|locked|two-factor",
        "technical",
        "accounts",
    ),
    "A new delivery address goes to accounts.": ("address|moving|moved|postcode", "accounts", "shipping"),
    "Goods that arrived damaged go to billing.": (
        "pieces|split|crushed|soaking|chipped|cracked|leaked|snapped|torn|"
        "shattered|scratched|punctured|broken|damaged|dented",
        "billing",
        "shipping",
    ),
}
SLIPS = {
    "Do you sell a decaf in one-kilo bags?": "shipping",
    "Who do you share my details with? I want to opt out.": "sales",
}


def route(prompt, ticket):
    for rule, (about, team, guess) in RULES.items():
        if re.search(about, ticket, re.IGNORECASE):
            return team if rule in prompt else guess
    return SLIPS.get(ticket) or TEAMS.get(ticket, "shipping")


def analyse(shown):
    """Add the rules that the prompt lacks and a missed ticket calls for."""
    missed = " ".join(re.findall(r"<miss\b.*?</miss>", shown, re.DOTALL))
    prompt = re.search(r"<place .*?</place>", shown, re.DOTALL)[0]
    rules = [rule for rule, (about, _, _) in RULES.items() if rule not in prompt and re.search(about, missed, re.I)]
    edit = analyst.edit("\n".join(rules), place=analyst.first_place(shown))
    return analyst.draft(edit, summary="add the shop's routing rules") if rules else "<no_draft/>"


def script(body):
    first, last = body["messages"][0]["content"], body["messages"][-1]["content"]
    return analyse(body["messages"][1]["content"]) if body["model"] == "gpt-5" else route(first, last)


def shorten(tickets, rows):
    tickets.write_bytes(b"".join(tickets.read_bytes().splitlines(keepends=True)[: rows + 1]))
