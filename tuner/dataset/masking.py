"""Takes keys, and on request personal data, out of a case before it is stored."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tuner.core.keys import MARK, Mask, all_variables, named_like_keys

Rewrite = Callable[[str, str], str]
"""Gets a text and the name of the field that holds it, and returns the text to store."""

_SECRET_NAME = r"(?:api[_-]?key|access[_-]?key|secret(?:[_-]?key)?|private[_-]?key|passw(?:or)?d|passphrase|token)"
_SECRET_FIELD = re.compile(rf"(?:{_SECRET_NAME}|authorization|cookie|credentials?)$", re.IGNORECASE)
_SECRET_HINTS = ("key", "secret", "passw", "passphrase", "token", "://", "basic ", "lsv2_", "whsec_", "dapi")
_SECRET_TEXT = re.compile(
    rf"""(?P<before>{_SECRET_NAME}\\?["']?(?: ?[=:] ?| is )\\?["']?)"""
    r"""(?=[\w+/.~!@#%^*-]*[\d!@#%^*])[\w+/=.~!@#%^*-]{6,}"""
    r"""(?![\w(\[])|(?P<user>://[^\s:/@"']+:)[^\s/@"']+(?=@)|(?P<scheme>\bBasic )(?=\S*[\d=])[A-Za-z0-9+/]{14,}=*"""
    r"|\b(?:lsv2_[a-z]{2}_|whsec_|dapi(?=[0-9a-f]{32}))\w{20,}",
    re.IGNORECASE,
)
"""Secrets that have no shape of their own, but stand after a name or in a URL; and the keys of tracing services."""


def rewritten(value: Any, rewrite: Rewrite, name: str = "") -> Any:
    """Rewrite every text and whole number in JSON data, also inside texts that are JSON themselves."""
    if isinstance(value, dict):
        return {rewrite(key, "key"): rewritten(item, rewrite, key) for key, item in value.items()}
    if isinstance(value, list):
        return [rewritten(item, rewrite, name) for item in value]
    if type(value) is int and value > 99_999:
        return value if (text := rewrite(str(value), name)) == str(value) else text
    if not isinstance(value, str):
        return value
    if value.startswith(("{", "[")):
        try:
            inner = json.loads(value)
            return value if (new := rewritten(inner, rewrite, name)) == inner else json.dumps(new, ensure_ascii=False)
        except (ValueError, RecursionError):
            pass
    return rewrite(value, name)


def without_secrets(root: Path) -> Rewrite:
    """Return a rewrite that masks this machine's keys, whatever has the form of a key, and what is named a secret."""
    mask = Mask(named_like_keys(all_variables(root)))

    def rewrite(text: str, name: str) -> str:
        if text and name != "key" and _SECRET_FIELD.search(name):
            return MARK
        if text.startswith("data:image/"):
            return text
        text = mask(text if text.isascii() else text.encode(errors="replace").decode())  # Logs cut emoji in half.
        lower = text.lower()
        if not any(hint in lower for hint in _SECRET_HINTS):
            return text
        return _SECRET_TEXT.sub(lambda found: (found["before"] or found["user"] or found["scheme"] or "") + MARK, text)

    return rewrite
