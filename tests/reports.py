"""Small projects to report on, and a way to read a report without a browser."""

import json
import re
from pathlib import Path

from tests import analyst, routing


def tuned(tuner, endpoint, folder="."):
    """40 cases. v01 misses all; v02 has rules for all topics but `parcel`, for which no edit works."""

    def edits(shown):
        found = analyst.rules(shown)
        wrong = [analyst.edit(found[0]["failures"], "parcel=account")]
        return [edit for edit in found if edit["summary"] != "route parcel"] or wrong

    rows = [{**row, "class": row["expected"]} for row in analyst.cases()]
    root = analyst.project(tuner, endpoint, rows, folder=folder, edits=edits)
    tuner("-C", root, "start")
    return root


def few(tuner, endpoint, rows=None, settings=""):
    return routing.make_project(tuner, endpoint, rows or routing.cases(per_class=1), settings)


def written(tuner, *options):
    return Path(tuner("report", "--json", *options).json["path"])


def data_of(file):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', file.read_text(), re.DOTALL)[1])
