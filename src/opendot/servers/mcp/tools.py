"""The tools that the MCP server offers, and what a call of each does."""

import asyncio
import base64
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from mcp import MCPError, types
from mcp.types import CallToolResult
from pydantic import ValidationError

from opendot.agent import events
from opendot.agent.threads import in_thread
from opendot.errors import UsageError
from opendot.history.records import label
from opendot.servers.ledger.operations import OPERATIONS, Operation, Redo, Selection, Undo
from opendot.servers.ledger.replies import abridged
from opendot.servers.runs import Run
from opendot.servers.sessions import Sessions
from opendot.servers.wire import Approval, Input, encodable, why_it_stopped, wrong_fields
from opendot.tools.hooks import AfterToolCall, BeforeToolCall, run_hooks
from opendot.tools.invoke import invoke
from opendot.tools.tool import Context, Tool
from opendot.workspace.caller import Answer, Caller, Question
from opendot.workspace.shell.output import cap

_BUILT_IN = ("shell", "job", "read", "write", "edit", "grep", "glob", "write_todos", "read_todos")
_READ_ONLY = ("read", "grep", "glob", "read_todos", "log", "show", "diff")
_LATELY = 100

Work = Callable[[Run], Awaitable[CallToolResult]]


class Task(Input):
    """Give a whole task to opendot's agent, which works in the workspace. undo with turn=true takes it back."""

    prompt: str
    session: str | None = None
    """The session_id of an earlier task, to continue its conversation."""
    plan: bool | None = None
    """Read only: change nothing. If left out, an earlier task's session stays as it was."""


class Tools:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions, self._agent = sessions, sessions.agent
        self._seen: dict[Any, bytes] = {}
        self._own = {self._agent.session.id}
        """The sessions of this client: one for its direct calls, and one for each task."""
        self._undid_for: set[str] = set()
        """An undo is recorded under the session that it names, which may be another's."""

    def _built_in(self) -> dict[str, Tool]:
        return {tool.name: tool for tool in self._agent.tools if tool.name in _BUILT_IN}

    def listed(self) -> list[types.Tool]:
        kinds: dict[str, type[Input]] = {"run_task": Task, **OPERATIONS}
        schemas = {name: kind.model_json_schema() for name, kind in kinds.items()}
        for name, tool in self._built_in().items():
            schemas[name] = {**tool.parameters, "description": tool.description}
        return [
            types.Tool(
                name=name,
                description=schema.pop("description"),
                input_schema=schema,
                annotations=types.ToolAnnotations(read_only_hint=name in _READ_ONLY),
            )
            for name, schema in schemas.items()
        ]

    def work(self, name: str, arguments: dict[str, Any]) -> Work:
        """What that call is to do. Nothing runs yet."""
        try:
            if name == "run_task":
                return partial(self._run_task, Task.model_validate(arguments))
            if name in OPERATIONS:
                return partial(self._operate, OPERATIONS[name].model_validate(arguments))
        except ValidationError as error:
            raise UsageError(f"Wrong arguments, so nothing ran. {wrong_fields(error.errors())}") from None
        if tool := self._built_in().get(name):
            return partial(self._invoke, tool, arguments)
        raise MCPError(types.INVALID_PARAMS, f"There is no tool {name!r}.")

    async def _run_task(self, task: Task, run: Run) -> CallToolResult:
        sessions = self._sessions
        agent = await (sessions.get(task.session) if task.session else sessions.create())
        sessions.check_idle(agent)
        agent.plan = (agent.plan if task.plan is None else task.plan) or self._agent.plan
        self._own.add(agent.session.id)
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
        return answer(text, data, error=outcome.stop_reason != "done")

    async def _operate(self, operation: Operation[Any], run: Run) -> CallToolResult:
        workspace = self._agent.workspace
        if isinstance(operation, Selection | Redo) and not (operation.id or operation.session):
            session = await in_thread(partial(self._meant_session, operation))
            operation = operation.model_copy(update={"session": session})
        reply = await operation.perform(workspace, self._caller(run, on_notice=run.notify))
        if isinstance(operation, Undo) and operation.session:
            self._undid_for.add(operation.session)
        text, limit = workspace.mask(reply.text), workspace.settings.max_tool_output
        # Some clients give their model the structured form, so the limit holds for that too.
        data = reply.model_dump(mode="json") if len(reply.model_dump_json()) <= limit else None
        return answer(cap(text, limit, workspace.shell.scratch) if len(text) > limit else text, data)

    def _meant_session(self, which: Selection | Redo) -> str | None:
        """The session that a plain undo or redo means, so that it spares what others have done in the same folder.

        None if this client has done nothing, as after a restart: then it means the workspace's last.
        """
        if isinstance(which, Selection) and which.paths:
            return None
        for last in (_LATELY, None):  # the whole ledger is slow to read, and seldom needed
            records = self._agent.workspace.log(all=True, last=last, most_changes=1)
            own = [r for r in records if r.id is not None and r.session in self._own]
            if isinstance(which, Redo) or getattr(which, "redo", False):
                sessions, redone = self._own | self._undid_for, {r.takes_back for r in records}
                undos = [r for r in records if r.kind == "undo" and not r.held and r.session in sessions]
                own, standing = own + undos, [r for r in undos if r.position not in redone]
            else:
                standing = [
                    r for r in own if r.state == "applied" and r.changes and (r.turn or not which.turn)
                ]
            if standing:
                return standing[-1].session
        return self._agent.session.id if own else None

    async def _invoke(self, tool: Tool, arguments: dict[str, Any], run: Run) -> CallToolResult:
        agent, registry = self._agent, self._agent.registry
        before = BeforeToolCall(session=agent.session.id, tool=tool.name, arguments=arguments)
        if block := await run_hooks(registry, before):
            return answer(f"Blocked by a hook: {block.reason}", error=True)
        notices: list[str] = []
        caller = self._caller(run, on_notice=notices.append)
        context = Context(
            workspace=agent.workspace, caller=caller, registry=registry, seen=self._seen, vision=True
        )
        result = await invoke(tool, context, arguments)
        after = AfterToolCall(session=agent.session.id, tool=tool.name, arguments=arguments, result=result)
        await run_hooks(registry, after)
        reply = answer("\n".join([result.text, *(f"[{text}]" for text in notices)]), error=result.error)
        for image in result.attachments:
            data = base64.b64encode(image.data).decode()
            reply.content.append(types.ImageContent(type="image", data=data, mime_type=image.media_type))
        return reply

    def _caller(self, run: Run, **fields: Any) -> Caller:
        loop = asyncio.get_running_loop()

        def ask(question: Question) -> Answer | None:
            return asyncio.run_coroutine_threadsafe(run.approve(question), loop).result()

        return self._agent.caller(by_model=True, plan=self._agent.plan, approve=ask, **fields)


def answer(text: str, data: dict[str, Any] | None = None, *, error: bool = False) -> CallToolResult:
    content = types.TextContent(type="text", text=encodable(text))
    return CallToolResult(content=[content], structured_content=data, is_error=error)
