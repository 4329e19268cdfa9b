"""Reads the scripts and styles that the report is made of. Those in `shared/` serve the review page too."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files

_OWN = "tuner.report.page"


def shared_script() -> str:
    """Return the shared components, which must come first in a page's one script."""
    return "".join(asset(f"shared/{name}.js") for name in ("dom", "conversation", "diff", "list", "modes"))


def shared_style() -> str:
    """Return the theme, the base styles and the styles of the shared components."""
    return joined("shared", ".css")


def policy_hash(text: str) -> str:
    """Return the name by which a content security policy allows this inline script or style."""
    return f"sha256-{b64encode(sha256(text.encode()).digest()).decode()}"


def asset(name: str, package: str = _OWN) -> str:
    return files(package).joinpath(name).read_text(encoding="utf-8")


def joined(folder: str, suffix: str, package: str = _OWN) -> str:
    """Join the files of one kind in a folder, in the order of their names."""
    names = sorted(file.name for file in files(package).joinpath(folder).iterdir())
    return "".join(asset(f"{folder}/{name}", package) for name in names if name.endswith(suffix))
