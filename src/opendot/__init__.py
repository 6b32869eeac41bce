"""A terminal AI agent that is safe to run on real files, because its work can be undone."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opendot.agent import Agent, run_agent
    from opendot.errors import OpendotError
    from opendot.tools.tool import tool
    from opendot.workspace import Workspace

__version__ = "0.1.0"
__all__ = ["Agent", "OpendotError", "Workspace", "run_agent", "tool"]

# Loaded on first use, so that `opendot log` does not pay for the agent.
_MODULES = {
    "Agent": "opendot.agent",
    "run_agent": "opendot.agent",
    "OpendotError": "opendot.errors",
    "tool": "opendot.tools.tool",
    "Workspace": "opendot.workspace",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'opendot' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
