"""The agent's events as ACP session updates."""

from collections.abc import Sequence
from typing import Any

from acp import schema

from opendot.agent import events
from opendot.agent.agent import Agent
from opendot.agent.threads import in_thread
from opendot.agent.transcript import fenced
from opendot.errors import OpendotError
from opendot.history import git
from opendot.history.lines import is_text
from opendot.history.listing import listed
from opendot.servers.wire import Approval, encodable, visible, why_it_stopped
from opendot.tools.todos import Todo

_KINDS: dict[str, schema.ToolKind] = {
    **dict.fromkeys(["read", "skill"], "read"),
    **dict.fromkeys(["write", "edit"], "edit"),
    **dict.fromkeys(["grep", "glob", "codebase_search", "search_memory", "find_tools"], "search"),
    **dict.fromkeys(["shell", "job", "sql"], "execute"),
    **dict.fromkeys(["web_fetch", "web_search", "http_request"], "fetch"),
    **dict.fromkeys(["write_todos", "read_todos", "delegate"], "think"),
}
_MOST_DIFFS = 20
_LARGEST_DIFF = 2**20
_LIVE_OUTPUT = 4000


def _said(text: str) -> schema.AgentMessageChunk:
    return schema.AgentMessageChunk(content=schema.TextContentBlock(text=text))


def _plan(todos: Sequence[Todo]) -> schema.AgentPlanUpdate:
    entries = [
        schema.PlanEntry(content=todo.content, priority="medium", status=todo.status) for todo in todos
    ]
    return schema.AgentPlanUpdate(entries=entries)


def question(approval: Approval) -> tuple[schema.ToolCallUpdate, list[schema.PermissionOption]]:
    kinds: dict[str, schema.PermissionOptionKind] = {"once": "allow_once", "no": "reject_once"}
    options = [
        schema.PermissionOption(option_id=c, name=approval.label(c), kind=kinds.get(c, "allow_always"))
        for c in approval.choices
    ]
    # Never of the kind `read`, which some clients approve by themselves. Some show only the title.
    call = schema.ToolCallUpdate(
        tool_call_id=approval.call_id or approval.id,
        title=visible(approval.summary),
        kind="execute" if approval.tool == "shell" else "other",
        content=[_shown(approval.text)],
    )
    return call, options


def _shown(text: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(content=schema.TextContentBlock(text=fenced(text)))


class Updates:
    """For one turn, or for the replay of a session, which also tells what the user said."""

    def __init__(self, agent: Agent, *, replay: bool = False) -> None:
        self._agent, self._replay = agent, replay
        self._output: dict[str, str] = {}
        self._actions: dict[str, list[events.Action]] = {}

    async def of(self, event: events.Event) -> list[Any]:
        match event:
            case events.TurnStarted(text=text) | events.Steered(text=text) if self._replay:
                return [schema.UserMessageChunk(content=schema.TextContentBlock(text=text))]
            case events.TextDelta(text):
                return [_said(text)]
            case events.ReasoningDelta(text):
                return [schema.AgentThoughtChunk(content=schema.TextContentBlock(text=text))]
            case events.ToolStarted():
                return [self._started(event)]
            case events.ToolOutput(call_id, text):
                return [self._live(call_id, text)]
            case events.Delegated(call_id, events.ToolStarted(name=name, subject=subject)):
                return [self._live(call_id, f"{name} {subject}\n")]
            case events.ActionRecorded(call_id, action):
                self._actions.setdefault(call_id, []).append(action)
            case events.ToolFinished():
                return [await self._finished(event)]
            case events.TodosChanged(todos):
                return [_plan(todos)]
            case events.Notice(text):
                return [_aside(text)]
            case events.Retrying(reason):
                return [_aside(f"{reason} Starting this reply again.")]
            case events.Compacted(before, after):
                return [_aside(f"Compacted from {before:,} to {after:,} tokens.")]
            case events.TurnFinished():
                return self._ended(event)
        return []

    def _started(self, event: events.ToolStarted) -> schema.ToolCallStart:
        path = event.arguments.get("path")
        return schema.ToolCallStart(
            tool_call_id=event.call_id,
            title=event.subject if event.name == "shell" else f"{event.name} {event.subject}".rstrip(),
            name=event.name,
            kind=_KINDS.get(event.name, "other"),
            status="in_progress",
            raw_input=event.arguments,
            locations=[schema.ToolCallLocation(path=self._full(path))] if isinstance(path, str) else None,
        )

    def _live(self, call_id: str, text: str) -> schema.ToolCallProgress:
        """An update replaces the content, so only the tail is sent each time."""
        self._output[call_id] = tail = (self._output.get(call_id, "") + text)[-_LIVE_OUTPUT:]
        return schema.ToolCallProgress(tool_call_id=call_id, status="in_progress", content=[_shown(tail)])

    async def _finished(self, event: events.ToolFinished) -> schema.ToolCallProgress:
        self._output.pop(event.call_id, None)
        actions = self._actions.pop(event.call_id, [])
        diffs = await in_thread(lambda: self._diffs(actions)) if any(a.changes for a in actions) else []
        return schema.ToolCallProgress(
            tool_call_id=event.call_id,
            status="failed" if event.error else "completed",
            content=[_shown(event.text), *diffs],
            raw_output={"actions": list(event.actions)},
        )

    def _diffs(self, actions: list[events.Action]) -> list[schema.FileEditToolCallContent]:
        """From history, so that a command's changes show just as an edit's do."""
        found = {c.path: (a.id, c) for a in actions for c in a.changes if not git.part_of(c.path)}
        changes = [found[path] for path in listed(found) if path in found][:_MOST_DIFFS]
        diffs = []
        for id, change in changes:
            try:
                old, new = self._agent.workspace.versions(id, change.path)
            except OpendotError:  # its content has expired
                continue
            sides = [side for side in (old, new) if side is not None]
            whole = len(sides) == (2 if change.change == "modified" else 1)
            if whole and all(len(side) <= _LARGEST_DIFF and is_text(side) for side in sides):
                diff = schema.FileEditToolCallContent(
                    path=self._full(change.path),
                    old_text=None if old is None else old.decode(errors="replace"),
                    new_text=(new or b"").decode(errors="replace"),
                )
                diffs.append(diff)
        return diffs

    def _ended(self, outcome: events.TurnFinished) -> list[Any]:
        agent = self._agent
        # A live turn's failure is the error of its request instead.
        told = ("done", "interrupted") if self._replay else ("done", "interrupted", "error")
        updates: list[Any] = [] if outcome.stop_reason in told else [_aside(why_it_stopped(outcome))]
        if not self._replay:
            updates.append(schema.SessionInfoUpdate(title=encodable(agent.session.title)))
            used, window = agent.context_used
            if window:
                cost = schema.Cost(amount=agent.usage.cost_usd, currency="USD")
                updates.append(schema.UsageUpdate(used=used, size=window, cost=cost))
        return updates

    def _full(self, path: str) -> str:
        full: str = encodable(str(self._agent.workspace.root / path))
        return full


def _aside(text: str) -> schema.AgentMessageChunk:
    return _said(f"\n\n{fenced(text)}\n\n")
