"""The ASGI application."""

import re
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, Response
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from opendot import __version__
from opendot.agent.agent import Agent
from opendot.errors import OpendotError, UsageError
from opendot.servers.http import page
from opendot.servers.http.checks import KnownPlaces, TokenAndSize, origin_of
from opendot.servers.http.replies import failure, refusal
from opendot.servers.http.routes import router
from opendot.servers.sessions import Sessions
from opendot.servers.wire import Problem, encodable, wrong_fields

MAX_BODY = 16 * 2**20
_FAILURES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "The request was wrong or refused, or cannot be met now."}
}


def create_app(
    agent: Agent,
    *,
    token: str,
    agui: bool = False,
    origins: Iterable[str] = (),
    hosts: Iterable[str] = (),
    max_body: int = MAX_BODY,
) -> FastAPI:
    """Each session is a sibling of `agent`, which the caller closes afterwards.

    `origins` are the web pages that may call it, and `hosts` the names it has besides its address.
    """
    if not re.fullmatch(r"[!-~]+", token):
        raise UsageError("The token must be printable ASCII with no spaces, since it travels in a header.")
    sessions = Sessions(agent)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await sessions.close_all()

    app = FastAPI(
        title="opendot",
        version=__version__,
        description="Every route but /health needs the header `Authorization: Bearer TOKEN`.",
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys([OpendotError, RequestValidationError, HTTPException], _explain),
    )
    app.state.sessions = sessions

    @app.get("/health", tags=["server"])
    async def health() -> dict[str, str]:
        """Needs no token."""
        return {"status": "ok"}

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return HTMLResponse(page.render(app.openapi()), headers={"Content-Security-Policy": page.POLICY})

    routers = [router]
    if agui:
        from opendot.servers.http.agui import agui_router

        routers.append(agui_router(sessions))
    for each in routers:
        # The dependency only describes the token. The middleware checks it, so that no route can miss it.
        app.include_router(each, dependencies=[Depends(HTTPBearer(auto_error=False))], responses=_FAILURES)

    # The last to be added is the first to see a request. A browser's preflight has no token.
    allowed = [origin_of(origin) for origin in origins]
    app.add_middleware(TokenAndSize, token, max_body)
    app.add_middleware(CORSMiddleware, allow_origins=allowed, allow_methods=["*"], allow_headers=["*"])
    app.add_middleware(KnownPlaces, list(hosts), allowed)
    return app


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, OpendotError):
        return failure(error)
    if isinstance(error, HTTPException):
        code = "not_found" if error.status_code == 404 else "usage"
        hint = (
            "/docs lists the routes. Those of AG-UI need --agui." if error.status_code in (404, 405) else ""
        )
        return refusal(error.status_code, code, f"{error.detail}.", hint, **(error.headers or {}))
    assert isinstance(error, RequestValidationError)
    hint = "A body is JSON, sent as application/json." if isinstance(error.body, bytes) else ""
    return refusal(422, "usage", encodable(wrong_fields(error.errors())), hint)
