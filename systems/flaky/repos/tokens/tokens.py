"""Short-lived access tokens. Times are in milliseconds."""

import time


def issue(lifetime):
    start = round(time.time() * 1000)
    return {"from": start, "until": start + lifetime}


def is_valid(token):
    return token["from"] <= time.time() * 1000 < token["until"]
