"""Imports a folder of plugins from bytes already read.

What runs is then exactly what was trusted, never a later edit or a planted .pyc, and nothing is written.
"""

import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from blake3 import blake3

_lock = threading.Lock()
_packages: set[str] = set()
_earlier_settings: list[bool] = []


class _Sources:
    """A finder and loader for one package."""

    def __init__(self, modules: Mapping[str, tuple[Path, bytes]]) -> None:
        self._modules = modules

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._modules:
            return None
        file = self._modules[name][0]
        spec = ModuleSpec(name, self, origin=str(file), is_package=file.stem == "__init__")  # type: ignore[arg-type]
        spec.has_location = True
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        file, source = self._modules[module.__name__]
        exec(compile(source, file, "exec", dont_inherit=True), module.__dict__)


def install(folder: Path, sources: Mapping[Path, bytes]) -> dict[Path, str]:
    """Makes the files importable as one package, and returns each one's module name.

    The package is named after its content, so agents in one process share modules until a file changes.
    """
    package = "opendot_plugins_" + blake3(ascii(sorted(sources.items())).encode()).hexdigest(8)
    modules: dict[str, tuple[Path, bytes]] = {}
    names = {}
    for file, source in sources.items():
        parts = file.relative_to(folder).with_suffix("").parts
        dotted = [package, *(part.replace(".", "_") for part in parts if part != "__init__")]
        for depth in range(len(parts)):
            empty = (folder.joinpath(*parts[:depth], "__init__.py"), b"")
            modules.setdefault(".".join(dotted[: depth + 1]), empty)
        names[file] = ".".join(dotted)
        modules[names[file]] = (file, source)
    with _lock:
        if package not in _packages:
            _packages.add(package)
            sys.meta_path.append(_Sources(modules))
    return names


@contextmanager
def no_bytecode() -> Iterator[None]:
    """Keeps `__pycache__` out of the workspace when a plugin imports the project's own code.

    The switch belongs to the whole interpreter, so the last thread to leave restores it.
    """
    with _lock:
        _earlier_settings.append(sys.dont_write_bytecode)
        sys.dont_write_bytecode = True
    try:
        yield
    finally:
        with _lock:
            sys.dont_write_bytecode = _earlier_settings.pop()
