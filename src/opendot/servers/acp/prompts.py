"""One prompt: its turn or command is begun, told to the editor, and has its questions put."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import acp
from acp import RequestError, schema
from pydantic import ValidationError

from opendot.agent import events
from opendot.agent.agent import Agent
from opendot.errors import OpendotError
from opendot.servers import commands
from opendot.servers.acp import incoming, updates
from opendot.servers.runs import Run
from opendot.servers.sessions import Sessions
from opendot.servers.wire import Approval, Input
from opendot.workspace.caller import Answer

_STOP_REASONS: dict[events.StopReason, schema.StopReason] = {
    "done": "end_turn",
    "error": "end_turn",
    "interrupted": "cancelled",
    "budget_exceeded": "max_tokens",
    "token_limit": "max_tokens",
    "step_limit": "max_turn_requests",
}


class _Asked(Input):
    """`_meta.opendot` of a prompt, for a client that wants opendot's own events rather than updates."""

    events: bool = False
    ask: bool = True
    context: str = ""


async def respond(
    editor: acp.Client, sessions: Sessions, agent: Agent, blocks: Sequence[object], meta: object
) -> schema.StopReason:
    # Nothing here waits before the turn is started, so a cancel that follows at once finds it.
    message, asked = incoming.message(blocks), _Asked.model_validate(meta or {})
    if not asked.events and (command := commands.command_in(message.text)):
        run = commands.begin(sessions, agent, *command)
    else:
        context = "\n\n".join(filter(None, [*message.context, asked.context]))
        run = sessions.start(
            agent, message.text, ask=asked.ask, context=context, attachments=message.attachments
        )
    outcome = await _follow(editor, run, agent, raw=asked.events)
    if outcome is None:
        return "cancelled" if run.cut_short else "end_turn"
    if outcome.stop_reason == "error" and not asked.events:
        raise OpendotError(outcome.message, outcome.hint)
    return _STOP_REASONS[outcome.stop_reason]


async def tell(editor: acp.Client, session_id: str, *news: Any) -> None:
    for update in news:
        await editor.session_update(session_id=session_id, update=update)


async def _follow(editor: acp.Client, run: Run, agent: Agent, *, raw: bool) -> events.TurnFinished | None:
    id, translation, outcome = agent.session.id, updates.Updates(agent), None
    asking: list[asyncio.Future[None]] = []
    try:
        async for item in run:
            if isinstance(item, Approval):
                # Beside the stream, so that a cancelled turn ends even if the editor never answers.
                asking.append(asyncio.ensure_future(_ask(editor, run, id, item)))
            elif isinstance(item, events.Event):
                outcome = item if isinstance(item, events.TurnFinished) else outcome
                if raw:
                    await editor.ext_notification("opendot/event", {"sessionId": id, "event": item.as_json()})
                else:
                    await tell(editor, id, *await translation.of(item))
    finally:
        for task in asking:
            task.cancel()
        await run.stop()
    return outcome


async def _ask(editor: acp.Client, run: Run, session_id: str, approval: Approval) -> None:
    call, options = updates.question(approval)
    answer = None
    try:
        with suppress(RequestError, ValidationError, ConnectionError):
            reply = await editor.request_permission(
                session_id=session_id, tool_call=call, options=options, opendot=approval.model_dump()
            )
            picked = getattr(reply.outcome, "option_id", "no")
            words = (reply.field_meta or {}).get("message", "")
            answer = Answer(next((c for c in approval.choices if c == picked), "no"), str(words))
    finally:
        run.answer(approval.id, answer)
