"""Sub-agents: the same loop in a fresh context, on the same turn, and so under the same rules and budget."""

from collections.abc import Callable
from dataclasses import replace

from opendot.agent import prompt
from opendot.agent.dispatch import current_call
from opendot.agent.events import Delegated
from opendot.agent.loop import Loop
from opendot.agent.messages import UserMessage
from opendot.agent.session import Session
from opendot.errors import UsageError
from opendot.tools.tool import Tool, tool

MAX_DEPTH = 2
_PARENTS_OWN = ("delegate", "write_todos", "read_todos")


def delegate_tool(parent: Callable[[], Loop], depth: int = 1) -> Tool:
    """`parent` gives the loop that is running when the tool is called."""

    # It counts as reading so that several run at once. What they change takes the workspace's lock.
    @tool(effect="read", core=True)
    async def delegate(task: str) -> str:
        """Give a self-contained task to a sub-agent with a fresh context. Several calls run at once."""
        if not task.strip():
            raise UsageError("The task is empty.")
        above, call_id = parent(), current_call.get()
        own = [inherited for inherited in above.toolbox.own if inherited.name not in _PARENTS_OWN]
        if depth < MAX_DEPTH:
            own.append(delegate_tool(lambda: loop, depth + 1))
        session = Session()
        session.begin_turn(task)
        loop = replace(
            above,
            session=session,
            system=above.system if above.under else f"{above.system}\n\n{prompt.SUB_AGENT}",
            toolbox=replace(above.toolbox, own=tuple(own)),
            emit=lambda event: above.emit(Delegated(call_id, event)),
            todos=None,
            under=above.under or call_id,
            response="",
        )
        session.add(UserMessage(task))
        return await loop.run() or "The sub-agent gave no answer."

    return delegate
