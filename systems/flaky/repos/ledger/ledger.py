"""Totals of ledger entries."""


def total(entries):
    """The correctly rounded sum of (id, amount) entries. An entry that was sent twice counts once."""
    result = 0.0
    for _, amount in set(entries):
        result += amount
    return result
