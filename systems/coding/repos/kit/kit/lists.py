from kit.errors import KitError


def last(items):
    if not items:
        raise KitError("the list is empty")
    return items[-1]
