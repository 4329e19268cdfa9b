"""What is known of the disk under a folder: whether it is full, read-only or on the network."""

import errno
import os
import re
import shutil
import sqlite3
from pathlib import Path

from tuner.core.errors import TunerError

_LEAST_FREE = 1 << 16
"""What SQLite needs merely to open a database."""

_NETWORK = re.compile(
    r"nfs4?|cifs|smb3|smbfs|afpfs|webdav|9p|virtiofs|vboxsf|ceph|lustre|gpfs|beegfs"
    r"|fuse\.(sshfs|glusterfs|ceph-fuse|grpcfuse|gcsfuse|s3fs|rclone)"
)
"""File systems that other machines share, a virtual machine's host among them."""

_FULL = "Nothing recorded is lost. Free some space, then run the command again; `tuner gc` frees tuner's own."
_NOT_ALLOWED = "Check who owns it, and its permissions."
HINTS = {
    errno.ENOSPC: _FULL,
    errno.EDQUOT: _FULL,
    errno.EACCES: _NOT_ALLOWED,
    errno.EPERM: _NOT_ALLOWED,
    errno.EROFS: "Copy the project to a folder that can be written.",
}


def is_disks_fault(error: BaseException) -> bool:
    """Tell whether an error comes from a disk that is full or has turned read-only."""
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY"))
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS)


def full(folder: Path) -> TunerError:
    return TunerError(f"The disk that holds {folder} is full.", _FULL)


def read_only(path: Path) -> TunerError:
    hint = "Check its owner and permissions, or copy the project to a folder that can be written."
    return TunerError(f"{_nearest(path)} is read-only.", hint)


def is_writable(path: Path) -> bool:
    """Tell whether a path can be written, or made if it is not there."""
    return os.access(_nearest(path), os.W_OK)


def is_full(folder: Path) -> bool:
    return shutil.disk_usage(_nearest(folder)).free < _LEAST_FREE


def is_on_network(path: Path) -> bool:
    import psutil

    path = path.resolve()
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)]
    mount = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)  # The last one hides others.
    # Windows resolves a mapped drive to `\\server\share`.
    return path.drive.startswith("\\\\") or bool(mount and _NETWORK.fullmatch(mount.fstype))


def obstacle(*paths: Path) -> TunerError | None:
    """Return the error for what keeps tuner from writing to these paths, if anything does."""
    for path in paths:
        if not is_writable(path):
            return read_only(path)
    return next((full(_nearest(path)) for path in paths if is_full(path)), None)


def _nearest(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if place.exists())
