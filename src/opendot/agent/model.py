"""What the loop needs from a model. A program can give an `Agent` any object of this shape."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from typing import Protocol

from opendot.agent.events import ReasoningDelta, TextDelta, Usage
from opendot.agent.messages import AssistantMessage, Message
from opendot.errors import OpendotError
from opendot.tools.tool import Tool


@dataclass(frozen=True)
class ModelInfo:
    """`window` is in tokens and prices are dollars per million tokens. None means unknown."""

    name: str
    provider: str = ""
    window: int | None = None
    input_price: float | None = None
    output_price: float | None = None
    vision: bool = False
    video: bool = False


@dataclass(frozen=True)
class Request:
    system: str
    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()


@dataclass(frozen=True)
class Reply:
    """`cut_off` means that the model reached its output limit. `priced` is false if the cost is unknown."""

    message: AssistantMessage
    usage: Usage = field(default_factory=Usage)
    cut_off: bool = False
    priced: bool = True


@dataclass(frozen=True)
class Meter:
    """`read` gives what the provider has reported so far. It is asked if the stream ends with no `Reply`."""

    read: Callable[[], Usage]


class Model(Protocol):
    @property
    def info(self) -> ModelInfo: ...

    def stream(self, request: Request) -> AsyncIterator[TextDelta | ReasoningDelta | Meter | Reply]:
        """Yields any deltas, then one `Reply`; a `Meter` may come first. The loop does any retrying."""


class NoModel(OpendotError):
    """No model is chosen and none can be found, or the chosen one lacks its key."""


class TransientError(OpendotError):
    """The same request may work later: after `retry_after` seconds, if the provider said so."""

    def __init__(self, message: str, hint: str = "", *, retry_after: float | None = None) -> None:
        super().__init__(message, hint)
        self.retry_after = retry_after


class Overflow(OpendotError):
    """The request does not fit the model's window."""
