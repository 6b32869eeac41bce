"""The chat: a terminal app over one `Agent`. Textual loads only when a chat opens."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opendot.agent import Agent
    from opendot.settings import Settings

__all__ = ["chat", "chat_in"]


def chat(agent: "Agent") -> int:
    """Opens the chat on an agent of the caller's own, and returns the exit code when the user leaves.

    The chat asks for approvals unless the agent has an approver. It does not close the agent.
    """
    from opendot.tui.launch import launch

    approver = agent.approve
    try:
        return launch(agent.settings, lambda: agent, own=False)
    finally:
        agent.approve = approver


def chat_in(load: Callable[[], "Settings"], *, session: str | None = None) -> int:
    """Opens the chat on a new agent. `load` is called again once the user has answered about trust."""
    from opendot.tui.launch import launch

    def open_agent() -> "Agent":
        from opendot.agent import Agent
        from opendot.agent.litellm_model import claim_litellm

        claim_litellm()
        return Agent(settings=load(), session=session, preload=False)

    return launch(load(), open_agent, own=True)
