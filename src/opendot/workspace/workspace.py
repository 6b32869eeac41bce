"""`Workspace`: every change to the user's files goes through it."""

import os
import re
import shlex
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from msgspec import Struct

from opendot import guard
from opendot.errors import Cancelled, OpendotError
from opendot.history.lock import Waiter
from opendot.history.records import Record
from opendot.history.scope import Scope
from opendot.history.selection import SIDECARS
from opendot.history.states import ancestors
from opendot.history.store import Store
from opendot.history.writing import write
from opendot.settings import Settings, load
from opendot.workspace.actions import Actions, Admitted
from opendot.workspace.caller import Caller, waiter_for
from opendot.workspace.timeline import StrPath, Timeline

if TYPE_CHECKING:
    from opendot.guard.request import Verdict
    from opendot.workspace.gate import Gate
    from opendot.workspace.shell import Job, Shell


class Ran(Struct, frozen=True):
    status: int
    output: str
    timed_out: bool
    cancelled: bool
    hit_fence: bool
    action: Record


class Workspace(Timeline):
    """A folder whose changes can be undone. It is thread-safe, and its calls block.

    A call that is denied, or needs an approval that `caller` cannot give, raises `Refused`. A program that
    makes one short call can pass `watch=False`, since the watcher only pays off from the second snapshot on.
    """

    def __init__(
        self,
        path: StrPath = ".",
        settings: Settings | None = None,
        *,
        shell: "Shell | None" = None,
        watch: bool = True,
    ) -> None:
        self.settings = settings or load(Path(path))
        self.root = root = self.settings.root
        home = self.settings.home.resolve()
        own = str(home.relative_to(root)) if home.is_relative_to(root) else None
        self.scope = Scope(str(root).rstrip("/") or "/.", self.settings.skip, self.settings.snapshot, own)
        self.store = Store(
            self.settings.data / "history",
            self.scope,
            self.settings.store_limit,
            watch=watch,
            too_big=Path.home().resolve().is_relative_to(root) or own == ".",
            unsure=self.settings.incomplete,
        )
        self._shell, self._sandboxed = shell, shell is not None
        self._gate: Gate | None = None
        self._actions = Actions(root, self.store, lambda: self.gate, self._busy, self.mask)
        self.store.on_recovered = lambda recorder, record: self._actions.found(recorder, record, Caller())
        self._starting = threading.RLock()
        self._closing = threading.Event()
        self._preparing: threading.Thread | None = None
        self._on_progress: list[Callable[[int, int], None]] = []
        self._secrets: tuple[str, ...] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends background jobs, and records what they changed."""
        self._closing.set()
        if self._preparing:
            self._preparing.join()
        try:
            self._actions.background.close()
            if self._shell and self._actions.background.caller:
                self._shell.stop_all()
                # If another opendot is in the middle of an action, that one records their last work.
                patience = Caller()
                with suppress(Cancelled):
                    self.catch_up(caller=replace(patience, on_notice=lambda _: patience.cancel.set()))
        finally:
            if self._shell:
                self._shell.close()
            self.store.close()

    @property
    def shell(self) -> "Shell":
        with self._starting:
            if self._shell is None:
                from opendot.workspace.shell import Shell

                self._shell = Shell(self.settings)
            return self._shell

    @property
    def gate(self) -> "Gate":
        with self._starting:
            if self._gate is None:
                from opendot.workspace.gate import Gate

                self._gate = Gate(
                    self.settings, self.shell, self.store, self.scope, sandboxed=self._sandboxed
                )
            return self._gate

    def _busy(self) -> bool:
        return self._shell is not None and self._shell.busy()

    def prepare(self, on_progress: Callable[[int, int], None] | None = None) -> None:
        """Starts the first snapshot, or catches up, in the background. Later calls only add their callback.

        `on_progress` gets the bytes read and the bytes to read, on another thread; equal numbers end it.
        """
        with self._starting:
            if on_progress:
                self._on_progress.append(on_progress)
            if self._preparing is None:
                self._preparing = threading.Thread(target=self._prepare, name="opendot-snapshot", daemon=True)
                self._preparing.start()

    def _prepare(self) -> None:
        def progress(done: int, total: int) -> None:
            for callback in self._on_progress:
                callback(done, total)

        with suppress(OpendotError):  # the first action meets the same fault, and has someone to tell
            if not self.store.first_snapshot(Waiter(self._closing), progress):
                self.catch_up(caller=Caller(cancel=self._closing))
        progress(1, 1)

    def mask(self, text: str) -> str:
        """The text without the values of known keys."""
        from opendot.guard.secrets import mask, secret_values

        if self._secrets is None:
            self._secrets = secret_values(
                os.environ, {**self.settings.keys, "API_KEY": self.settings.api_key or ""}
            )
        return mask(text, self._secrets)

    def explain(
        self, command: str, unfenced: bool = False, *, cwd: Path | None = None, caller: Caller | None = None
    ) -> "Verdict":
        """The verdict that this command would get from the model. Runs nothing."""
        request = guard.RunCommand(command, cwd or self.root, unfenced, caller.by_model if caller else True)
        if self.scope.skip:  # only a snapshot finds the folders that the rules leave out
            self.store.first_snapshot(Waiter())
        return self.gate.verdict(request, caller or Caller())

    def run(
        self,
        command: str | Sequence[str],
        *,
        unfenced: bool = False,
        timeout: float | None = None,
        on_output: Callable[[str], None] | None = None,
        terminal: bool = False,
        cwd: Path | None = None,
        caller: Caller | None = None,
    ) -> Ran:
        """Runs bash text or an argument list as one action: judged, fenced and recorded."""
        caller, cwd = caller or Caller(), cwd or self.root
        text = command if isinstance(command, str) else shlex.join(command)
        request = guard.RunCommand(text, cwd, unfenced, caller.by_model)
        with (
            self._actions.admit("shell", text, caller, request) as admitted,
            self._actions.recording(admitted, caller),
        ):
            fenced, read_only = self._confinement(admitted, caller)
            done = self.shell.run(
                command,
                fenced=fenced,
                cwd=cwd,
                read_only=read_only,
                timeout=timeout,
                on_output=on_output,
                cancel=caller.cancel,
                terminal=terminal,
            )
            admitted.status = done.status
        if admitted.entry.forgets:
            import shutil

            shutil.rmtree(self.settings.data / "cache", ignore_errors=True)
        return Ran(
            done.status, done.output, done.timed_out, done.cancelled, done.hit_fence, admitted.records[0]
        )

    def start_job(self, command: str, *, unfenced: bool = False, caller: Caller | None = None) -> "Job":
        """Starts a command in the background. What it changes is recorded between actions."""
        caller = caller or Caller()
        request = guard.RunCommand(command, self.root, unfenced, caller.by_model, background=True)
        with self._actions.admit("shell", command, caller, request) as admitted:
            if admitted.entry.forgets:
                raise OpendotError(
                    "OPENDOT_NO_SNAPSHOT=1 cannot be used on a background job.", "Run it directly."
                )
            with self._actions.recording(admitted, caller):
                fenced, read_only = self._confinement(admitted, caller)
                return self.shell.start(command, fenced=fenced, cwd=self.root, read_only=read_only)

    def _confinement(self, admitted: Admitted, caller: Caller) -> tuple[bool, Sequence[Path]]:
        """Whether the command stays in the fence, and what it may not write there."""
        assert admitted.judged
        ground, verdict = admitted.judged
        if verdict.leaves_fence or not ground.fence:
            return not verdict.leaves_fence, ()
        if self.gate.planning(caller):
            return True, [self.root]
        return True, (*ground.uncaptured, *verdict.read_only) if ground.fence.read_only else ()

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

    @contextmanager
    def action(
        self,
        summary: str,
        *,
        targets: Sequence[StrPath] = (),
        kind: Literal["tool", "sandbox"] = "tool",
        caller: Caller | None = None,
    ) -> Iterator[None]:
        """Whatever the block changes is one action, also if it raises. Dependency folders that it will change
        are captured if they are named in `targets`."""
        caller = caller or Caller()
        request = guard.CallTool(caller.tool, "change") if caller.tool else None
        paths = [Path(self.scope.full(self.name(target))) for target in targets]
        with (
            self._actions.admit(kind, summary, caller, request, targets=paths) as admitted,
            self._actions.recording(admitted, caller),
        ):
            yield

    @contextmanager
    def external(
        self, summary: str, host: str | None = None, *, caller: Caller | None = None
    ) -> Iterator[None]:
        """An action beyond the workspace. It asks, and is not undoable but for the files that it changes here."""
        caller = caller or Caller()
        request = guard.CallTool(caller.tool or "external", "external", host)
        with (
            self._actions.admit("external", summary, caller, request) as admitted,
            self._actions.recording(admitted, caller),
        ):
            yield

    def permit(
        self,
        summary: str,
        effect: Literal["read", "change", "external"],
        host: str | None = None,
        *,
        caller: Caller | None = None,
    ) -> None:
        """The verdict and the question alone, for a tool that only reads or a step within an action."""
        caller = caller or Caller()
        request = guard.CallTool(caller.tool or "external", effect, host)
        self.gate.settle(self.gate.verdict(request, caller), summary, request.tool, caller)
