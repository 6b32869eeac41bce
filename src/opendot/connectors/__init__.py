"""Tools that live elsewhere: MCP servers and Composio apps. Neither SDK loads until it is needed."""

from opendot.connectors.apps import Apps
from opendot.connectors.hub import Connectors
from opendot.connectors.values import App, OAuth, Server, Status

__all__ = ["App", "Apps", "Connectors", "OAuth", "Server", "Status"]
