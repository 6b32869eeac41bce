"""The file side of a workspace: judging a read, and changing one file as one action."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from opendot import guard
from opendot.errors import OpendotError
from opendot.history.records import Record
from opendot.history.selection import SIDECARS
from opendot.history.states import ancestors
from opendot.history.writing import write
from opendot.workspace.actions import Admitted
from opendot.workspace.caller import Caller, waiter_for
from opendot.workspace.parts import Parts, StrPath

if TYPE_CHECKING:
    pass


class Files(Parts):
    def resolve(self, path: StrPath) -> Path:
        """The real path that a file tool means. Gives no verdict."""
        return Path(os.path.realpath(self._given(path)))

    def _given(self, path: StrPath) -> Path:
        if re.search("[\0\ud800-\udc7f\udd00-\udfff]", os.fspath(path)):
            raise OpendotError("A path cannot hold a NUL or half of a Unicode character.")
        return self.shell.locate(self.root / os.path.expanduser(path))

    def may_read(self, path: StrPath, *, caller: Caller | None = None) -> bool:
        caller = caller or Caller()
        return (
            self.gate.verdict(guard.ReadPath(self._given(path), caller.tool or "read"), caller).verdict
            == "run"
        )

    def readable(self, path: StrPath, *, caller: Caller | None = None) -> Path:
        """Judges a read, and returns the real path to open."""
        caller = caller or Caller()
        request = guard.ReadPath(self._given(path), caller.tool or "read")
        self.gate.settle(self.gate.verdict(request, caller), f"{request.tool} {path}", request.tool, caller)
        return self.resolve(path)

    def write(
        self,
        path: StrPath,
        data: bytes | Callable[[bytes | None], bytes],
        summary: str | None = None,
        *,
        caller: Caller | None = None,
    ) -> Record:
        """Replaces one file atomically, as one action. A function is given the present bytes, under the lock."""
        caller = caller or Caller()

        def produce(existing: str | None) -> bytes:
            if existing and not os.access(existing, os.W_OK):
                raise OpendotError(f"Cannot write {path}: it is read-only. Nothing was changed.")
            return (
                data if isinstance(data, bytes) else data(Path(existing).read_bytes() if existing else None)
            )

        with self._admit_file(path, summary, caller) as admitted, self.store.explaining():
            at_risk = bool(admitted.entry.escapes)
            admitted.records.append(
                write(admitted.recorder, admitted.entry, admitted.targets[0], produce, at_risk=at_risk)
            )
        return admitted.records[0]

    @contextmanager
    def editing(
        self, path: StrPath, summary: str | None = None, *, caller: Caller | None = None
    ) -> Iterator[Path]:
        """The block changes this one file in place, a SQLite database with its sidecars, as one action."""
        caller = caller or Caller()
        with self._admit_file(path, summary, caller) as admitted:
            name = admitted.targets[0]
            missing = [folder for folder in ancestors(name) if not os.path.lexists(self.scope.full(folder))]
            admitted.targets = (name, *(name + suffix for suffix in SIDECARS), *missing)
            admitted.recorder.catch_up_on(admitted.targets)
            with self._actions.recording(admitted, caller, files_only=True):
                yield Path(self.scope.full(name))

    @contextmanager
    def _admit_file(self, path: StrPath, summary: str | None, caller: Caller) -> Iterator[Admitted]:
        request, real = guard.WritePath(self._given(path), caller.tool or "write"), self.resolve(path)
        summary = summary or f"{request.tool} {self._actions.name(real)}"
        if os.path.isfile(real) and real.stat().st_nlink > 1:  # only a snapshot finds its other names
            self.store.first_snapshot(waiter_for(caller))
        with self._actions.admit(
            "write", summary, caller, request, targets=[real], files_only=True
        ) as admitted:
            if self.resolve(path) != real or len(set(admitted.targets)) > 1:
                raise OpendotError(f"{path} has just become a link to somewhere else, so it was not written.")
            yield admitted
