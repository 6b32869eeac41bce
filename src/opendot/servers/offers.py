"""What a client can choose from: models, personas and tools."""

from typing import Any

from pydantic import BaseModel

from opendot.agent.agent import Agent
from opendot.agent.catalogue import catalogue, describe, local_models
from opendot.agent.model import ModelInfo
from opendot.agent.providers import PROVIDERS
from opendot.tools.tool import Effect


class Persona(BaseModel):
    name: str
    description: str


class Tool(BaseModel):
    """`parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: dict[str, Any]
    effect: Effect


def models(agent: Agent) -> list[ModelInfo]:
    """The agent's own, those of local servers, and those whose provider has a key. It blocks."""
    settings = agent.settings
    keyed = {provider.name for provider in PROVIDERS if provider.key(settings.keys)}
    own = [describe(name) or ModelInfo(name)] if (name := agent.model) else []
    hosted = [model for model in catalogue() if model.provider in keyed] if keyed else []
    return list({model.name: model for model in (*own, *local_models(settings), *hosted)}.values())


def personas(agent: Agent) -> list[Persona]:
    return [Persona(name=name, description=persona.description) for name, persona in agent.personas.items()]


def tools(agent: Agent) -> list[Tool]:
    return [
        Tool(name=tool.name, description=tool.description, parameters={**tool.parameters}, effect=tool.effect)
        for tool in agent.tools
    ]
