"""Finding keys in a system's files, since a version would keep them for good."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from tuner.core.errors import InputError
from tuner.core.keys import all_variables, named_like_keys, shaped_like_keys
from tuner.core.layout import AGENTS_FILES
from tuner.core.text import decode

_VARIABLE_NAME = re.compile(r"(?:^|_)(?:API_?KEY|KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
_SHORTEST = 16
_PLACEHOLDER = re.compile(
    r"example|xxxx|your|dummy|placeholder|change.?me|not.?needed|no.?key|redacted|\.\.\.|\*\*\*"
    r"|^(?:empty|none|null|true|false|unused|test|ollama|lm-studio|pass|passwd|password|pwd|secret|token)$",
    re.IGNORECASE,
)
_REFERENCE = re.compile(
    r"[$<{%]|(?:~|\.{1,2})/|/[a-z]+/|(?!A[KS]IA)[A-Z]++\d?[A-Z]*+(?:_[A-Z0-9]++)*$|[\w/.-]+\.(?:json|pem|txt|ya?ml|key)$"
)
"""A variable, a blank to fill in or a path: it says where a key is."""
_RANDOM = re.compile(r"(?=[A-Za-z]{,24}\d|[A-Z][a-z]{1,3}[A-Z]|A[KS]IA)[A-Za-z0-9]{12}")
_IN_URL = re.compile(r"://(?:[^/\s:@]*:|(?=[\w-]{20,}@))([^/\s@]+)@")
_DEFAULT = re.compile(r"\$\{\w+:-([^}\n]*)\}")
_SETTING = re.compile(
    r"""(?<![\w-])(?P<name>[\w-]{3,80})(?=["']?(?P<joint>\s?:\s*+(?:[>|]-?\s+)?|[ \t]*+=[ \t]*+|,?\s++(?:-\s+)?)["']?
    (?P<scheme>(?:bearer|basic|token)[ ])?(?P<value>[^\s"',;&\]}]{1,200}))""",
    re.IGNORECASE | re.VERBOSE,
)
_KEY_PLACE = re.compile(r"""(?:^|[\n{,"'#]|-\s)\s*\Z""")
_SECRET_NAME = re.compile(
    r"(?:(?<![a-z])|(?-i:(?=[A-Z][a-z]))|api|access|secret|pg)"
    r"(?:authorization|auth|cookie|credentials?|key|token|secret|sig|signature|password|passwd|pass|pwd)$",
    re.IGNORECASE,
)
_NO_SECRET = re.compile(r"(?:sort|cache|partition|primary|public|idempotency|routing|row)[-_]?key$", re.IGNORECASE)
_COLUMNS = ("key", "token", "sig", "signature")
_PASSWORD = re.compile(r"(?:password|passwd|pass|pwd)$", re.IGNORECASE)
_HEADER = re.compile(r"(?i:authorization|api-key|^x-.*(?:token|secret))$|(?:API_KEY|TOKEN|SECRET)$")
_OPAQUE = re.compile(r"(?=[A-Za-z]{,24}\d++[A-Za-z]++\d)[A-Za-z0-9]{16}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
"""A key of no known form: a long run of letters and digits that are mixed, or a UUID."""
_ASSIGNMENT = re.compile(
    r"""(?<![\w-])(?P<name>[\w-]{3,80}+)(?=(?P<joint>["']?\]?(?::\s*\w+)?\s*=|["']?\s*:|["'],)\s*["'`]?
    (?P<value>[\w+/=.-]{16,200}+)(?!\())""",
    re.VERBOSE,
)
_OLD_FORM = re.compile(r"^ *+(?:api_key\s*:\s*[\"']?[^\s$#\"']\S*+\s*?$|api_key_env\s*:\s*[\"']?sk-)", re.MULTILINE)


def refuse_keys(root: Path, files: Mapping[str, bytes], *, version: str = "") -> None:
    """Raise at the first file that holds a key. `version` names the one that they come from, if they do."""
    for path, line in find_keys(root, files):
        where = f"{path}{f' of {version}' if version else ''}, line {line}, holds a key"
        hint = (
            "Put the key in .env or the environment, and read it from there. If it's only an example, write `sk-...`."
        )
        if path in AGENTS_FILES:
            hint = (
                "Move the key to .env or the environment. For a provider, name its variable under `api_key_env`, or "
                "write `${NAME}` in `headers` or `base_url`. For a tool, name it under `env` or `headers`. "
                "An application gets your variables without that."
            )
        if version:
            raise InputError(f"{where}.", f"{hint} Then run `tuner snapshot`.")
        raise InputError(f"{where}, which would stay in the version history forever.", hint)


def find_keys(root: Path, files: Mapping[str, bytes]) -> Iterator[tuple[str, int]]:
    """Yield each file that holds a key, with the line of the first."""
    known = _known_keys(root) if files else []
    for path, data in files.items():
        text = decode(data)
        places = [text.find(key) for key in known if key in text]
        if path in AGENTS_FILES:
            places += [*keys_in_settings(text), *(found.start() for found in _OLD_FORM.finditer(text))]
        if not path.endswith(".jsonl"):  # Examples and notes quote cases, and a case may be about a key.
            places += [*_shaped(text), *(found.start() for found in _ASSIGNMENT.finditer(text) if _sets_a_key(found))]
        if places:
            yield path, text.count("\n", 0, min(places)) + 1


def keys_in_settings(text: str) -> Iterator[int]:
    """Yield the places of keys in YAML, JSON or the like, where a name such as `password` gives one away too."""
    text = _DEFAULT.sub(lambda found: found[1].ljust(len(found[0])), text)
    yield from _shaped(text)
    yield from (found.start() for found in _IN_URL.finditer(text) if not _REFERENCE.match(found[1]))
    yield from (found.start() for found in _SETTING.finditer(text) if _is_secret(found, text))


def is_key_name(name: str) -> bool:
    """Tell whether a variable or a file is named like a key, as `API_KEY` and `token.txt` are."""
    return any(_SECRET_NAME.search(part) and not _NO_SECRET.search(part) for part in name.split("."))


def is_lone_key(text: str) -> bool:
    """Tell whether the text is one word that could be a key, and is no variable, path or blank to fill in."""
    value = text.strip()
    is_reference = "_" in value if value.isupper() else _REFERENCE.match(value)
    return len(value.split()) == 1 and bool(_OPAQUE.search(value)) and not (is_reference or _PLACEHOLDER.search(value))


def _sets_a_key(assignment: re.Match[str]) -> bool:
    name, is_assigned = assignment["name"].removesuffix("_env"), "=" in assignment["joint"]
    # In a table, a column may be called `key` or `token` and hold ids.
    return is_key_name(name) and (is_assigned or name not in _COLUMNS) and is_lone_key(assignment["value"])


def _is_secret(setting: re.Match[str], text: str) -> bool:
    name, joint, value = setting["name"], setting["joint"], setting["value"]
    if not _SECRET_NAME.search(name) or not _is_literal(value) or value.endswith(":") or _NO_SECRET.search(name):
        return False
    is_assigned = name.startswith("--") or "=" in joint
    # In the midst of a sentence, a colon sets nothing.
    if not (is_assigned or (":" in joint and _KEY_PLACE.search(text[max(setting.start() - 20, 0) : setting.start()]))):
        return False
    if (len(value) >= 8 and re.search(r"\d", value)) or re.fullmatch(r"[A-Za-z+/=]{24,}", value):
        return True
    # A plain word counts only for a header or a variable, since elsewhere it may describe a tool's argument.
    is_password = _PASSWORD.search(name) and (is_assigned or name.isupper())
    is_header = _HEADER.search(name) and (setting["scheme"] or (len(value) >= 8 and "_" not in value))
    return len(value) >= 4 and bool(is_password or is_header)


def _shaped(text: str) -> Iterator[int]:
    return (found.start() for found in shaped_like_keys(text) if _RANDOM.search(found[0]) and _is_literal(found[0]))


def _is_literal(value: str) -> bool:
    return not (_PLACEHOLDER.search(value) or _REFERENCE.match(value) or "${" in value or re.match(r"--?[a-z]", value))


def _known_keys(root: Path) -> list[str]:
    return [key for key in named_like_keys(all_variables(root), _VARIABLE_NAME) if len(key) >= _SHORTEST]
