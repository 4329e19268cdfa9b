class KitError(Exception):
    """A helper was given input that it cannot work with."""
