"""What an open workspace is made of. Each part starts when it is first needed."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from opendot.errors import Cancelled, OpendotError
from opendot.history.lock import Waiter
from opendot.history.scope import Scope
from opendot.history.store import Store
from opendot.settings import Settings, load
from opendot.workspace.actions import Actions
from opendot.workspace.caller import Caller

if TYPE_CHECKING:
    from opendot.workspace.gate import Gate
    from opendot.workspace.shell import Shell


StrPath = str | os.PathLike[str]


class Parts:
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
        self.closing = threading.Event()
        self._preparing: threading.Thread | None = None
        self._on_progress: list[Callable[[int, int], None]] = []
        self._secrets: tuple[str, ...] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends background jobs, and records what they changed."""
        self.closing.set()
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
            if not self.store.first_snapshot(Waiter(self.closing), progress):
                self.catch_up(caller=Caller(cancel=self.closing))
        progress(1, 1)

    def mask(self, text: str) -> str:
        """The text without the values of known keys."""
        from opendot.guard.secrets import mask, secret_values

        if self._secrets is None:
            self._secrets = secret_values(
                os.environ, {**self.settings.keys, "API_KEY": self.settings.api_key or ""}
            )
        return mask(text, self._secrets)

    def name(self, path: StrPath) -> str:
        """A path as the ledger names it. Its last part may be a symlink, and is not followed."""
        full = Path(os.path.normpath(self.root / path))
        real = full.resolve()
        return self._actions.name(real if real == self.root else full.parent.resolve() / full.name)

    def catch_up(self, *, caller: Caller | None = None) -> None:
        """Records outside edits and background work now, rather than before the next action."""
        self._actions.snapshot(caller or Caller())
