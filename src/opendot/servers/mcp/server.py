"""MCP's requests: a tool call is followed to its end, with its progress and its questions."""

import itertools
from dataclasses import dataclass, field
from typing import Any

import anyio
from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.types import CallToolRequestParams, CallToolResult, InputRequiredResult
from pydantic import ValidationError

from opendot import __version__
from opendot.agent import events
from opendot.agent.agent import Agent
from opendot.agent.threads import in_thread
from opendot.errors import OpendotError, UsageError
from opendot.servers.mcp.tools import Tools, answer
from opendot.servers.runs import Item, Run
from opendot.servers.sessions import Sessions
from opendot.servers.stdio import live
from opendot.servers.wire import Approval, Problem, encodable
from opendot.settings import Settings
from opendot.workspace.caller import Answer

_INSTRUCTIONS = (
    "Whatever shell, write and edit change in {root} is recorded, and undo takes it back, so prefer them to "
    "other ways of changing files there. log lists the actions and diff previews an undo. run_task hands a "
    "whole task to opendot's own agent."
)
_CAN_ASK = types.ClientCapabilities(
    elicitation=types.ElicitationCapability(form=types.FormElicitationCapability())
)


@dataclass
class _Call:
    """A tool call, which under the newer protocol spans one request for each question."""

    name: str
    arguments: dict[str, Any]
    run: Run
    steps: "itertools.count[int]" = field(default_factory=lambda: itertools.count(1))


class McpServer:
    def __init__(self, agent: Agent) -> None:
        self._sessions = Sessions(agent)
        self._tools = Tools(self._sessions)
        self._paused: dict[str, _Call] = {}
        self.server: Server[Any] = Server(
            "opendot",
            version=__version__,
            instructions=encodable(_INSTRUCTIONS.format(root=agent.workspace.root)),
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )

    async def close(self) -> None:
        await self._sessions.close_all()

    async def _list_tools(self, *_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=self._tools.listed())

    async def _call_tool(
        self, request: ServerRequestContext[Any], params: CallToolRequestParams
    ) -> CallToolResult | InputRequiredResult:
        try:
            call = self._resume(params) if params.request_state else self._begin(params)
            return await self._follow(call, request)
        except OpendotError as error:
            return answer(Problem.of(error).text, error=True)

    def _begin(self, params: CallToolRequestParams) -> _Call:
        name, arguments = params.name, params.arguments or {}
        run = self._sessions.spawn(self._tools.work(name, arguments))
        run.task.add_done_callback(lambda _: self._forget(run))
        return _Call(name, arguments, run)

    def _forget(self, run: Run) -> None:
        self._paused = {id: call for id, call in self._paused.items() if call.run is not run}

    def _resume(self, params: CallToolRequestParams) -> _Call:
        id = params.request_state or ""
        call = self._paused.get(id)
        if not call or (call.name, call.arguments) != (params.name, params.arguments or {}):
            raise UsageError(
                "That question is not open for this call, so nothing ran.", "Call the tool again."
            )
        del self._paused[id]
        call.run.answer(id, _answer((params.input_responses or {}).get("approval")))
        return call

    async def _follow(
        self, call: _Call, request: ServerRequestContext[Any]
    ) -> CallToolResult | InputRequiredResult:
        session, run, paused = request.session, call.run, False
        try:
            async for item in run:
                if not isinstance(item, Approval):
                    if message := _progress(item):
                        await session.report_progress(next(call.steps), message=message)
                elif not session.check_client_capability(_CAN_ASK):
                    run.answer(item.id, None)
                elif session.can_send_request:
                    try:
                        reply = await session.elicit_form(item.text, _form(item), request.request_id)
                    except (MCPError, ValidationError):
                        reply = None
                    run.answer(item.id, _answer(reply))
                else:
                    self._paused[item.id], paused = call, True
                    run.pause()
                    form = types.ElicitRequestFormParams(message=item.text, requested_schema=_form(item))
                    asked = types.ElicitRequest(params=form)
                    return InputRequiredResult(input_requests={"approval": asked}, request_state=item.id)
            result = answer("Interrupted.", error=True) if run.task.cancelled() else run.task.result()
            assert isinstance(result, CallToolResult)
            return result
        finally:
            if not paused:
                with anyio.CancelScope(shield=True):
                    await run.stop()


def _progress(item: Item) -> str | None:
    match item:
        case events.ModelStarted():
            return "Thinking"
        case events.ToolStarted(name=name, subject=subject):
            return f"{name} {subject}".rstrip()[:200]
        case events.Notice(text) | events.Retrying(text):
            return text
        case events.Delegated(event=event):
            return _progress(event)
    return None


def _form(approval: Approval) -> dict[str, Any]:
    choices = [{"const": choice, "title": approval.label(choice)} for choice in approval.choices]
    choice = {"type": "string", "title": "Answer", "oneOf": choices, "default": "once"}
    return {"type": "object", "properties": {"choice": choice}}


def _answer(reply: object) -> Answer | None:
    if not isinstance(reply, types.ElicitResult):
        return None
    match (reply.content or {}).get("choice", "once") if reply.action == "accept" else "no":
        case "once" | "session" | "always" as choice:
            return Answer(choice)
    return Answer("no")


def serve(settings: Settings) -> None:
    # The model is not loaded until `run_task` needs it, since many clients use only the tools.
    agent = Agent(settings=settings, preload=False)
    translator = McpServer(agent)

    async def listen() -> None:
        async with stdio_server() as (reading, writing):
            agent.workspace.prepare()
            server = translator.server
            await server.run(reading, writing, server.create_initialization_options())

    async def close() -> None:
        await translator.close()
        await in_thread(agent.close)

    live(listen, close)
