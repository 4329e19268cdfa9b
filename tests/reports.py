"""Small projects to report on, and a way to read a report without a browser."""

import json
import re
from pathlib import Path

from tests import analyst, routing


def tuned(tuner, endpoint, folder="."):
    """40 cases. v01 misses all; v02 has rules for all topics but `parcel`, for which no edit works."""

    def write(shown):
        rules = [f"{topic}={label}" for topic, label in analyst.failures(shown) if topic != "parcel"]
        causes = "".join(map(analyst.cause, analyst.failures(shown).values()))
        return causes + analyst.draft(analyst.edit("\n".join(rules) or "parcel=account"), summary="route by topic")

    rows = [{**row, "class": row["expected"]} for row in analyst.cases()]
    root = analyst.project(tuner, endpoint, rows, folder=folder, write=write)
    tuner("-C", root, "start")
    return root


def tuned_twice(tuner, endpoint, folder="."):
    """Two runs, each of which learns two topics. In the second, a rival draft loses the invoices."""
    topics = {"invoice", "password"}

    def write(shown):
        missed = {key: numbers for key, numbers in analyst.failures(shown).items() if key[0] in topics}
        causes = "".join(analyst.cause(numbers, f"No rule covers {topic}.") for (topic, _), numbers in missed.items())
        drafts = ["\n".join(map("=".join, missed)), "invoice=returns"] if missed else []
        return causes + "".join(analyst.draft(analyst.edit(text)) for text in drafts) or "<no_draft/>"

    root = analyst.project(tuner, endpoint, folder=folder, write=write)
    tuner("-C", root, "start")
    topics |= {"parcel", "refund"}
    tuner("-C", root, "retry", "--difficult", "--yes")
    tuner("-C", root, "start")
    return root


def few(tuner, endpoint, rows=None, settings=""):
    return routing.make_project(tuner, endpoint, rows or routing.cases(per_class=1), settings)


def written(tuner, *options):
    return Path(tuner("report", "--json", *options).json["path"])


def data_of(file):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', file.read_text(), re.DOTALL)[1])
