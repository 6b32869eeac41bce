"""A shell whose commands run in a container, fenced or not."""

import os
from collections.abc import Sequence
from pathlib import Path

from opendot.guard.fence.private_tmp import TMP
from opendot.guard.request import Holds
from opendot.settings import Settings
from opendot.workspace.sandbox.container import Container, Mount
from opendot.workspace.sandbox.engine import Engine
from opendot.workspace.shell import Shell
from opendot.workspace.shell.environment import UNATTENDED
from opendot.workspace.shell.link import Process

_BASH_OR_SH = 'command -v bash >/dev/null && exec bash -c "$0" bash; exec sh -c "$0" sh'


class ContainerShell(Shell):
    """`settings.root` is the copy. Commands see it at `original` too, and work there, so that the absolute
    paths in a virtualenv or a build folder are right both in the container and afterwards."""

    def __init__(
        self, settings: Settings, original: Path, engine: Engine, image: str, *, network: bool
    ) -> None:
        super().__init__(settings)
        self._original = original
        self._engine = engine
        self._image = image
        self._network = network
        self._containers: dict[frozenset[Path], Container] = {}
        for _, target, _ in self._mounts():
            if TMP in target.parents:  # An engine would make these as root, out of reach of the clean-up.
                (self.scratch / target.relative_to(TMP)).mkdir(parents=True, exist_ok=True)

    @property
    def holds(self) -> Holds:
        return Holds(
            self._engine.name,
            metadata=True,
            read_only=True,
            private=True,
            sealed=True,
            online=self._network,
            original=self._original,
        )

    def prepare(self) -> None:
        """There is no fence to put up, and the container is started with the sandbox."""

    def locate(self, path: Path) -> Path:
        plain = Path(os.path.normpath(path))
        for mount in sorted(self._mounts(), key=lambda mount: -len(mount.target.parts)):
            if plain.is_relative_to(mount.target):
                same = mount.source == mount.target
                return path if same else mount.source / plain.relative_to(mount.target)
        return path

    def start_container(self, read_only: Sequence[Path] = ()) -> Container:
        """The container in which just these paths are read-only. Mounts are fixed, so each set has one."""
        root = self._settings.root
        real = (Path(os.path.realpath(path)) for path in read_only)
        inside = frozenset(path for path in real if path.is_relative_to(root) and path.exists())
        with self._lock:
            known = self._containers.get(inside)
            if known is not None and known.signal(0) is not None:
                return known
            if known is not None:
                self._containers.pop(inside).close()
            mounts = {mount.target: mount for mount in self._mounts()}
            for path in inside:
                for target in (path, self._as_seen(path)):
                    mounts[target] = Mount(path, target, writable=False)
            container = Container(self._engine, self._image, list(mounts.values()), network=self._network)
            self._containers[inside] = container
            return container

    def busy(self) -> bool:
        with self._lock:
            return any(container.signal(0) for container in self._containers.values())

    def stop_all(self) -> None:
        with self._lock:
            while self._containers:
                self._containers.popitem()[1].close()
            super().stop_all()

    def _mounts(self) -> list[Mount]:
        root, scratch = self._settings.root, self.scratch
        return [Mount(scratch, TMP), Mount(scratch, scratch), Mount(root, root), Mount(root, self._original)]

    def _as_seen(self, path: Path) -> Path:
        root = self._settings.root
        return self._original / path.relative_to(root) if path.is_relative_to(root) else path

    def _launch(
        self,
        command: str | Sequence[str],
        fenced: bool,
        cwd: Path,
        read_only: Sequence[Path],
        streams: tuple[int, int, int] | None,
        kept: Sequence[Path] = (),
    ) -> Process:
        argv = ["sh", "-c", _BASH_OR_SH, self._fitted(command)] if isinstance(command, str) else command
        environ = {**UNATTENDED, "HOME": str(TMP), "TMPDIR": str(TMP), "LANG": "C.UTF-8"}
        return self.start_container(read_only).start(argv, environ, self._as_seen(cwd), streams or (0, 1, 2))
