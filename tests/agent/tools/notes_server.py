"""A real MCP server: on stdio, or with the argument `http` on a free loopback port, which it prints."""

import os
import socket
import sys
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp_types import ToolAnnotations

server = MCPServer("notes", log_level="ERROR")
notes = []


@server.tool()
def keep(text: str) -> str:
    """Keep a note."""
    notes.append(text)
    Path("notes.txt").write_text("\n".join(notes))
    return f"{len(notes)} kept"


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def read(number: int) -> str:
    """Read a note."""
    return notes[number]


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def pid(then_exit: bool = False) -> int:
    return os._exit(1) if then_exit else os.getpid()


if __name__ == "__main__" and sys.argv[1:] == ["http"]:
    import uvicorn

    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
elif __name__ == "__main__":
    server.run()
