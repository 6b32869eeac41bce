"""What a tool is. Built-in tools, plugins and connectors all use this."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from opendot.tools.schema import Signature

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
    capped: bool = False
    """The tool has kept its text to the output limit itself."""


@dataclass(frozen=True, kw_only=True)
class Spending:
    """A model call that a tool made itself. `started` is seconds since the epoch; a cost of None is unknown."""

    model: str
    started: float
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None


@dataclass(frozen=True, kw_only=True)
class Context:
    """Given to a tool whose first parameter has this type."""

    workspace: "Workspace"
    caller: "Caller"
    registry: "Registry"
    seen: dict[Path, bytes] = field(default_factory=dict)
    """The digest of each file as the model last saw it. It lasts for the session."""
    on_output: Callable[[str], None] = lambda text: None
    on_spending: Callable[[Spending], None] = lambda spending: None
    """Counts it against the run's limits."""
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
    shares_loop: bool = False
    """Its coroutine never blocks, so it runs on the caller's event loop and can use clients bound to that."""


@overload
def tool(function: Callable[..., Any], /) -> Tool: ...
@overload
def tool(
    *,
    name: str | None = None,
    effect: Effect = "external",
    through_workspace: bool = False,
    core: bool = False,
    relevant: str | None = None,
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    effect: Effect = "external",
    through_workspace: bool = False,
    core: bool = False,
    relevant: str | None = None,
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a `Tool` of a typed function, sync or async.

    The docstring is the description. A parameter is described by `Annotated[int, "text"]` or by an `Args:`
    section. A first parameter of type `Context` is filled in by opendot. The function returns text, a
    `Result`, or a value that is sent as JSON.
    """

    def make(function: Callable[..., Any]) -> Tool:
        signature = Signature(function, injected=Context)

        def call(context: Context, arguments: Mapping[str, Any]) -> Any:
            leading = (context,) if signature.takes_context else ()
            return function(*leading, **signature.parse(arguments))

        return Tool(
            name=name or function.__name__,
            description=signature.description,
            parameters=signature.schema,
            call=call,
            effect=effect,
            through_workspace=through_workspace,
            core=core,
            relevant=relevant,
            shares_loop=inspect.iscoroutinefunction(function) and not signature.takes_context,
        )

    return make if function is None else make(function)
