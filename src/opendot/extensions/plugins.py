"""Plugins: Python that adds tools, readers and hooks, from a plugins folder or an installed package."""

import os
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path

from opendot.errors import OpendotError
from opendot.extensions import importer
from opendot.settings import Settings, project_folder, trust
from opendot.settings.files import files_under, read_bytes
from opendot.tools.registry import GRACE, Registry
from opendot.tools.threads import background
from opendot.tools.tool import Tool

GROUP = "opendot.plugins"


@dataclass(frozen=True)
class _Plugin:
    name: str
    load: Callable[[], object]


def load_plugins(registry: Registry, settings: Settings) -> None:
    """Returns at once. Each plugin loads on a thread of its own; `Registry.settled` waits for them.

    Installed packages register first, then the user's files, then the project's trusted ones, each in order
    of name, so a later one can replace a tool. A slow plugin loses its place rather than hold up the rest.
    """
    plugins = list(_in_folder(settings.home / "plugins", read_bytes, registry))
    if folder := project_folder(settings.home, settings.root):
        plugins += _in_folder(folder / "plugins", partial(trust.read_trusted, settings), registry)
    # Half of the grace leaves the others time to register before the first turn stops waiting.
    deadline = time.monotonic() + GRACE / 2
    installed = registry.expect("from an installed package")
    _in_background(partial(_load_installed, registry, settings, deadline), installed)
    _start(plugins, registry, [installed], deadline)


def _in_folder(folder: Path, read: Callable[[Path], bytes | None], registry: Registry) -> Iterator[_Plugin]:
    sources = {}
    for file in files_under(folder, ".py"):
        try:
            if (source := read(file)) is not None:
                sources[file] = source
        except OpendotError as error:
            registry.notice(f"A plugin was not loaded. {error}")
    if not sources:
        return
    for file, module in importer.install(folder, sources).items():
        entry = file.parent if file.stem == "__init__" else file
        if entry.parent == folder and not entry.name.startswith("_"):
            yield _Plugin(str(entry), partial(import_module, module))


def _load_installed(registry: Registry, settings: Settings, deadline: float) -> None:
    from importlib.metadata import entry_points

    try:
        points = sorted(entry_points(group=GROUP), key=lambda point: point.name)
    except Exception as error:
        registry.notice(f"Installed plugins were not loaded: a package's entry points are broken ({error}).")
        return
    plugins = []
    for point in points:
        # Python's path holds the workspace whenever a script in it is run, and a clone can bring metadata.
        place = os.path.realpath(str(point.dist.locate_file(""))) if point.dist else None
        if place == str(settings.root):
            registry.notice(f"The plugin {point.name} was not loaded: it is in the workspace, not installed.")
        else:
            plugins.append(_Plugin(point.name, point.load))
    for done in _start(plugins, registry, [], deadline):
        done.wait(max(0, deadline - time.monotonic()))


def _start(
    plugins: list[_Plugin], registry: Registry, earlier: list[threading.Event], deadline: float
) -> list[threading.Event]:
    for plugin in plugins:
        done = registry.expect(plugin.name)
        _in_background(partial(_load, plugin, registry, earlier, deadline), done)
        earlier = [*earlier, done]
    return earlier


def _in_background(work: Callable[[], None], done: threading.Event) -> None:
    background(work, "plugin").add_done_callback(lambda _: done.set())


def _load(plugin: _Plugin, registry: Registry, earlier: list[threading.Event], deadline: float) -> None:
    try:
        with importer.no_bytecode():
            loaded = plugin.load()
            for done in earlier:
                done.wait(max(0, deadline - time.monotonic()))
            _register(loaded, registry)
    except BaseException as error:  # `sys.exit` in a plugin is its failure, not opendot's end
        registry.notice(f"The plugin {plugin.name} failed to load{_place(error, plugin)}: {_describe(error)}")


def _register(loaded: object, registry: Registry) -> None:
    """`loaded` is a module, or whatever an entry point names: a `register` function or one tool."""
    members = [loaded, *getattr(loaded, "__dict__", {}).values()]
    if callable(register := getattr(loaded, "register", loaded)):
        if (pending := register(registry)) is not None and hasattr(pending, "__await__"):
            pending.close()
            raise OpendotError("`register` is async.", "Make it a plain function.")
    elif tools := [member for member in members if isinstance(member, Tool)]:
        for tool in tools:
            registry.add_tool(tool)
    else:
        raise OpendotError(
            "it has no `register(registry)` function and no `@tool`.",
            "If it only serves other plugins, start its name with an underscore.",
        )


def _place(error: BaseException, plugin: _Plugin) -> str:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == plugin.name]
    return f" at line {frames[-1].lineno}" if frames else ""


def _describe(error: BaseException) -> str:
    return str(error) if isinstance(error, OpendotError) else f"{type(error).__name__}: {error}"
