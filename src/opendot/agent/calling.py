"""One model call, with everything that surrounds each: limits, hooks, retries and the trace."""

import asyncio
import itertools
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from inspect import isasyncgen

from opendot.agent.events import Event, ModelCall, Notice, Purpose, Retrying, Usage
from opendot.agent.model import Meter, Model, Reply, Request, TransientError
from opendot.agent.session_file import Called
from opendot.agent.telemetry import span
from opendot.agent.turn import Turn
from opendot.errors import OpendotError
from opendot.tools.hooks import AfterModelCall, BeforeModelCall, run_hooks
from opendot.tools.tool import Spending

ATTEMPTS = 5
_FIRST_DELAY = 0.5
_LONGEST_DELAY = 120


async def call_model(
    turn: Turn,
    model: Model,
    request: Request,
    purpose: Purpose,
    emit: Callable[[Event], None],
) -> tuple[Reply, ModelCall]:
    """Nothing in a reply is acted on until it is whole, so a retry never repeats an action."""
    name, session = model.info.name, turn.session.id
    before = BeforeModelCall(session=session, model=name, messages=request.messages)
    if block := await turn.interruptible(run_hooks(turn.registry, before)):
        raise OpendotError(f"A hook blocked the model call: {block.reason}")
    started = time.time()
    attempt = partial(_attempt, turn, model, request, purpose, emit)
    with span("chat", name, {"gen_ai.request.model": name, "opendot.purpose": purpose}) as attributes:
        reply = await turn.interruptible(_with_retries(turn, attempt, emit))
        usage = reply.usage
        attributes["gen_ai.usage.input_tokens"] = usage.input_tokens
        attributes["gen_ai.usage.output_tokens"] = usage.output_tokens
        attributes["opendot.cost_usd"] = usage.cost_usd
    call = _count(turn, name, purpose, started, usage, priced=reply.priced)
    after = AfterModelCall(
        session=session,
        model=name,
        text=reply.message.text,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cost_usd=usage.cost_usd,
    )
    await run_hooks(turn.registry, after)
    return reply, call


def count_spending(turn: Turn, spending: Spending) -> None:
    """Counts a model call that a tool made."""
    usage = Usage(spending.input_tokens, spending.output_tokens, cost_usd=spending.cost_usd or 0.0)
    with suppress(OpendotError):  # the tool's result fails to save too, and that ends the turn
        _count(turn, spending.model, "tool", spending.started, usage, priced=spending.cost_usd is not None)


def _count(
    turn: Turn, model: str, purpose: Purpose, started: float, usage: Usage, *, priced: bool
) -> ModelCall:
    call = ModelCall(
        model=model,
        purpose=purpose,
        turn=turn.number,
        started=started,
        seconds=time.time() - started,
        usage=usage,
        priced=priced,
    )
    turn.usage += usage
    turn.budget.spent += usage
    turn.session.add(Called(call))
    if not priced and (warning := turn.budget.unpriced(model)):
        turn.emit(Notice(warning))
    return call


async def _with_retries(
    turn: Turn, ask: Callable[[], Awaitable[Reply]], emit: Callable[[Event], None]
) -> Reply:
    for attempt in itertools.count(1):
        try:
            return await ask()
        except TransientError as error:
            delay = error.retry_after
            if delay is None:
                delay = _FIRST_DELAY * 2 ** (attempt - 1) * random.uniform(0.8, 1.2)
            if delay > _LONGEST_DELAY:
                raise OpendotError(
                    error.message, f"The provider asks for a wait of {delay:.0f} s."
                ) from error
            if attempt == ATTEMPTS:
                raise OpendotError(f"{error.message} It was tried {attempt} times.", error.hint) from error
            turn.budget.check_spending()
            emit(Retrying(error.message, attempt, delay))
            await asyncio.sleep(delay)
    raise AssertionError("unreachable")


async def _attempt(
    turn: Turn, model: Model, request: Request, purpose: Purpose, emit: Callable[[Event], None]
) -> Reply:
    """One that fails or is interrupted is paid for too, as far as the provider has reported."""
    stream, started, meter = model.stream(request), time.time(), None
    try:
        async for item in stream:
            if isinstance(item, Reply):
                meter = None
                return item
            if isinstance(item, Meter):
                meter = item
            else:
                emit(item)
    finally:
        if isasyncgen(stream):
            await stream.aclose()
        if meter and (usage := meter.read()).tokens:
            _count(turn, model.info.name, purpose, started, usage, priced=bool(usage.cost_usd))
    raise OpendotError(f"{model.info.name} ended its stream without a Reply.")
