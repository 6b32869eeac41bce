"""An agent in one call."""

from typing import Any

from opendot.agent.agent import Agent
from opendot.agent.events import TurnFinished
from opendot.errors import OpendotError


def run_agent(prompt: str, **options: Any) -> str:
    """Runs one turn and returns the answer. It takes `Agent`'s arguments, and saves no session or memory.

    A failure or a limit raises `OpendotError`. What the turn changed can be undone as usual.
    """
    with Agent(**{"save": False, **options}) as agent:
        *_, outcome = (event for event in agent.send_sync(prompt) if isinstance(event, TurnFinished))
    if outcome.stop_reason != "done":
        error = OpendotError(outcome.message, outcome.hint)
        error.exit_code = outcome.exit_code
        raise error
    return outcome.response
