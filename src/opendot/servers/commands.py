"""Slash commands, for the protocols in which a person types into a chat that is not opendot's."""

import re
from typing import NamedTuple

from pydantic import ValidationError

from opendot.agent.agent import Agent
from opendot.agent.events import TextDelta, TodosChanged
from opendot.agent.threads import in_thread
from opendot.agent.transcript import fenced
from opendot.errors import Cancelled, OpendotError, UsageError
from opendot.servers.ledger.operations import OPERATIONS
from opendot.servers.ledger.replies import Diffs
from opendot.servers.runs import Run
from opendot.servers.sessions import Sessions
from opendot.servers.wire import Problem, wrong_fields
from opendot.workspace import moves


class Command(NamedTuple):
    description: str
    hint: str = ""


COMMANDS = {
    "log": Command("List the workspace's actions", moves.USAGES["log"]),
    "show": Command("Show what one action changed", moves.USAGES["show"]),
    "diff": Command("Show what an undo would do", moves.USAGES["diff"]),
    "undo": Command(
        "Take back this session's last action, or action ID and all after it", moves.USAGES["undo"]
    ),
    "redo": Command("Take back the last undo", moves.USAGES["redo"]),
    "compact": Command("Summarise the older part of the conversation", "[what to keep]"),
    "clear": Command("Empty the conversation and the todos"),
}


def command_in(text: str) -> tuple[str, str] | None:
    """The command's name and the rest, unless this is a message for the model."""
    found = re.fullmatch(r"/(\w+)(?:\s+(.*))?", text.strip(), re.DOTALL)
    return (found[1], found[2] or "") if found and found[1] in COMMANDS else None


def begin(sessions: Sessions, agent: Agent, name: str, rest: str) -> Run:
    """It takes the place of a turn. Its reply comes as a `TextDelta` of Markdown, also where it fails."""

    async def work(run: Run) -> None:
        todos = agent.todos
        try:
            reply = await _obey(agent, name, rest, run)
        except OpendotError as error:
            reply = fenced(Problem.of(error).text)
        await run.emit(TextDelta(reply))
        if agent.todos != todos:
            await run.emit(TodosChanged(agent.todos))

    return sessions.occupy(agent, work)


async def _obey(agent: Agent, name: str, rest: str, run: Run) -> str:
    if run.interrupted.is_set():
        raise Cancelled("Cancelled before anything was changed.")
    if name == "compact":
        done = await agent.compact(rest)
        return f"Compacted from {done.before:,} to {done.after:,} tokens."
    if name == "clear":
        agent.clear()
        return "The conversation is empty. No file was changed."
    workspace = agent.workspace
    try:
        operation = OPERATIONS[name].model_validate(given := moves.parse(name, rest))
    except ValidationError as error:
        raise UsageError(f"{wrong_fields(error.errors())}.", moves.usage(name)) from None
    if hasattr(operation, "session"):
        session = await in_thread(lambda: moves.meant_session(workspace, agent.session.id, given.get("id")))
        operation = operation.model_copy(update={"session": session})
    caller = agent.caller(plan=agent.plan, cancel=run.interrupted, on_notice=run.notify)
    reply = await operation.perform(workspace, caller)
    return fenced(reply.text, "diff" if isinstance(reply, Diffs) else "text")
