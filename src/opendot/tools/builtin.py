"""The tools that come with opendot, added through the same registry that plugins use."""

from opendot.tools import documents
from opendot.tools.files.edit import edit
from opendot.tools.files.read import read
from opendot.tools.files.write import write
from opendot.tools.memory import delete_memory, save_memory, search_memory
from opendot.tools.registry import Registry
from opendot.tools.search.codebase import codebase_search
from opendot.tools.search.glob import glob
from opendot.tools.search.grep import grep
from opendot.tools.shell import job, shell
from opendot.tools.sql import sql
from opendot.tools.web.fetch import http_request, web_fetch
from opendot.tools.web.search import web_search

TOOLS = (
    *(shell, read, write, edit, grep, glob),
    *(job, codebase_search, sql),
    *(web_search, web_fetch, http_request),
    *(save_memory, search_memory, delete_memory),
)


def register(registry: Registry) -> None:
    """Add every built-in tool and reader, except those that need an agent."""
    for tool in TOOLS:
        registry.add_tool(tool)
    documents.register(registry)
