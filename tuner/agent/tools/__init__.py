"""What an agent can call: the user's functions, commands and MCP servers, and its own skills and memory."""
