"""Hooks: functions that hear of each turn, model call and tool call, and can block one before it starts."""

import asyncio
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from opendot.tools.registry import Registry
    from opendot.tools.tool import Result


class Block(Exception):
    """Return or raise this from a `Before...` hook. The reason goes to the model or the user."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(frozen=True, kw_only=True)
class HookEvent:
    can_block: ClassVar[bool] = False
    session: str | None = None


@dataclass(frozen=True, kw_only=True)
class BeforeTurn(HookEvent):
    can_block = True
    prompt: str


@dataclass(frozen=True, kw_only=True)
class AfterTurn(HookEvent):
    prompt: str
    response: str
    stop_reason: str


@dataclass(frozen=True, kw_only=True)
class BeforeModelCall(HookEvent):
    can_block = True
    model: str
    messages: Sequence[Any] = ()


@dataclass(frozen=True, kw_only=True)
class AfterModelCall(HookEvent):
    model: str
    text: str
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0


@dataclass(frozen=True, kw_only=True)
class BeforeToolCall(HookEvent):
    can_block = True
    tool: str
    arguments: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class AfterToolCall(HookEvent):
    tool: str
    arguments: Mapping[str, Any]
    result: "Result"


EVENTS: dict[str, type[HookEvent]] = {
    "before_turn": BeforeTurn,
    "after_turn": AfterTurn,
    "before_model_call": BeforeModelCall,
    "after_model_call": AfterModelCall,
    "before_tool_call": BeforeToolCall,
    "after_tool_call": AfterToolCall,
}

Hook = Callable[[Any], object]


async def run_hooks(registry: "Registry", event: HookEvent) -> Block | None:
    """Calls the event's hooks in the order they were added, until one blocks.

    A hook that fails gets one notice. Before a tool call it also blocks, since it may have been a safeguard;
    for the same reason a tool call waits longer than other events for plugins that are still loading.
    """
    guards_a_tool = isinstance(event, BeforeToolCall)
    await registry.settled(patient=guards_a_tool)
    for hook in registry.hooks_for(type(event)):
        try:
            # A plain function gets a thread, so that a slow one does not freeze the screen.
            outcome = (
                hook(event) if inspect.iscoroutinefunction(hook) else await asyncio.to_thread(hook, event)
            )
            if inspect.isawaitable(outcome):
                outcome = await outcome
        except Block as block:
            outcome = block
        except (Exception, SystemExit) as error:
            name = getattr(hook, "__name__", type(hook).__name__)
            failure = f"The {type(event).__name__} hook `{name}` failed"
            registry.notice(f"{failure}: {type(error).__name__}: {error}", topic=failure)
            outcome = Block(f"{failure}, so the call did not run.") if guards_a_tool else None
        if isinstance(outcome, Block) and event.can_block:
            return outcome
    return None
