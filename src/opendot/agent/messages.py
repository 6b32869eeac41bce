"""What a conversation is made of, whatever the provider."""

from collections.abc import Iterable
from typing import Any, Literal

import msgspec

from opendot.tools.tool import Attachment

BYTES_PER_TOKEN = 4
_TOKENS_PER_ATTACHMENT = 1500
_NO_RESULT = "Interrupted: this call has no result. It may have run in part; check before you repeat it."


class ToolCall(msgspec.Struct, frozen=True):
    id: str
    name: str
    arguments: str
    """JSON text."""


class UserMessage(msgspec.Struct, frozen=True, omit_defaults=True, tag="user"):
    """A `note` comes from opendot, not from a person. `typed` is the text before `@` and `/` were expanded."""

    text: str
    attachments: tuple[Attachment, ...] = ()
    source: Literal["prompt", "steering", "note"] = "prompt"
    typed: str = ""


class AssistantMessage(msgspec.Struct, frozen=True, omit_defaults=True, tag="assistant"):
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    reasoning: str = ""
    model: str = ""
    opaque: dict[str, Any] = msgspec.field(default_factory=dict)
    """What the provider wants back untouched, such as signed reasoning. Only the same model is sent it."""


class ToolMessage(msgspec.Struct, frozen=True, omit_defaults=True, tag="tool"):
    call_id: str
    name: str
    text: str
    error: bool = False
    attachments: tuple[Attachment, ...] = ()


Message = UserMessage | AssistantMessage | ToolMessage


def note(text: str) -> UserMessage:
    return UserMessage(f"<note>{text}</note>", source="note")


def paired(messages: Iterable[Message]) -> list[Message]:
    """The messages with every call followed by exactly one result, in the order of the calls.

    Providers refuse anything else. Results are saved as they finish, and a crash leaves some missing.
    """
    messages = list(messages)
    results = {message.call_id: message for message in messages if isinstance(message, ToolMessage)}
    ordered: list[Message] = []
    for message in messages:
        if not isinstance(message, ToolMessage):
            ordered.append(message)
        if isinstance(message, AssistantMessage):
            ordered += (
                results.get(call.id) or ToolMessage(call.id, call.name, _NO_RESULT, error=True)
                for call in message.calls
            )
    return ordered


def text_tokens(text: str) -> int:
    """A rough count. Bytes, not characters, so that it holds for scripts other than Latin."""
    return len(text.encode(errors="replace")) // BYTES_PER_TOKEN


def estimate_tokens(messages: Iterable[Message]) -> int:
    total = 0
    for message in messages:
        total += 4 + text_tokens(message.text)
        if isinstance(message, AssistantMessage):
            total += sum(8 + text_tokens(call.arguments) for call in message.calls)
        else:
            total += _TOKENS_PER_ATTACHMENT * len(message.attachments)
    return total


def clip(text: str, limit: int) -> str:
    """The head and the tail of a text longer than `limit` characters."""
    if len(text) <= limit:
        return text
    half = max(limit // 2, 1)
    return f"{text[:half]}\n[{len(text) - 2 * half} characters left out]\n{text[-half:]}"
