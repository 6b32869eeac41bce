"""Slash commands, for the protocols in which a person types into a chat that is not opendot's."""

import re
import shlex
from typing import Any, NamedTuple

from pydantic import ValidationError

from opendot.agent.agent import Agent
from opendot.agent.transcript import fenced
from opendot.errors import OpendotError, UsageError
from opendot.servers.ledger import OPERATIONS, Diffs, Operation
from opendot.servers.wire import Problem

_SELECTORS = "[ID] [--only] [--turn] [--path P] [--exact] [--force]"


class Command(NamedTuple):
    description: str
    hint: str = ""


COMMANDS = {
    "log": Command("List the workspace's actions", "[--all]"),
    "show": Command("Show what one action changed", "ID"),
    "diff": Command("Show what an undo would do", _SELECTORS),
    "undo": Command("Take back this session's last action, or action ID and all after it", _SELECTORS),
    "redo": Command("Take back the last undo", "[ID] [--force]"),
    "compact": Command("Summarise the older part of the conversation", "[what to keep]"),
    "clear": Command("Empty the conversation and the todos"),
}


def command_in(text: str) -> tuple[str, str] | None:
    """The command's name and the rest, unless this is a message for the model."""
    found = re.fullmatch(r"/(\w+)(?:\s+(.*))?", text.strip(), re.DOTALL)
    return (found[1], found[2] or "") if found and found[1] in COMMANDS else None


async def obey(agent: Agent, name: str, rest: str) -> str:
    """The reply in Markdown, also where the command fails."""
    try:
        if name == "compact":
            done = await agent.compact(rest)
            return f"Compacted from {done.before:,} to {done.after:,} tokens."
        if name == "clear":
            agent.clear()
            return "The conversation is empty. No file was changed."
        operation = _parse(name, rest, agent.session.id)
        reply = await operation.perform(agent.workspace, agent.caller(plan=agent.plan))
        return fenced(reply.text, "diff" if isinstance(reply, Diffs) else "text")
    except OpendotError as error:
        return fenced(Problem.of(error).text)


def _parse(name: str, rest: str, session: str) -> Operation[Any]:
    kind, fields = OPERATIONS[name], dict[str, Any]()
    usage = UsageError(f"Usage: /{name} {COMMANDS[name].hint}")
    try:
        words = iter(shlex.split(rest))
        for word in words:
            if word == "--path":
                fields.setdefault("paths", []).append(next(words, ""))
            elif word.startswith("--"):
                fields[word[2:]] = True
            elif "id" in fields:
                raise usage
            else:
                fields["id"] = int(word)
        # A number names a place in the whole workspace's timeline, as it does on the command line.
        if "session" in kind.model_fields and "id" not in fields:
            fields["session"] = session
        return kind.model_validate(fields, strict=True)
    except (ValueError, ValidationError):
        raise usage from None
