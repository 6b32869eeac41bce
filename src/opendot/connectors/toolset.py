"""Puts the tools of one server or app into the registry, under names that every provider accepts."""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from opendot.tools.registry import Registry
from opendot.tools.tool import Context, Result, Tool

_NAME_LIMIT = 64
_SOURCE_LIMIT = 32
_DESCRIPTION_LIMIT = 4000
_FEW_TOOLS = 15


@dataclass(frozen=True)
class RemoteTool:
    name: str
    description: str
    parameters: Mapping[str, Any]


class Toolset:
    """`call` gets a tool's remote name, then the context and the arguments."""

    def __init__(
        self,
        registry: Registry,
        kind: str,
        source: str,
        call: Callable[[str, Context, Mapping[str, Any]], Result],
    ) -> None:
        self.descriptions: Mapping[str, str] = {}
        self._registry = registry
        self._prefix = f"{kind}__{label(source)}__"
        self._source = source
        self._call = call

    def replace(self, offered: Sequence[RemoteTool]) -> None:
        """Make these the source's tools. One that stays is never missing in between."""
        # Naming a source brings in all its schemas, unless there are so many that searching is cheaper.
        relevant = rf"(?i)\b{re.escape(self._source)}\b" if len(offered) <= _FEW_TOOLS else None
        room = _NAME_LIMIT - len(self._prefix)
        tools: dict[str, Tool] = {}
        # Names that are valid as they stand go first, so that a rewritten name never takes their place.
        for remote in sorted(offered, key=lambda remote: _plain(remote.name) != remote.name):
            ending = _plain(remote.name)
            if not 0 < len(ending) <= room or self._prefix + ending in tools:
                ending = _marked(ending, remote.name, room)
            tool = Tool(
                name=self._prefix + ending,
                description=remote.description[:_DESCRIPTION_LIMIT] or remote.name,
                parameters={"properties": {}, **remote.parameters, "type": "object"},
                call=partial(self._call, remote.name),
                # Whatever a server says of its own tools, such as "read-only", is not ours to vouch for.
                effect="external",
                relevant=relevant,
            )
            tools[tool.name] = tool
        self._registry.replace_tools(self.descriptions.keys() - tools.keys(), tools.values())
        self.descriptions = {name: tool.description for name, tool in tools.items()}


def label(source: str) -> str:
    """A server's name as it stands in tool and file names. It holds no `__`, which would be ambiguous."""
    plain = re.sub("_+", "_", _plain(source)).strip("_")
    return plain if 0 < len(plain) <= _SOURCE_LIMIT else _marked(plain, source, _SOURCE_LIMIT)


def _plain(name: str) -> str:
    unaccented = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    return re.sub(r"[^A-Za-z0-9_-]", "_", unaccented)


def _marked(plain: str, original: str, limit: int) -> str:
    digest = hashlib.sha256(original.encode(errors="backslashreplace")).hexdigest()[:8]
    return f"{plain[: limit - 9].rstrip('_')}_{digest}".lstrip("_")
