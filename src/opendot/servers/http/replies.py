"""The two kinds of response that are not plain JSON models: a problem, and a stream of events."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress

from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from opendot.errors import OpendotError
from opendot.servers.runs import finish
from opendot.servers.wire import Problem

_STATUSES = {"usage": 400, "refused": 403, "not_found": 404}
_PING_SECONDS = 15


def refusal(status: int, code: str, message: str, hint: str = "", **headers: str) -> JSONResponse:
    body = Problem(code=code, message=message, hint=hint).model_dump()
    return JSONResponse(body, status, {name.replace("_", "-"): value for name, value in headers.items()})


def failure(error: OpendotError) -> JSONResponse:
    """Whatever is not the request's own fault is a 409: the workspace or session is in no state for it."""
    problem = Problem.of(error)
    return JSONResponse(problem.model_dump(), _STATUSES.get(problem.code, 409))


async def hung_up(receive: Receive) -> None:
    """Returns when the client has gone."""
    while (await receive())["type"] != "http.disconnect":
        pass


class EventStream(Response):
    """Server-sent events. `after` runs to its end however the stream ends, also if it never began."""

    media_type = "text/event-stream"

    def __init__(self, frames: AsyncGenerator[str, None], after: Callable[[], Awaitable[object]]) -> None:
        self._frames, self._after = frames, after
        self.status_code, self.background = 200, None
        self.init_headers({"Cache-Control": "no-store", "X-Accel-Buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(text: str, more: bool = True) -> None:
            await send({"type": "http.response.body", "body": text.encode(), "more_body": more})

        async def stream() -> None:
            await send(
                {"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers}
            )
            async with aclosing(self._frames) as frames:
                async for frame in frames:
                    await write(frame)

        async def wind_up() -> None:
            await asyncio.wait([streaming, gone])
            await self._after()

        streaming, gone = asyncio.ensure_future(stream()), asyncio.ensure_future(hung_up(receive))
        with suppress(OSError):  # how some servers say that the client has gone
            try:
                while True:
                    await asyncio.wait(
                        [streaming, gone], timeout=_PING_SECONDS, return_when="FIRST_COMPLETED"
                    )
                    if streaming.done() or gone.done():
                        break
                    await write(": ping\n\n")
            finally:
                streaming.cancel()
                gone.cancel()
                await finish(asyncio.ensure_future(wind_up()))
            if not streaming.cancelled():
                streaming.result()
                await write("", more=False)
