"""The tools that come with opendot, added through the same registry that plugins use."""

from opendot.tools import documents
from opendot.tools.registry import Registry
from opendot.tools.tool import Tool

TOOLS: tuple[Tool, ...] = ()


def register(registry: Registry) -> None:
    """Add every built-in tool and reader, except those that need an agent."""
    for tool in TOOLS:
        registry.add_tool(tool)
    documents.register(registry)
