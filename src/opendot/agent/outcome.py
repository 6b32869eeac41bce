"""The frame around a turn: however its work ends, one `TurnFinished` says how."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from opendot.agent import prompt
from opendot.agent.budget import LimitReached
from opendot.agent.events import Notice, StopReason, TurnFinished, TurnStarted
from opendot.agent.messages import note
from opendot.agent.session_file import Ended
from opendot.agent.telemetry import log, span
from opendot.agent.turn import Turn
from opendot.errors import Cancelled, OpendotError
from opendot.tools.hooks import AfterTurn, BeforeTurn, run_hooks


async def play(turn: Turn, text: str, work: Callable[[], Awaitable[object]]) -> None:
    session, started = turn.session, time.monotonic()
    turn.number, turn.budget.steps = session.last_turn + 1, 0
    turn.emit(TurnStarted(session.id, turn.number, text))
    with span("invoke_agent", "opendot", {"gen_ai.conversation.id": session.id}) as attributes:
        reason, problem = await _attempt(turn, text, work)
        attributes["opendot.stop_reason"] = reason
        if reason == "error":
            attributes["error.type"] = type(problem).__name__
        after = AfterTurn(session=session.id, prompt=text, response=turn.response, stop_reason=reason)
        await run_hooks(turn.registry, after)
    for notice in turn.registry.take_notices():
        turn.emit(Notice(notice))
    outcome = TurnFinished(
        session_id=session.id,
        turn=turn.number,
        response=turn.response,
        stop_reason=reason,
        usage=turn.usage,
        seconds=time.monotonic() - started,
        actions=tuple(turn.actions),
        unanswered=tuple(turn.unanswered),
        unread=tuple(steering.text for steering in turn.take_steering(last=True)),
        message=problem.message if problem else "",
        hint=problem.hint if problem else "",
    )
    if session.last_turn == turn.number:
        with suppress(OpendotError):  # a session with no end is read as interrupted
            if reason == "interrupted":
                session.add(note(prompt.INTERRUPTED))
            session.add(Ended(outcome))
    await turn.forget(again=True)  # the outcome repeats the turn's commands
    turn.emit(outcome)


async def _attempt(
    turn: Turn, text: str, work: Callable[[], Awaitable[object]]
) -> tuple[StopReason, OpendotError | None]:
    try:
        before = BeforeTurn(session=turn.session.id, prompt=text)
        if block := await turn.interruptible(run_hooks(turn.registry, before)):
            raise OpendotError(f"A hook blocked the turn: {block.reason}")
        for notice in turn.registry.take_notices():
            turn.emit(Notice(notice))
        await work()
    except (Cancelled, asyncio.CancelledError):
        return "interrupted", Cancelled("Interrupted.")
    except LimitReached as limit:
        return limit.reason, limit
    except OpendotError as error:
        return "error", error
    except Exception as error:
        log.exception("The turn failed")
        hint = f"The details are in {turn.workspace.settings.home / 'logs'}."
        return "error", OpendotError(turn.workspace.mask(f"The turn failed: {error!r}."), hint)
    return "done", None
