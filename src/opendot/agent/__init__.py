"""The loop, its events, models and sessions. Names load on first use, so `events` alone stays light."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opendot.agent.agent import Agent
    from opendot.agent.oneshot import run_agent
    from opendot.agent.turn import Approval
    from opendot.workspace.caller import Answer

__all__ = ["Agent", "Answer", "Approval", "run_agent"]

_MODULES = {
    "Agent": "opendot.agent.agent",
    "run_agent": "opendot.agent.oneshot",
    "Approval": "opendot.agent.turn",
    "Answer": "opendot.workspace.caller",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'opendot.agent' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
