"""The one stream of events that every front end translates.

A turn is `TurnStarted`, any number of steps, and always a `TurnFinished`, also when it fails or is
interrupted. A step is `ModelStarted`, deltas and `ModelFinished`, then a `ToolStarted` and a `ToolFinished`
for each call that was run. Calls that only read overlap, so match their events by `call_id`.
"""

import json
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from opendot.tools.todos import Todo

if TYPE_CHECKING:
    from opendot.history.records import Record

StopReason = Literal["done", "interrupted", "error", "budget_exceeded", "token_limit", "step_limit"]
Purpose = Literal["step", "delegate", "compaction", "tool"]


class Usage(msgspec.Struct, frozen=True):
    """`input_tokens` includes `cached_tokens`. A model with no known price costs nothing."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost_usd: float = 0.0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            self.cost_usd + other.cost_usd,
        )


class ModelCall(msgspec.Struct, frozen=True, kw_only=True):
    """One line of the trace. `started` is in seconds since the epoch."""

    model: str
    purpose: Purpose
    turn: int
    started: float
    seconds: float
    usage: Usage
    priced: bool


class Change(msgspec.Struct, frozen=True):
    path: str
    change: str


class Action(msgspec.Struct, frozen=True, kw_only=True):
    """An action, with the fields that `opendot log --json` has. `Workspace.show(id)` has its diff."""

    id: int
    kind: str
    summary: str
    time: str
    state: str
    reversible: bool
    changes: tuple[Change, ...] = ()
    escapes: tuple[str, ...] = ()
    seconds: float = 0.0
    exit_status: int | None = None
    approved_by: str | None = None
    refusal: str | None = None
    fence: str | None = None

    @classmethod
    def of(cls, record: "Record") -> "Action":
        return msgspec.convert(record.as_json(), cls)


class _Event(msgspec.Struct, frozen=True, tag_field="type"):
    def as_json(self) -> dict[str, Any]:
        """Plain data, with the kind of event under `type`."""
        data: dict[str, Any] = msgspec.to_builtins(self)
        return data

    def to_json(self) -> str:
        """One line of ASCII, whatever bytes a file name holds."""
        return json.dumps(self.as_json())


class TurnStarted(_Event, frozen=True, tag="turn_started"):
    session_id: str
    turn: int
    text: str


class Steered(_Event, frozen=True, tag="steered"):
    """What the user typed during the turn has now joined the conversation."""

    text: str


class ModelStarted(_Event, frozen=True, tag="model_started"):
    model: str


class TextDelta(_Event, frozen=True, tag="text_delta"):
    text: str


class ReasoningDelta(_Event, frozen=True, tag="reasoning_delta"):
    text: str


class Retrying(_Event, frozen=True, tag="retrying"):
    """The call failed and starts again after `delay` seconds. Deltas since `ModelStarted` are void."""

    reason: str
    attempt: int
    delay: float


class ModelFinished(_Event, frozen=True, tag="model_finished"):
    call: ModelCall


class ToolStarted(_Event, frozen=True, tag="tool_started"):
    """`subject` is the argument a person would recognise the call by: the command, the path, the query."""

    call_id: str
    name: str
    arguments: dict[str, Any]
    subject: str


class ToolOutput(_Event, frozen=True, tag="tool_output"):
    """Live output of a running command."""

    call_id: str
    text: str


class ToolFinished(_Event, frozen=True, tag="tool_finished"):
    """`text` is what the model is given. `actions` are the ids of what the call put in the ledger."""

    call_id: str
    name: str
    text: str
    error: bool = False
    seconds: float = 0.0
    actions: tuple[int, ...] = ()


class ActionRecorded(_Event, frozen=True, tag="action_recorded"):
    """A sub-agent's actions come here too, under the id of the `delegate` call."""

    call_id: str
    action: Action


class TodosChanged(_Event, frozen=True, tag="todos_changed"):
    todos: tuple[Todo, ...]


class Compacting(_Event, frozen=True, tag="compacting"):
    tokens: int


class Compacted(_Event, frozen=True, tag="compacted"):
    """`before` and `after` are the context's size in tokens."""

    before: int
    after: int
    summary: str


class Notice(_Event, frozen=True, tag="notice"):
    text: str


class Delegated(_Event, frozen=True, tag="delegated"):
    """An event of the sub-agent that the `delegate` call `call_id` started."""

    call_id: str
    event: "Event"


class TurnFinished(_Event, frozen=True, kw_only=True, tag="turn_finished"):
    """`usage` and `actions` are this turn's, sub-agents and compaction included.

    `message` and `hint` explain any stop but `done`. `unanswered` names what needed an approval that nobody
    could give. `unread` is steering that came too late for the model, for the front end to offer again.
    """

    session_id: str
    turn: int
    response: str
    stop_reason: StopReason
    usage: Usage
    seconds: float
    actions: tuple[Action, ...] = ()
    unanswered: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()
    message: str = ""
    hint: str = ""

    @property
    def exit_code(self) -> int:
        if self.stop_reason == "done":
            return 3 if self.unanswered else 0
        return {"interrupted": 130, "error": 1}.get(self.stop_reason, 4)


Event = (
    TurnStarted
    | Steered
    | ModelStarted
    | TextDelta
    | ReasoningDelta
    | Retrying
    | ModelFinished
    | ToolStarted
    | ToolOutput
    | ToolFinished
    | ActionRecorded
    | TodosChanged
    | Compacting
    | Compacted
    | Notice
    | Delegated
    | TurnFinished
)


def from_json(data: object) -> Event:
    """The event whose `as_json()` is `data`. Raises `msgspec.ValidationError` for anything else."""
    event: Event = msgspec.convert(data, Event)
    return event
