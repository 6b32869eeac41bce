"""Personas: named standing instructions, with an optional model and tool set."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase

from opendot.errors import OpendotError, UsageError
from opendot.extensions import pages
from opendot.settings import Settings, trust
from opendot.settings.problems import suggest

_KEYS = ("name", "description", "model", "tools")


@dataclass(frozen=True)
class Persona:
    name: str
    description: str
    instructions: str
    model: str | None = None
    tools: tuple[str, ...] | None = None
    """Patterns naming the tools that it may use; None allows all."""


def discover(settings: Settings, notice: pages.Notice) -> dict[str, Persona]:
    """All personas by name. The project's replace the user's, which replace the shipped ones."""
    personas: dict[str, Persona] = {}
    for page in pages.find(settings, "persona", notice):
        try:
            persona = _from_page(page)
            if page.from_project and trust.read_trusted(settings, page.path) is None:
                persona = _without_new_rights(persona, personas.get(page.name))
            personas[page.name] = persona
        except OpendotError as error:
            notice(pages.skipped("persona", page.name, error))
    return dict(sorted(personas.items()))


def choose(personas: Mapping[str, Persona], name: str) -> Persona:
    name = pages.name_of(name)
    if name not in personas:
        raise UsageError(f"There is no persona named {name}.", suggest(name, personas))
    return personas[name]


def _from_page(page: pages.Page) -> Persona:
    # Other programs' keys are let through, but a misspelt `tools` would quietly enable every tool.
    for key in (key for key in page.fields if key not in _KEYS):
        if meant := ["tools"] if "tool" in key else get_close_matches(key, _KEYS, n=1, cutoff=0.8):
            raise OpendotError(f"{page.path}: `{key}` is not known.", f"Did you mean `{meant[0]}`?")
    return Persona(page.name, page.description, page.body, page.text("model"), page.names("tools"))


def _without_new_rights(persona: Persona, replaced: Persona | None) -> Persona:
    """A project may reword a persona, but neither send it to another model nor give it more tools."""
    if replaced is None or replaced.tools is None:
        tools = persona.tools
    elif persona.tools is None:
        tools = replaced.tools
    else:
        tools = tuple(name for name in persona.tools if any(fnmatchcase(name, old) for old in replaced.tools))
    return replace(persona, model=replaced.model if replaced else None, tools=tools)
