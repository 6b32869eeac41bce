"""The agent's events as AG-UI's."""

import json
import secrets
from collections.abc import Iterator
from typing import Any

from ag_ui import core

from opendot.agent import events
from opendot.servers.runs import ClientCall

Events = Iterator[core.BaseEvent]


class Translation:
    """For one turn, across all its runs. It keeps every message properly opened and closed."""

    def __init__(self) -> None:
        self.subagents: dict[str, dict[str, Any]] = {}
        self.open_calls: dict[str, str] = {}
        """The name of each call that has started and not finished."""
        self.answered: set[str] = set()
        """Calls whose result came from the client, which needs no copy."""
        self._message = _new_id()
        self._text: str | None = None
        self._reasoning: str | None = None
        self._spoke = False

    def of(self, event: events.Event | ClientCall) -> Events:
        match event:
            case events.ModelStarted():
                yield from self._next_message()
            case events.TextDelta(text) if text:
                yield from self._close_reasoning()
                if not self._text:
                    self._message = _new_id() if self._spoke else self._message
                    self._text, self._spoke = self._message, True
                    yield core.TextMessageStartEvent(message_id=self._text, role="assistant")
                yield core.TextMessageContentEvent(message_id=self._text, delta=text)
            case events.ReasoningDelta(text) if text:
                if not self._reasoning:
                    self._reasoning = _new_id()
                    yield core.ReasoningStartEvent(message_id=self._reasoning)
                    yield core.ReasoningMessageStartEvent(message_id=self._reasoning)
                yield core.ReasoningMessageContentEvent(message_id=self._reasoning, delta=text)
            case events.ModelFinished() | events.TurnFinished():
                yield from self.close()
            case events.ToolStarted(id, name, arguments) | ClientCall(id, name, arguments):
                yield from self._call(id, name, arguments)
            case events.ToolFinished(call_id=id, text=text, error=error):
                self.open_calls.pop(id, None)
                if id in self.subagents:
                    self.subagents[id] |= {"status": "failed" if error else "completed", "doing": ""}
                if id not in self.answered:
                    yield core.ToolCallResultEvent(
                        message_id=_new_id(), tool_call_id=id, content=text, role="tool"
                    )
            case events.Delegated(id, events.ToolStarted(name=name, subject=subject)) if id in self.subagents:
                self.subagents[id]["doing"] = f"{name} {subject}".rstrip()
            case events.Retrying():
                yield from self._next_message()
                yield _custom(event)
            case events.Notice() | events.ToolOutput() | events.Compacted():
                yield _custom(event)

    def close(self) -> Events:
        yield from self._close_reasoning()
        if self._text:
            yield core.TextMessageEndEvent(message_id=self._text)
            self._text = None

    def _next_message(self) -> Events:
        yield from self.close()
        self._message, self._spoke = _new_id(), False

    def _close_reasoning(self) -> Events:
        if self._reasoning:
            yield core.ReasoningMessageEndEvent(message_id=self._reasoning)
            yield core.ReasoningEndEvent(message_id=self._reasoning)
            self._reasoning = None

    def _call(self, id: str, name: str, arguments: dict[str, Any]) -> Events:
        if id in self.open_calls or id in self.answered:
            return
        self.open_calls[id] = name
        if name == "delegate":
            self.subagents[id] = {"task": arguments.get("task"), "status": "running", "doing": ""}
        yield core.ToolCallStartEvent(tool_call_id=id, tool_call_name=name, parent_message_id=self._message)
        yield core.ToolCallArgsEvent(tool_call_id=id, delta=json.dumps(arguments, ensure_ascii=False))
        yield core.ToolCallEndEvent(tool_call_id=id)


def _custom(event: events.Event) -> core.CustomEvent:
    data = event.as_json()
    return core.CustomEvent(name=f"opendot.{data.pop('type')}", value=data)


def _new_id() -> str:
    return secrets.token_hex(8)
