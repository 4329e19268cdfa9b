"""The tools of an MCP server, on stdio or over HTTP. `mcp` is asynchronous, so it gets a thread to run in."""

import tempfile
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

from tuner.agent.tools.base import Arguments, BoundTool, failure
from tuner.agent.try_state import TryState
from tuner.core.case import as_text
from tuner.core.config.programs import Tool
from tuner.core.errors import InputError, OutsideError, TunerError, install_extra, suggest
from tuner.core.messages import ToolSpec
from tuner.core.scratch import scratch_folder
from tuner.core.text import clip
from tuner.core.usercode import describe
from tuner.sandbox.trusted import bare_environment, log_tail, variables

_START = 60.0
_MAX_PAGES = 50
_BAD_ARGUMENTS = -32602


@dataclass(frozen=True)
class _Connection:
    portal: Any
    client: Any
    log: IO[Any]


class Server:
    """Lists and calls the tools of one MCP server. Unless it is `shared`, each try that calls one connects anew."""

    def __init__(self, name: str, address: str | list[str], settings: Tool, more: dict[str, str]) -> None:
        if find_spec("mcp") is None:
            raise TunerError(
                f"The tool '{name}' is an MCP server, and the package mcp is not installed.",
                install_extra("mcp"),
            )
        self._name = name
        self._address = address
        self._timeout = settings.timeout
        self._env = bare_environment(settings.env) | more
        self._headers = variables(settings.headers)
        self._shared: _Connection | None = None
        self._open = ExitStack()
        self._lock = threading.Lock()

    def tools(self, settings: Tool) -> list[BoundTool]:
        listed = self._listed
        for name in [*(settings.only or []), *settings.descriptions]:
            if name not in listed:
                raise InputError(f"The MCP server '{self._name}' has no tool '{name}'.", suggest(name, listed))
        return [self._bind(listed[name], settings) for name in (listed if settings.only is None else settings.only)]

    def close(self) -> None:
        with self._lock:
            self._shared = None
            self._open.close()

    @cached_property
    def _listed(self) -> dict[str, Any]:
        tools: dict[str, Any] = {}
        cursor = None
        try:
            with scratch_folder("mcp") as folder, self._connect(folder) as connection, self._outside(connection.log):
                for _ in range(_MAX_PAGES):
                    page = connection.portal.call(partial(connection.client.list_tools, cursor=cursor))
                    tools |= {tool.name: tool for tool in page.tools}
                    if not (cursor := page.next_cursor):
                        break
        except OutsideError as error:
            raise TunerError(error.message, f"Check `tools.{self._name}.mcp` in agents.yaml.") from None
        return tools

    def _bind(self, tool: Any, settings: Tool) -> BoundTool:
        description = settings.descriptions.get(tool.name, tool.description or "")
        acts = not (tool.annotations and tool.annotations.read_only_hint)
        return BoundTool(
            ToolSpec(name=tool.name, description=description, parameters=tool.input_schema),
            partial(self._call, tool.name, settings.shared),
            acts if settings.side_effects is None else settings.side_effects,
        )

    def _call(self, tool: str, shared: bool, arguments: Arguments, try_state: TryState) -> str:
        from mcp import MCPError

        connection = self._join() if shared else self._own(try_state)
        with self._outside(connection.log):
            try:
                result = connection.portal.call(connection.client.call_tool, tool, arguments, self._timeout)
            except MCPError as error:
                if error.code == _BAD_ARGUMENTS:
                    return failure(error.message)
                raise
        text = "\n".join(map(_as_text, result.content)) or as_text(result.structured_content or "Done.")
        text = text if shared else text.replace(str(try_state.folder), ".")
        return failure(text.removeprefix("Error: ")) if result.is_error else text

    def _own(self, try_state: TryState) -> _Connection:
        if self._name not in try_state.connections:
            try_state.connections[self._name] = try_state.enter_context(self._connect(try_state.folder))
        connection: _Connection = try_state.connections[self._name]
        return connection

    def _join(self) -> _Connection:
        with self._lock:
            if self._shared is None:
                self._shared = self._open.enter_context(self._connect(self._open.enter_context(scratch_folder("mcp"))))
            return self._shared

    @contextmanager
    def _connect(self, folder: Path) -> Iterator[_Connection]:
        from anyio.from_thread import start_blocking_portal

        with tempfile.TemporaryFile() as log, start_blocking_portal(name=f"mcp-{self._name}") as portal:
            session = portal.wrap_async_context_manager(self._session(folder, log))
            with self._outside(log):
                client = session.__enter__()
            try:
                yield _Connection(portal, client, log)
            finally:
                # A try's own error must not pass through the task groups of `mcp`, which would wrap it.
                with suppress(Exception):
                    session.__exit__(None, None, None)

    @asynccontextmanager
    async def _session(self, folder: Path, log: Any) -> AsyncIterator[Any]:
        import httpx2
        from mcp import Client, StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        patience = max(self._timeout, _START)
        async with AsyncExitStack() as stack:
            if isinstance(self._address, str):
                http = await stack.enter_async_context(httpx2.AsyncClient(headers=self._headers, timeout=patience))
                transport = streamable_http_client(self._address, http_client=http)
            else:
                program, *arguments = self._address
                start = StdioServerParameters(command=program, args=arguments, env=self._env, cwd=folder)
                transport = stdio_client(start, errlog=log)
            yield await stack.enter_async_context(Client(transport, read_timeout_seconds=patience))

    @contextmanager
    def _outside(self, log: IO[bytes]) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause: BaseException = error
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            message = f"The MCP server '{self._name}' failed: {clip(describe(cause), 200)}. {log_tail(log)}".strip()
            for secret in filter(None, self._headers.values()):
                message = message.replace(secret, "[key]")
            raise OutsideError(message) from None


def _as_text(block: Any) -> str:
    text = getattr(block, "text", None) or getattr(getattr(block, "resource", None), "text", None)
    return str(text or ("" if block.type == "text" else f"[{block.type}]"))
