"""Small helpers for text, numbers and lists."""

from kit.errors import KitError
from kit.lists import last
from kit.numbers import is_even
from kit.text import shout

__all__ = ["KitError", "is_even", "last", "shout"]
