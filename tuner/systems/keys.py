"""Keeping keys out of versions, where they would stay for good."""

import re
from collections.abc import Iterable
from pathlib import Path

from tuner.core.errors import InputError
from tuner.core.keys import all_variables
from tuner.core.layout import AGENTS_FILES
from tuner.core.paths import on_disk
from tuner.core.text import decode
from tuner.storage.objects import LARGE

_SECRET_NAME = re.compile(r"(?:^|_)(?:API_?KEY|KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
_WRITTEN_OUT = re.compile(
    r"^[^#\n]*?(?:\bapi_key\s*:\s*[\"']?[^\s$#\"']|://[^/\s:@]+:[^/\s@$]+@|api_key_env\s*:\s*[\"']?sk-)", re.M
)
_SHORTEST = 16


def refuse_keys(root: Path, paths: Iterable[str]) -> None:
    small = [path for path in paths if on_disk(root, path).stat().st_size < LARGE]
    secrets = _secrets(root) if small else {}
    for path in small:
        text = decode(on_disk(root, path).read_bytes())
        places = [text.find(value) for value in secrets.values() if value in text]
        if path in AGENTS_FILES and (found := _WRITTEN_OUT.search(text)):
            places.append(found.start())
        if places:
            line = text.count("\n", 0, min(places)) + 1
            raise InputError(
                f"{path}, line {line}, holds a key, and a version would keep it for good.",
                "Put the key in .env or the environment, and name its variable under `api_key_env`.",
            )


def _secrets(root: Path) -> dict[str, str]:
    variables = dict(all_variables(root))
    named = {name: value for name, value in variables.items() if value and _SECRET_NAME.search(name)}
    return {name: value for name, value in named.items() if len(value) >= _SHORTEST and not value.startswith("/")}
