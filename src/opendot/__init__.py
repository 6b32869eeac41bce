"""A terminal AI agent that is safe to run on real files, because its work can be undone."""

from typing import TYPE_CHECKING

from opendot.lazy import on_first_use

if TYPE_CHECKING:
    from opendot.agent import Agent, run_agent
    from opendot.errors import OpendotError
    from opendot.tools.tool import tool
    from opendot.workspace import Workspace
else:  # so that `opendot log` does not pay for the agent
    __getattr__ = on_first_use(
        __name__,
        Agent="opendot.agent",
        OpendotError="opendot.errors",
        Workspace="opendot.workspace",
        run_agent="opendot.agent",
        tool="opendot.tools.tool",
    )

__version__ = "0.2.1"
__all__ = ["Agent", "OpendotError", "Workspace", "run_agent", "tool"]
