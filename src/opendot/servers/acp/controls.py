"""What an editor draws for a session: the mode, model and persona pickers, and the slash commands."""

from collections.abc import Sequence
from typing import Any

from acp import schema

from opendot.agent.agent import Agent
from opendot.errors import UsageError
from opendot.servers.commands import COMMANDS, Command
from opendot.servers.sessions import Options

_MODES = {
    "default": "Does what can be undone, and asks about the rest",
    "plan": "Reads only, and changes nothing",
}
_NO_PERSONA = "(none)"


def mode(agent: Agent) -> str:
    return "plan" if agent.plan else "default"


def modes(agent: Agent) -> schema.SessionModeState:
    available = [schema.SessionMode(id=id, name=id.title(), description=text) for id, text in _MODES.items()]
    return schema.SessionModeState(current_mode_id=mode(agent), available_modes=available)


def pickers(agent: Agent, models: Sequence[str]) -> list[Any]:
    personas = {_NO_PERSONA: None, **{name: persona.description for name, persona in agent.personas.items()}}
    found = [
        _picker("mode", mode(agent), {**_MODES}),
        _picker("persona", agent.persona.name if agent.persona else _NO_PERSONA, personas),
    ]
    if model := agent.model or next(iter(models), None):
        found.insert(1, _picker("model", model, dict.fromkeys([model, *models])))
    return found


def _picker(id: str, current: str, choices: dict[str, str | None]) -> schema.SessionConfigOptionSelect:
    return schema.SessionConfigOptionSelect(
        id=id,
        name=id.title(),
        category="_persona" if id == "persona" else id,
        current_value=current,
        options=[
            schema.SessionConfigSelectOption(value=v, name=v, description=d) for v, d in choices.items()
        ],
    )


def picked(id: str, value: object) -> Options:
    match id, value:
        case "mode", str(name) if name in _MODES:
            return Options(plan=name == "plan")
        case "model", str(name):
            return Options(model=name)
        case "persona", str(name):
            return Options(persona="" if name == _NO_PERSONA else name)
    raise UsageError(
        f"{id!r} cannot be set to {value!r}.", "The options are model, persona, and mode: default or plan."
    )


def commands(agent: Agent) -> schema.AvailableCommandsUpdate:
    skills = {name: Command(skill.description, "[details]") for name, skill in agent.skills.items()}
    available = [
        schema.AvailableCommand(
            name=name,
            description=description,
            input=schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint=hint)) if hint else None,
        )
        for name, (description, hint) in {**COMMANDS, **skills, **COMMANDS}.items()
    ]
    return schema.AvailableCommandsUpdate(available_commands=available)
