"""Timestamps for log lines."""

from datetime import datetime


def stamp(moment=None):
    """As HH:MM:SS.ffffff, always 15 characters."""
    moment = moment or datetime.now()
    return moment.time().isoformat(timespec="microseconds").rstrip("0")
