"""Turns the arguments of `Agent` into its settings and tools."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from opendot.errors import UsageError
from opendot.settings import Settings, load
from opendot.tools.tool import Tool, tool

Tools = Iterable[Tool | Callable[..., Any]]

# The settings that can differ between agents on one workspace. Rules and the fence are the workspace's.
_OWN_SETTINGS = frozenset(
    [
        "model",
        "api_base",
        "api_key",
        "temperature",
        "reasoning_effort",
        "max_usd",
        "max_tokens",
        "max_steps",
        "plan",
        "persona",
        "instructions",
    ]
)


def as_tools(tools: Tools) -> tuple[Tool, ...]:
    return tuple(replace(given if isinstance(given, Tool) else tool(given), core=True) for given in tools)


def adjusted(settings: Settings, flags: Mapping[str, Any]) -> Settings:
    if foreign := sorted(flags.keys() - _OWN_SETTINGS):
        raise UsageError(
            f"{', '.join(foreign)} cannot be set on an agent that is given its workspace or settings.",
            "Pass it to opendot.settings.load() for the workspace.",
        )
    given = {name: value for name, value in flags.items() if value is not None}
    if "instructions" in given:
        given["instructions"] = f"{settings.instructions}\n\n{given['instructions']}"
    return replace(settings, **given)


def model_was_flagged(settings: Settings) -> bool:
    """A persona's model beats the configured one, but not one that was asked for outright."""
    return settings.model not in (None, load(settings.root, lenient=True).model)
