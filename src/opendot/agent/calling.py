"""One model call, with everything that surrounds each: limits, hooks, retries and the trace."""

import asyncio
import itertools
import random
import time
from collections.abc import Callable
from inspect import isasyncgen
from typing import Literal

from opendot.agent.events import Event, ModelCall, Notice, Retrying
from opendot.agent.journal import Called
from opendot.agent.model import Model, Reply, Request, TransientError
from opendot.agent.telemetry import span
from opendot.agent.turn import Turn
from opendot.errors import OpendotError
from opendot.tools.hooks import AfterModelCall, BeforeModelCall, run_hooks

ATTEMPTS = 5
_FIRST_DELAY = 0.5
_LONGEST_DELAY = 120


async def call_model(
    turn: Turn,
    model: Model,
    request: Request,
    purpose: Literal["step", "delegate", "compaction"],
    emit: Callable[[Event], None],
) -> tuple[Reply, ModelCall]:
    """Nothing in a reply is acted on until it is whole, so a retry never repeats an action."""
    name, session = model.info.name, turn.session.id
    before = BeforeModelCall(session=session, model=name, messages=request.messages)
    if block := await turn.interruptible(run_hooks(turn.registry, before)):
        raise OpendotError(f"A hook blocked the model call: {block.reason}")
    started = time.time()
    with span("chat", name, {"gen_ai.request.model": name, "opendot.purpose": purpose}) as attributes:
        reply = await turn.interruptible(_with_retries(model, request, emit))
        usage = reply.usage
        attributes["gen_ai.usage.input_tokens"] = usage.input_tokens
        attributes["gen_ai.usage.output_tokens"] = usage.output_tokens
        attributes["opendot.cost_usd"] = usage.cost_usd
    call = ModelCall(
        model=name,
        purpose=purpose,
        turn=turn.number,
        started=started,
        seconds=time.time() - started,
        usage=usage,
        priced=reply.priced,
    )
    turn.usage += usage
    turn.budget.spent += usage
    turn.session.add(Called(call))
    if not reply.priced and (warning := turn.budget.unpriced(name)):
        turn.emit(Notice(warning))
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


async def _with_retries(model: Model, request: Request, emit: Callable[[Event], None]) -> Reply:
    for attempt in itertools.count(1):
        try:
            return await _attempt(model, request, emit)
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
            emit(Retrying(error.message, attempt, delay))
            await asyncio.sleep(delay)
    raise AssertionError("unreachable")


async def _attempt(model: Model, request: Request, emit: Callable[[Event], None]) -> Reply:
    stream = model.stream(request)
    try:
        async for item in stream:
            if isinstance(item, Reply):
                return item
            emit(item)
    finally:
        if isasyncgen(stream):
            await stream.aclose()
    raise OpendotError(f"{model.info.name} ended its stream without a Reply.")
