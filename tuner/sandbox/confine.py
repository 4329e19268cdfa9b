"""Confines a coding agent by bubblewrap. It keeps the network, which its model needs, and sees few of the files."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from tuner.sandbox.bubblewrap import SYSTEM, view

_NETWORK = ("resolv.conf", "hosts", "nsswitch.conf", "passwd", "group", "ssl/certs", "pki/tls/certs", "pki/ca-trust")
_OF_PROGRAMS = ("bin", "sbin", "shims", ".bin")


def confined(
    argv: Sequence[str], path: str, writable: Mapping[Path, Path], shown: Iterable[Path], hidden: Iterable[Path]
) -> list[str]:
    """Wrap a command so that it sees only the system, the programs on `path`, its own installation and `shown`.

    `writable` maps folders inside to those outside. The command starts in the last of them.
    """
    # Other tries and their graders have their folders in the temporary one.
    masked = {place.resolve() for place in (*hidden, Path.home(), Path(tempfile.gettempdir()))} | {Path("/")}
    programs = [*map(Path, path.split(os.pathsep)), *_program_folders(Path(argv[0]))]
    places = {*_installations(programs, masked), *shown, *(Path("/etc", name) for name in _NETWORK)}
    places |= {Path(argv[0]), Path(argv[0]).resolve(), Path(sys.prefix), Path(sys.base_prefix)}
    places = {place for place in places if place.is_absolute() and place.exists() and place.resolve() not in masked}
    masked |= {p / m.relative_to(p.resolve()) for p in places for m in masked if p.resolve() in m.parents}
    return [
        shutil.which("bwrap") or "bwrap",
        *("--unshare-all", "--unshare-user", "--share-net", "--cap-drop", "ALL", "--die-with-parent"),
        *(word for inside, outside in writable.items() for word in ("--bind", str(outside), str(inside))),
        *view(_outermost(places, masked), sorted(masked)),
        *("--proc", "/proc", "--dev", "/dev", "--chdir", str(list(writable)[-1]), "--", *argv),
    ]


def _program_folders(program: Path) -> Iterator[Path]:
    """Yield the folders of programs that this one leads to: by its link, and as part of a Python environment."""
    real = program.resolve()
    for file in (program, real, *(each.with_name("python").resolve() for each in (program, real))):
        packages = [parent for parent in file.parents if parent.name == "node_modules"]
        yield from packages[-1:] or [parent for parent in file.parents[:1] if parent.name in _OF_PROGRAMS]


def _installations(folders: Iterable[Path], masked: set[Path]) -> Iterator[Path]:
    """Yield each folder of programs together with the libraries beside it."""
    for folder in folders:
        if folder.parent.name == ".local":  # Beside them, it holds the data and logins of all the user's programs.
            yield from (folder, folder.with_name("lib"))
        else:
            yield folder.parent if folder.name in _OF_PROGRAMS and folder.parent.resolve() not in masked else folder


def _outermost(places: set[Path], masked: set[Path]) -> list[Path]:
    """Leave out the places that another shows already, since nothing can be mounted on a link within it."""
    mounts = places | masked | set(map(Path, SYSTEM))
    return sorted(place for place in places if next(above for above in place.parents if above in mounts) in masked)
