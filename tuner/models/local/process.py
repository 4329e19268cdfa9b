"""Settings of the whole process that torch is slow without. Whatever the user has set is left alone."""

import ctypes
import os
import platform
from functools import cache

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3
_ALLOCATOR = {_MMAP_THRESHOLD: 32 << 20, _TRIM_THRESHOLD: 1 << 30, _TOP_PAD: 64 << 20}


@cache
def prepare_process() -> None:
    """torch reads the variables as it is imported."""
    if "OMP_WAIT_POLICY" not in os.environ:
        # Threads that spin for long are many times slower once anything else runs, and those that sleep at once have
        # to be woken for each product.
        os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # glibc hands a freed tensor back to the kernel, and the next one then faults on each of its pages.
    if platform.libc_ver()[0] == "glibc" and not any(name.startswith(("MALLOC_", "GLIBC_TUN")) for name in os.environ):
        for setting, value in _ALLOCATOR.items():
            ctypes.CDLL(None).mallopt(setting, value)
