"""Discovery and runs."""

from collections.abc import AsyncGenerator
from typing import Any

from ag_ui import core
from ag_ui.encoder import EventEncoder
from fastapi import APIRouter, Response

from opendot import __version__
from opendot.servers import offers
from opendot.servers.http.agui.threads import Threads
from opendot.servers.http.replies import EventStream
from opendot.servers.http.routes import STREAM
from opendot.servers.sessions import Sessions


def agui_router(sessions: Sessions) -> APIRouter:
    router, threads = APIRouter(tags=["ag-ui"]), Threads(sessions)

    @router.get("/agui")
    async def discover() -> dict[str, Any]:
        """The agent's AG-UI capabilities, with its tools."""
        tools = [core.Tool(**tool.model_dump(exclude={"effect"})) for tool in offers.tools(sessions.agent)]
        capabilities = core.AgentCapabilities(
            identity=core.IdentityCapabilities(
                name="opendot", description="An agent whose work can be undone.", version=__version__
            ),
            transport=core.TransportCapabilities(streaming=True),
            tools=core.ToolsCapabilities(
                supported=True, items=tools, parallel_calls=True, client_provided=True
            ),
            state=core.StateCapabilities(snapshots=True, deltas=True),
            reasoning=core.ReasoningCapabilities(supported=True, streaming=True),
            human_in_the_loop=core.HumanInTheLoopCapabilities(
                supported=True, approvals=True, interrupts=True, approve_with_edits=False
            ),
        )
        return capabilities.model_dump(by_alias=True)

    @router.post("/agui", response_class=Response, responses=STREAM)
    async def run(given: core.RunAgentInput) -> EventStream:
        """One AG-UI run. A turn takes one more for each approval and each round of front-end tools."""
        thread = await threads.claim(given.thread_id)

        async def frames() -> AsyncGenerator[str, None]:
            async for event in thread.run(given):
                yield EventEncoder().encode(event)

        return EventStream(frames(), thread.release)

    return router
