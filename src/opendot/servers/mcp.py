"""`opendot serve mcp`: the whole agent as one tool, and the reversible tools for any other agent to use."""

import asyncio
import base64
import itertools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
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
from opendot.history.records import label
from opendot.servers.ledger import OPERATIONS, Operation, abridged
from opendot.servers.runs import Item, Run
from opendot.servers.sessions import Sessions
from opendot.servers.stdio import live
from opendot.servers.wire import Approval, Input, Problem, encodable, why_it_stopped
from opendot.settings import Settings
from opendot.tools.hooks import AfterToolCall, BeforeToolCall, run_hooks
from opendot.tools.invoke import invoke
from opendot.tools.tool import Context, Tool
from opendot.workspace.caller import Answer, Caller, Question
from opendot.workspace.shell.output import cap

TOOLS = ("shell", "job", "read", "write", "edit", "grep", "glob", "write_todos", "read_todos")
_READ_ONLY = ("read", "grep", "glob", "read_todos", "log", "show", "diff")
_INSTRUCTIONS = (
    "Whatever shell, write and edit change in {root} is recorded, and undo takes it back, so prefer them to "
    "other ways of changing files there. log lists the actions and diff previews an undo. run_task hands a "
    "whole task to opendot's own agent."
)
_CAN_ASK = types.ClientCapabilities(
    elicitation=types.ElicitationCapability(form=types.FormElicitationCapability())
)


class Task(Input):
    """Give a whole task to opendot's agent, which works in the workspace. undo with turn=true takes it back."""

    prompt: str
    session: str | None = None
    """The session_id of an earlier task, to continue its conversation."""
    plan: bool = False
    """Read only: change nothing."""


@dataclass
class _Call:
    """A tool call, which under the newer protocol spans one request for each question."""

    name: str
    arguments: dict[str, Any]
    run: Run
    steps: "itertools.count[int]" = field(default_factory=lambda: itertools.count(1))


