"""The loop, its events, models and sessions. Names load on first use, so `events` alone stays light."""

from typing import TYPE_CHECKING

from opendot.lazy import on_first_use

if TYPE_CHECKING:
    from opendot.agent.agent import Agent
    from opendot.agent.oneshot import run_agent
    from opendot.agent.turn import Approval
    from opendot.workspace.caller import Answer
else:
    __getattr__ = on_first_use(
        __name__,
        Agent="opendot.agent.agent",
        Answer="opendot.workspace.caller",
        Approval="opendot.agent.turn",
        run_agent="opendot.agent.oneshot",
    )

__all__ = ["Agent", "Answer", "Approval", "run_agent"]
