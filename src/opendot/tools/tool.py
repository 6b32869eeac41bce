"""What a tool is. Built-in tools, plugins and connectors all use this."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from opendot.tools.registry import Registry
    from opendot.workspace import Workspace
    from opendot.workspace.caller import Caller

Effect = Literal["read", "change", "external"]


@dataclass(frozen=True)
class Attachment:
    """An image or a video for the model to look at."""

    media_type: str
    data: bytes


@dataclass(frozen=True)
class Result:
    text: str
    attachments: tuple[Attachment, ...] = ()
    error: bool = False


@dataclass(frozen=True, kw_only=True)
class Context:
    """Given to a tool whose first parameter has this type."""

    workspace: "Workspace"
    caller: "Caller"
    registry: "Registry"
    seen: dict[Path, bytes] = field(default_factory=dict)
    """The digest of each file as the model last saw it. It lasts for the session."""
    on_output: Callable[[str], None] = lambda text: None
    vision: bool = False
    video: bool = False


@dataclass(frozen=True, kw_only=True)
class Tool:
    name: str
    description: str
    parameters: Mapping[str, Any]
    """JSON Schema of the arguments."""
    call: Callable[[Context, Mapping[str, Any]], str | Result | Awaitable[str | Result]]
    effect: Effect = "external"
    through_workspace: bool = False
    """The tool calls `Workspace` itself for all that it touches, so it is not judged and recorded whole."""
    core: bool = False
    """Its schema is sent with every request."""
    relevant: str | None = None
    """A regular expression: once the conversation matches it, the schema is sent."""