class McpServer:
    def __init__(self, agent: Agent) -> None:
        self._agent, self._sessions = agent, Sessions(agent)
        self._seen: dict[Any, bytes] = {}
        self._runs: set[Run] = set()
        self._paused: dict[str, _Call] = {}
        self.server: Server[Any] = Server(
            "opendot",
            version=__version__,
            instructions=encodable(_INSTRUCTIONS.format(root=agent.workspace.root)),
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )

    async def close(self) -> None:
        await asyncio.gather(*(run.stop() for run in self._runs))
        await self._sessions.close_all()

    def _tools(self) -> dict[str, Tool]:
        return {tool.name: tool for tool in self._agent.tools if tool.name in TOOLS}

    async def _list_tools(self, *_: object) -> types.ListToolsResult:
        kinds: dict[str, type[Input]] = {"run_task": Task, **OPERATIONS}
        schemas = {name: kind.model_json_schema() for name, kind in kinds.items()}
        for name, tool in self._tools().items():
            schemas[name] = {**tool.parameters, "description": tool.description}
        tools = [
            types.Tool(
                name=name,
                description=schema.pop("description"),
                input_schema=schema,
                annotations=types.ToolAnnotations(read_only_hint=name in _READ_ONLY),
            )
            for name, schema in schemas.items()
        ]
        return types.ListToolsResult(tools=tools)

    async def _call_tool(
        self, request: ServerRequestContext[Any], params: CallToolRequestParams
    ) -> CallToolResult | InputRequiredResult:
        try:
            call = self._resume(params) if params.request_state else self._begin(params)
            return await self._follow(call, request)
        except ValidationError as error:
            wrong = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            return _result(f"Wrong arguments, so nothing ran. {wrong}", error=True)
        except OpendotError as error:
            return _result(Problem.of(error).text, error=True)

    def _begin(self, params: CallToolRequestParams) -> _Call:
        name, arguments = params.name, params.arguments or {}
        work: Callable[[Run], Awaitable[CallToolResult]]
        if name == "run_task":
            work = partial(self._run_task, Task.model_validate(arguments))
        elif name in OPERATIONS:
            work = partial(self._operate, OPERATIONS[name].model_validate(arguments))
        elif tool := self._tools().get(name):
            work = partial(self._invoke, tool, arguments)
        else:
            raise MCPError(types.INVALID_PARAMS, f"There is no tool {name!r}.")
        run = Run(work)
        self._runs.add(run)
        run.task.add_done_callback(lambda _: self._forget(run))
        return _Call(name, arguments, run)

    def _forget(self, run: Run) -> None:
        self._runs.discard(run)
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
            result = _result("Interrupted.", error=True) if run.task.cancelled() else run.task.result()
            assert isinstance(result, CallToolResult)
            return result
        finally:
            if not paused:
                with anyio.CancelScope(shield=True):
                    await run.stop()

    async def _run_task(self, task: Task, run: Run) -> CallToolResult:
        sessions = self._sessions
        agent = await (sessions.get(task.session) if task.session else sessions.create())
        sessions.check_idle(agent)
        agent.plan = task.plan or self._agent.plan
        notices = []
        try:
            turn = sessions.start(agent, task.prompt)
            async for item in turn:
                if isinstance(item, Approval):
                    turn.answer(item.id, await run.relay(item))
                elif isinstance(item, events.TurnFinished):
                    outcome = item
                elif isinstance(item, events.Event):
                    notices += [item.text] if isinstance(item, events.Notice) else []
                    await run.emit(item)
        finally:
            await sessions.close(agent.session.id)
        done = [f"{label(a.id)} {a.summary[:200]} ({a.state})" for a in outcome.actions]
        notes = [
            why_it_stopped(outcome),
            *notices,
            *outcome.unanswered,
            *done,
            f"session_id: {outcome.session_id}",
        ]
        text = "\n\n".join(filter(None, [outcome.response, "\n".join(f"[{note}]" for note in notes if note)]))
        data = outcome.as_json()
        data["actions"] = [abridged(action) for action in data["actions"]]
        return _result(text, data, error=outcome.stop_reason != "done")

    async def _operate(self, operation: Operation[Any], run: Run) -> CallToolResult:
        workspace = self._agent.workspace
        reply = await operation.perform(workspace, self._caller(run))
        text, limit = workspace.mask(reply.text), workspace.settings.max_tool_output
        # Some clients give their model the structured form, so the limit holds for that too.
        data = reply.model_dump(mode="json") if len(reply.model_dump_json()) <= limit else None
        return _result(cap(text, limit, workspace.shell.scratch) if len(text) > limit else text, data)

    async def _invoke(self, tool: Tool, arguments: dict[str, Any], run: Run) -> CallToolResult:
        agent, registry = self._agent, self._agent.registry
        before = BeforeToolCall(session=agent.session.id, tool=tool.name, arguments=arguments)
        if block := await run_hooks(registry, before):
            return _result(f"Blocked by a hook: {block.reason}", error=True)
        notices: list[str] = []
        caller = self._caller(run, on_notice=notices.append)
        context = Context(
            workspace=agent.workspace, caller=caller, registry=registry, seen=self._seen, vision=True
        )
        result = await invoke(tool, context, arguments)
        after = AfterToolCall(session=agent.session.id, tool=tool.name, arguments=arguments, result=result)
        await run_hooks(registry, after)
        reply = _result("\n".join([result.text, *(f"[{text}]" for text in notices)]), error=result.error)
        for image in result.attachments:
            data = base64.b64encode(image.data).decode()
            reply.content.append(types.ImageContent(type="image", data=data, mime_type=image.media_type))
        return reply

    def _caller(self, run: Run, **fields: Any) -> Caller:
        loop = asyncio.get_running_loop()

        def ask(question: Question) -> Answer | None:
            return asyncio.run_coroutine_threadsafe(run.approve(question), loop).result()

        return self._agent.caller(by_model=True, plan=self._agent.plan, approve=ask, **fields)


def _result(text: str, data: dict[str, Any] | None = None, *, error: bool = False) -> CallToolResult:
    content = types.TextContent(type="text", text=encodable(text))
    return CallToolResult(content=[content], structured_content=data, is_error=error)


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
