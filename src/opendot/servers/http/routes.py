"""The routes of the HTTP API."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from pydantic import Field

from opendot.agent.agent import Agent
from opendot.agent.events import Event
from opendot.agent.model import ModelInfo
from opendot.agent.threads import in_thread
from opendot.errors import UsageError
from opendot.servers import offers
from opendot.servers.http.replies import EventStream, hung_up
from opendot.servers.ledger.operations import Diff, Id, Log, Operation, R, Redo, Show, Undo
from opendot.servers.ledger.replies import Diffs, Moved, Timeline
from opendot.servers.sessions import Described, Listed, Options, Sessions
from opendot.servers.wire import Approval, Decision, Input, NotFound, attachment, encodable
from opendot.workspace.caller import Caller

_EVENT = {
    "type": "object",
    "properties": {"data": {"type": "string", "contentMediaType": "application/json"}},
}
STREAM: dict[int | str, dict[str, Any]] = {200: {"content": {"text/event-stream": {"schema": _EVENT}}}}


class Media(Input):
    media_type: str
    """An image's or a video's."""
    data: str
    """Base64."""


class Message(Input):
    text: str
    """May start with /skill and mention @paths."""
    context: str = ""
    """Added as it is."""
    attachments: list[Media] = Field(default=[], max_length=100)
    ask: bool = True
    """False declines whatever needs an approval, rather than wait for one."""


class Steering(Input):
    text: str


async def held(request: Request) -> Sessions:
    sessions: Sessions = request.app.state.sessions
    return sessions


Held = Annotated[Sessions, Depends(held)]


async def named(sessions: Held, id: str) -> Agent:
    return await sessions.get(id)


Named = Annotated[Agent, Depends(named)]

router = APIRouter()


@router.get("/sessions", tags=["sessions"])
async def list_sessions(sessions: Held) -> list[Listed]:
    """The open and the saved ones, latest first."""
    return await sessions.listed()


@router.post("/sessions", tags=["sessions"], status_code=201)
async def create_session(sessions: Held, options: Options | None = None) -> Described:
    """A new conversation."""
    return sessions.described(await sessions.create(options))


@router.get("/sessions/{id}", tags=["sessions"])
async def get_session(sessions: Held, agent: Named) -> Described:
    """A saved session is loaded by any request that names it."""
    return sessions.described(agent)


@router.patch("/sessions/{id}", tags=["sessions"])
async def change_session(sessions: Held, agent: Named, options: Options) -> Described:
    """Switches its model, persona or plan mode, or names it."""
    sessions.configure(agent, options)
    return sessions.described(agent)


@router.post("/sessions/{id}/close", tags=["sessions"], status_code=204)
async def close_session(sessions: Held, agent: Named) -> None:
    """Stops its turn and frees it. What was said stays saved."""
    await sessions.close(agent.session.id)


@router.get("/sessions/{id}/events", tags=["sessions"])
async def replay_session(agent: Named) -> list[dict[str, Any]]:
    """The conversation so far, as events."""
    return [encodable(event.as_json()) for event in agent.replay()]


@router.get("/sessions/{id}/tools", tags=["sessions"])
async def list_session_tools(agent: Named) -> list[offers.Tool]:
    """What the model can call under this session's persona."""
    return offers.tools(agent)


@router.post("/sessions/{id}/messages", tags=["turns"], response_class=Response, responses=STREAM)
async def send_message(sessions: Held, agent: Named, message: Message) -> EventStream:
    """Runs one turn and streams its events, the last being `turn_finished`.

    After an `approval` event the turn waits for an answer. Closing the stream interrupts the turn.
    """
    attachments = [attachment(media.media_type, media.data) for media in message.attachments]
    run = sessions.start(
        agent, message.text, ask=message.ask, context=message.context, attachments=attachments
    )

    async def frames() -> AsyncGenerator[str, None]:
        async for item in run:
            if isinstance(item, Approval):
                yield f"event: approval\ndata: {item.model_dump_json()}\n\n"
            elif isinstance(item, Event):
                yield f"event: {item.__struct_config__.tag}\ndata: {item.to_json()}\n\n"

    return EventStream(frames(), run.stop)


@router.get("/sessions/{id}/approvals", tags=["turns"])
async def list_approvals(sessions: Held, agent: Named) -> list[Approval]:
    """What the turn is waiting for."""
    run = sessions.running(agent)
    return [question for question in run.waiting if isinstance(question, Approval)] if run else []


@router.post("/sessions/{id}/approvals/{approval}", tags=["turns"], status_code=204)
async def answer_approval(sessions: Held, agent: Named, approval: str, decision: Decision) -> None:
    """The turn's stream then goes on."""
    run, waiting = sessions.running(agent), await list_approvals(sessions, agent)
    if not (run and any(each.id == approval for each in waiting) and run.answer(approval, decision.answer)):
        raise NotFound("No such approval is waiting.", "It was answered, or its turn has ended.")


@router.post("/sessions/{id}/steer", tags=["turns"])
async def steer_turn(agent: Named, steering: Steering) -> dict[str, bool]:
    """Adds to the running turn. `taken` is false if none is running."""
    return {"taken": agent.steer(steering.text)}


@router.post("/sessions/{id}/cancel", tags=["turns"])
async def cancel_turn(sessions: Held, agent: Named) -> dict[str, bool]:
    """A command is stopped, and any other change is completed first. `cancelled` is false if no turn runs."""
    return {"cancelled": sessions.cancel(agent)}


@router.get("/models", tags=["choices"])
async def list_models(sessions: Held) -> list[ModelInfo]:
    """The server's own, those of local servers, and those whose provider has a key."""
    return await in_thread(lambda: offers.models(sessions.agent))


@router.get("/personas", tags=["choices"])
async def list_personas(sessions: Held) -> list[offers.Persona]:
    """The shipped ones, the user's and the project's."""
    return offers.personas(sessions.agent)


@router.get("/tools", tags=["choices"])
async def list_tools(sessions: Held) -> list[offers.Tool]:
    """All that the model can call."""
    return offers.tools(sessions.agent)


async def _perform(operation: Operation[R], request: Request) -> R:
    """An undo that still waits for the lock when its client gives up must not happen later, unseen."""
    if request.method == "POST" and request.query_params:  # passing over them would undo something else
        raise UsageError(
            "This route takes no query, so nothing was done.", "Send the arguments as a JSON body."
        )
    sessions = await held(request)
    caller, gone = Caller(plan=sessions.agent.plan), asyncio.ensure_future(hung_up(request.receive))
    gone.add_done_callback(lambda _: caller.cancel.set())
    try:
        return await sessions.perform(operation, caller)
    finally:
        gone.cancel()


@router.get("/log", tags=["ledger"], description=Log.__doc__)
async def log(request: Request, query: Annotated[Log, Query()]) -> Timeline:
    return await _perform(query, request)


@router.get("/actions/{id}", tags=["ledger"], description=Show.__doc__)
async def show(request: Request, id: Annotated[Id, Path()]) -> Diffs:
    return await _perform(Show(id=id), request)


@router.post("/diff", tags=["ledger"], description=Diff.__doc__)
async def diff(request: Request, which: Diff | None = None) -> Diffs:
    return await _perform(which or Diff(), request)


@router.post("/undo", tags=["ledger"], description=Undo.__doc__)
async def undo(request: Request, which: Undo | None = None) -> Moved:
    return await _perform(which or Undo(), request)


@router.post("/redo", tags=["ledger"], description=Redo.__doc__)
async def redo(request: Request, which: Redo | None = None) -> Moved:
    return await _perform(which or Redo(), request)
