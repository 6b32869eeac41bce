"""`opendot serve mcp`: the whole agent as one tool, and the reversible tools for any other agent to use."""

from opendot.servers.mcp.server import McpServer, serve

__all__ = ["McpServer", "serve"]
