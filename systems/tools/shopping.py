"""The tools. tuner hands each try its own `state`, which begins as the case's `setup.state`."""


def add(item: str, count: int, *, state: dict) -> str:
    """Put an item on the shopping list."""
    if count < 1:
        raise ValueError("count must be at least 1")
    items, name = state["list"], item.strip().lower()
    items[name] = items.get(name, 0) + count
    return f"The list now has {items[name]} {name}."


def remove(item: str, *, state: dict) -> str:
    """Take an item off the shopping list."""
    items, name = state["list"], item.strip().lower()
    if name not in items:
        raise LookupError(f"{name} is not on the list, which has: {', '.join(items) or 'nothing'}")
    del items[name]
    return f"The list no longer has {name}."
