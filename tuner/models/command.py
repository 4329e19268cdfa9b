"""A program as a model: a request on its standard input, and a reply on its standard output."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from tuner.core.config.models import Route
from tuner.core.config.variables import unset
from tuner.core.errors import InputError, OutsideError
from tuner.core.hashing import digest, hash_file
from tuner.core.keys import Mask
from tuner.core.messages import Reply, Request
from tuner.core.text import clip
from tuner.core.usercode import command_code
from tuner.models.backend import LostError, RetryableError
from tuner.models.local.source import sample_hash
from tuner.models.wire import chat
from tuner.sandbox.trusted import bare_environment, running, streams

MAX_BYTES = 8 << 20
_POLL = 0.05


class Program:
    """A `Remote` that runs a command for each request.

    It runs in an empty folder, so that a coding agent meets neither the held-out cases nor the working files.
    """

    def __init__(self, route: Route, secrets: Sequence[str], root: Path) -> None:
        self._route = route
        self._mask = Mask.exact(secrets)
        words = route.provider.argv
        files = {word: root / word for word in words if os.path.isfile(root / word)}  # noqa: PTH113 (any length)
        self._root, self._named = root, {Path(os.path.normpath(file)) for file in files.values()}
        self._name = words[0]
        self._argv = [str(files.get(word, word)) for word in words]
        if self._name in ("python", "python3") and not {"VIRTUAL_ENV", "CONDA_PREFIX"} & os.environ.keys():
            self._argv[0] = sys.executable
        code = [hash_file(file) for file in files.values() if file.stat().st_size <= MAX_BYTES]
        self.identity = {
            "command": digest([self._mask(word) for word in words], code, route.provider.io),
            "model": route.model.name,
            "revision": route.model.revision or "",
        }

    def imports(self) -> dict[str, str]:
        """Hash what it rests on beyond its command: the code that it loads, its variables, and large files."""
        code = command_code(self._root, self._route.provider.argv, self._route.provider.env)
        found = {file.name: sample_hash(file) for file in self._named if file.stat().st_size > MAX_BYTES}
        return found | ({"code": code.visible} if code.facts or code.files.keys() - self._named else {})

    def check(self) -> None:
        if not shutil.which(self._argv[0]):
            hint = "Install it or make it executable, or correct the provider's `command`."
            raise InputError(f"There is no program '{self._name}' that can be run.", hint)
        for name in self._route.provider.env:
            if name not in os.environ:
                raise unset(name)

    def send(self, request: Request, seconds: float, quirks: frozenset[str]) -> Reply:
        self.check()
        began = time.monotonic()
        if self._route.provider.io == "text":
            reply = Reply(text=self._run(as_prompt(request), seconds))
        else:
            reply = self._read(
                self._run(json.dumps(chat.write_request(self._route.model.name, request, quirks)), seconds)
            )
        return reply.model_copy(update={"seconds": round(time.monotonic() - began, 3)})

    def _run(self, given: str, seconds: float) -> str:
        env = bare_environment(self._route.provider.env)
        with streams(f"{given}\n") as files, TemporaryDirectory(prefix="tuner-", ignore_cleanup_errors=True) as folder:
            with running(self._argv, Path(folder), env, files) as process:
                code = self._wait(process, seconds, [files.stdout, files.stderr])
            said, complaint = self._text(files.stdout), self._text(files.stderr)
        if code:
            raise RetryableError(f"{self._name} exited with {code}: {clip((complaint or said)[-300:], 300)}")
        return said

    def _wait(self, process: "subprocess.Popen[bytes]", seconds: float, outputs: Sequence[IO[bytes]]) -> int:
        deadline, code = time.monotonic() + seconds, None
        while code is None:
            if time.monotonic() > deadline:
                hint = "To wait longer, raise the provider's `timeout`."
                raise LostError(f"{self._name} did not answer within {seconds:g} s.", hint)
            with suppress(subprocess.TimeoutExpired):
                code = process.wait(_POLL)
            if any(os.fstat(file.fileno()).st_size > MAX_BYTES for file in outputs):
                raise OutsideError(f"{self._name} wrote more than the limit of {MAX_BYTES >> 20} MB.")
        return code

    def _text(self, file: IO[bytes]) -> str:
        file.seek(0)
        return self._mask(file.read().decode("utf-8-sig", errors="replace").strip())

    def _read(self, output: str) -> Reply:
        try:
            answer = json.loads(output)
            if answer.get("error") or answer.get("is_error"):
                raise RetryableError(f"{self._name} reported an error: {clip(output, 300)}")
            if "choices" in answer:
                return chat.read_reply(answer)
            calls = chat.read_calls(answer)
            texts = [answer[key] or "" for key in ("text", "content", "result") if key in answer]
            text = texts[0] if texts or not calls else ""
            return chat.make_reply(answer, text, str(answer.get("thinking") or ""), calls, answer.get("finish", "stop"))
        except chat.UNREADABLE:
            raise OutsideError(
                f"{self._name} wrote something other than a reply: {clip(output, 200)!r}",
                'It must print one JSON object, such as {"text": "…"}. For plain text, set `io: text`.',
            ) from None


def as_prompt(request: Request) -> str:
    if request.tools:
        raise InputError("A command with `io: text` cannot be given tools.", "Use `io: json`.")
    labelled = any(message.role == "assistant" for message in request.messages)
    return "\n\n".join(f"[{m.role}]\n{m.text}" if labelled else m.text for m in request.messages)
