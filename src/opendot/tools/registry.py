"""The tools, readers and hooks of one agent. Built-ins, plugins and connectors all add theirs here."""

import asyncio
import threading
import time
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

from opendot.errors import UsageError
from opendot.settings.problems import suggest
from opendot.tools.hooks import EVENTS, Hook, HookEvent
from opendot.tools.tool import Context, Result, Tool
from opendot.tools.tool import tool as make_tool

Reader = Callable[[Context, Path, int | None, int | None], str | Result]
"""Takes the context, the real path of a file that may be read, and the `read` tool's offset and limit."""

GRACE = 0.3
"""Seconds, from its start, for which a turn waits for a plugin. A quick one is ready for the first call."""
PATIENCE = 10.0
"""Seconds, from its start, for which a tool call waits for a plugin, whose hooks might block that call."""


class Registry:
    """Any thread may add to it while a turn runs. A later tool or reader replaces an earlier one."""

    def __init__(self) -> None:
        self.tools: dict[str, Tool] = {}
        """Replaced on each change and never altered, so it is safe to iterate."""
        self._readers: dict[str, Reader] = {}
        self._hooks: tuple[tuple[type[HookEvent], Hook], ...] = ()
        self._loading: dict[threading.Event, tuple[str, float]] = {}
        self._notices: list[str] = []
        self._topics: set[str] = set()
        self._lock = threading.Lock()

    def add_tool(self, tool: Tool | Callable[..., Any]) -> Tool:
        """A plain function declares no effect, so it counts as external."""
        added = tool if isinstance(tool, Tool) else make_tool(tool)
        self.replace_tools((), [added])
        return added

    def remove_tool(self, name: str) -> None:
        self.replace_tools([name], ())

    def replace_tools(self, gone: Collection[str], added: Iterable[Tool]) -> None:
        """Removes, then adds, as one change. Each change copies the table."""
        new = {tool.name: tool for tool in added}
        with self._lock:
            kept = dict(self.tools)
            for name in gone:
                kept.pop(name, None)
            self.tools = kept | new

    def add_reader(self, extensions: str | Iterable[str], reader: Reader) -> None:
        """Extensions are matched in any letter case, with or without their dot."""
        names = [extensions] if isinstance(extensions, str) else extensions
        with self._lock:
            self._readers = self._readers | {"." + name.lower().lstrip("."): reader for name in names}

    def reader_for(self, path: Path) -> Reader | None:
        """The longest extension wins: `.tar.gz` over `.gz`."""
        readers, name = self._readers, path.name.lower()
        matching = [extension for extension in readers if name.endswith(extension)]
        return readers[max(matching, key=len)] if matching else None

    def add_hook(self, event: type[HookEvent] | str, function: Hook) -> None:
        """`event` is a class from `opendot.tools.hooks`, or its name, as in "before_tool_call"."""
        kind = EVENTS.get(event) if isinstance(event, str) else event
        if kind is None or kind not in EVENTS.values():
            raise UsageError(f"{event!r} is not a hook event.", suggest(str(event), EVENTS))
        with self._lock:
            self._hooks += ((kind, function),)

    def hooks_for(self, event: type[HookEvent]) -> list[Hook]:
        return [function for kind, function in self._hooks if kind is event]

    def notice(self, text: str, *, topic: str | None = None) -> None:
        """Queues something to tell the user, unless it is queued already. A topic is raised only once."""
        with self._lock:
            if topic not in self._topics and text not in self._notices:
                self._notices.append(text)
            if topic is not None:
                self._topics.add(topic)

    def take_notices(self) -> list[str]:
        with self._lock:
            taken, self._notices = self._notices, []
        return taken

    def expect(self, name: str) -> threading.Event:
        """Announces a plugin that is loading on another thread. Set the event when it is done."""
        done = threading.Event()
        with self._lock:
            self._loading = {**self._loading, done: (name, time.monotonic())}
        return done

    async def settled(self, *, patient: bool = False) -> None:
        """Waits for plugins that are loading, for `GRACE` or, if `patient`, for `PATIENCE`."""
        for done, (name, started) in self._loading.items():
            # Polling keeps the wait cancellable, and leaves no thread for the interpreter to join at exit.
            while not done.is_set() and time.monotonic() - started < (PATIENCE if patient else GRACE):
                await asyncio.sleep(0.005)
            if patient and not done.is_set():
                late = f"The plugin {name} is still loading. Its tools and hooks join when it is done."
                self.notice(late, topic=late)
