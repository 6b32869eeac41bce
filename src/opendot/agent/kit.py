"""What an agent works with, loaded once and shared with its siblings."""

from collections.abc import Iterable

from opendot.connectors import Connectors, Server
from opendot.extensions import load_plugins, personas, skills
from opendot.settings import Settings
from opendot.tools import builtin, memory
from opendot.tools.hooks import Hook, HookEvent
from opendot.tools.registry import Registry

Hooks = dict[type[HookEvent] | str, Hook] | Iterable[tuple[type[HookEvent] | str, Hook]]


class Kit:
    """Plugins and connectors load on threads of their own, and their tools join when ready."""

    def __init__(
        self, settings: Settings, hooks: Hooks, mcp_servers: Iterable[Server], *, remember: bool
    ) -> None:
        self.registry = registry = Registry()
        for text in settings.notices:
            registry.notice(text)
        builtin.register(registry)
        if not remember:
            for tool in (memory.save_memory, memory.search_memory, memory.delete_memory):
                registry.remove_tool(tool.name)
        self.skills = skills.discover(settings, registry.notice)
        skills.register(registry, self.skills)
        self.personas = personas.discover(settings, registry.notice)
        for event, hook in hooks.items() if isinstance(hooks, dict) else hooks:
            registry.add_hook(event, hook)
        load_plugins(registry, settings)
        self.connectors = Connectors(registry, settings, tuple(mcp_servers))
