"""AG-UI, for web front ends."""

from opendot.servers.http.agui.routes import agui_router

__all__ = ["agui_router"]
