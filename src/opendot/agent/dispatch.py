"""Runs the tool calls of one reply. Neighbouring calls that only read overlap; the rest go one at a time."""

import asyncio
import json
import re
import secrets
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING, Any

from opendot.agent.arguments import parse_arguments, subject_of
from opendot.agent.events import Event, ToolFinished, ToolOutput, ToolStarted
from opendot.agent.messages import ToolCall, ToolMessage
from opendot.agent.model import Reply
from opendot.agent.session import Session
from opendot.agent.telemetry import span
from opendot.agent.turn import Turn
from opendot.errors import Cancelled
from opendot.settings.problems import suggest
from opendot.tools.hooks import AfterToolCall, BeforeToolCall, run_hooks
from opendot.tools.invoke import invoke
from opendot.tools.tool import Context, Result, Tool
from opendot.workspace.caller import Caller

if TYPE_CHECKING:
    from opendot.history.records import Record

current_call: ContextVar[str] = ContextVar("current_call")
"""The id of the call that a tool is running for."""

_MOST_AT_ONCE = 16
_MOST_UNREAD_EVENTS = 256
_CUT_OFF = "This call was cut off at the output limit and did not run. Send it again in smaller parts."


@dataclass(frozen=True)
class Prepared:
    """`call` is in a form that every provider accepts back. With no `tool`, `problem` says why."""

    call: ToolCall
    arguments: dict[str, Any]
    tool: Tool | None
    problem: str = ""


def prepare(reply: Reply, tools: Mapping[str, Tool], used_ids: Collection[str]) -> list[Prepared]:
    taken, prepared = set(used_ids), []
    for index, call in enumerate(reply.message.calls, 1):
        # Local servers repeat ids or leave them out.
        id = call.id if call.id and call.id not in taken else f"call_{secrets.token_hex(6)}"
        taken.add(id)
        tool, problem = _named(tools, call.name), ""
        try:
            arguments = parse_arguments(call.arguments)
            # Python reads NaN and 1e999, but a provider would refuse every request that held them.
            text = json.dumps(arguments, ensure_ascii=False, allow_nan=False)
        except (ValueError, RecursionError) as error:
            arguments, text = {}, "{}"
            problem = f"The arguments are not a JSON object ({error}), so nothing ran. Send the call again."
        if reply.cut_off and index == len(reply.message.calls):
            # Even if it parses: some providers close the brackets of whatever was written so far.
            problem = _CUT_OFF
        if tool is None:
            problem = f"There is no tool {call.name!r}. {suggest(call.name, tools)}"
        name = tool.name if tool else re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "unnamed"
        call = ToolCall(id, name, text.encode(errors="replace").decode())
        prepared.append(Prepared(call, arguments, None if problem else tool, problem))
    return prepared


def _named(tools: Mapping[str, Tool], name: str) -> Tool | None:
    name = name.strip().removeprefix("functions.")
    alike = [tool for known, tool in tools.items() if known.lower() == name.lower()]
    return tools.get(name) or (alike[0] if len(alike) == 1 else None)


@dataclass(frozen=True)
class Dispatch:
    """`context` gives the tools' context for a call id."""

    turn: Turn
    session: Session
    emit: Callable[[Event], None]
    context: Callable[[str], Context]

    async def run(self, calls: Sequence[Prepared]) -> None:
        """Saves a result for every call, also when the turn is interrupted among them."""
        room = asyncio.Semaphore(_MOST_AT_ONCE)

        async def limited(call: Prepared) -> None:
            async with room:
                await self._run(call)

        for reads, run in groupby(calls, lambda call: call.tool is None or call.tool.effect == "read"):
            for batch in [list(run)] if reads else [[call] for call in run]:
                # A failure is raised only once all have ended, so that none is left running unseen.
                for outcome in await asyncio.gather(*map(limited, batch), return_exceptions=True):
                    if outcome is not None:
                        raise outcome

    async def _run(self, prepared: Prepared) -> None:
        call, started = prepared.call, time.monotonic()
        actions: list[int] = []
        current_call.set(call.id)
        self.emit(ToolStarted(call.id, call.name, prepared.arguments, subject_of(prepared.arguments)))
        with span("execute_tool", call.name, {"gen_ai.tool.name": call.name}) as attributes:
            result = await self._result(prepared, actions)
            if result.error:
                attributes["error.type"] = "tool_error"
        seconds = time.monotonic() - started
        self.emit(ToolFinished(call.id, call.name, result.text, result.error, seconds, tuple(actions)))
        self.session.add(ToolMessage(call.id, call.name, result.text, result.error, result.attachments))

    async def _result(self, prepared: Prepared, actions: list[int]) -> Result:
        turn, tool, arguments = self.turn, prepared.tool, prepared.arguments
        if tool is None:
            return Result(prepared.problem, error=True)
        try:
            turn.check_cancelled()
            before = BeforeToolCall(session=turn.session.id, tool=tool.name, arguments=arguments)
            if block := await turn.interruptible(run_hooks(turn.registry, before)):
                return Result(f"Blocked by a hook: {block.reason}", error=True)
        except Cancelled:
            return Result("Interrupted by the user before it started.", error=True)
        context = self.context(prepared.call.id)
        context = replace(
            context,
            caller=_noting(context.caller, actions),
            on_output=lambda text: turn.post(lambda: self._output(prepared.call.id, text)),
        )
        result = await invoke(tool, context, arguments)
        after = AfterToolCall(session=turn.session.id, tool=tool.name, arguments=arguments, result=result)
        await run_hooks(turn.registry, after)
        return result

    def _output(self, call_id: str, text: str) -> None:
        # A flood is dropped rather than queued for a slow front end. The result has its head and tail.
        if self.turn.events.qsize() < _MOST_UNREAD_EVENTS:
            self.emit(ToolOutput(call_id, text))


def _noting(caller: Caller, actions: list[int]) -> Caller:
    def on_action(record: "Record") -> None:
        if record.id is not None:
            actions.append(record.id)
        caller.on_action(record)

    return replace(caller, on_action=on_action)
