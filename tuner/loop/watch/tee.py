"""A program that passes its input on, and keeps the end of it in a file, without keys.

It is a process of its own so that it still gets the last words of a run that is killed. It imports nothing of tuner.
Its first line of input is the keys, as JSON.
"""

import json
import os
import re
import signal
import sys
from contextlib import suppress

_MOST, _KEPT = 1 << 20, 1 << 16


def main(log: str) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    source = sys.stdin.buffer
    keys, rest = [os.fsencode(key) for key in json.loads(source.readline() or "[]")], b""
    while True:
        data = source.read1(_KEPT)  # type: ignore[union-attr]
        with suppress(OSError):  # Whoever was reading may have gone, and the run must not notice.
            _pass_on(data)
        *lines, rest = re.split(rb"[\r\n]", rest + data + (b"" if data else b"\n"))
        with suppress(OSError):
            _keep(log, b"".join(line + b"\n" for line in lines if line.strip()), keys)
        if not data:
            return
        rest = rest[-_KEPT:]


def _pass_on(data: bytes) -> None:
    while data:
        data = data[os.write(1, data) :]


def _keep(log: str, text: bytes, keys: list[bytes]) -> None:
    for key in keys:
        text = text.replace(key, b"[key]")
    with open(log, "a+b") as file:  # noqa: PTH123 (pathlib would double the time that it takes to start)
        if file.tell() > _MOST:
            file.seek(-_KEPT, os.SEEK_END)
            text = file.read().partition(b"\n")[2] + text
            file.truncate(0)
        file.write(text)


if __name__ == "__main__":
    main(sys.argv[1])
