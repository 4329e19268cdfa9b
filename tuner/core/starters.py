"""Where the starters lie."""

from pathlib import Path


def starters() -> dict[str, Path]:
    """In a wheel they lie inside the package, and in a checkout beside it."""
    package = Path(__file__).parents[1]
    home = package / "starters" if (package / "starters").is_dir() else package.parent
    return {file.parent.name: file.parent for file in sorted(home.glob("systems/*/tuner.yaml"))}
