"""`opendot serve acp`: the Agent Client Protocol, for editors."""

from opendot.servers.acp.server import AcpServer, serve

__all__ = ["AcpServer", "serve"]
