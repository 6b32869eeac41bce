"""One action at a time in a workspace, across threads and processes."""

import fcntl
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from opendot.errors import Cancelled, OpendotError

_PURPOSE_SIZE = 400
_PATIENCE = 0.5
_holders: dict[Path, int] = {}


@dataclass(frozen=True)
class Waiter:
    """How to tell a caller that it has to wait, and how it gives up."""

    cancel: threading.Event = field(default_factory=threading.Event)
    on_notice: Callable[[str], None] = lambda text: None

    def check(self) -> None:
        if self.cancel.is_set():
            raise Cancelled("Cancelled before anything was changed.")


class Busy(Exception):
    """Someone holds the lock, and the caller would not wait."""


class Lock:
    """The kernel frees it when its holder dies, so it is never stale."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._turn = threading.Lock()  # threads queue here, so that they need not poll

    @contextmanager
    def held(self, purpose: str, waiter: Waiter | None) -> Iterator[None]:
        """Without a `waiter`, raises `Busy` rather than wait."""
        handle = os.open(self._file, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            self._wait(handle, waiter, lambda patience: self._turn.acquire(timeout=patience))
            try:
                self._wait(handle, waiter, lambda patience: _try_to_lock(handle, patience))
                _holders[self._file] = threading.get_ident()
                try:
                    with suppress(OSError):  # a full disk costs only the name of the holder
                        os.pwrite(
                            handle, f"{os.getpid()} {purpose[:80]}".encode().ljust(_PURPOSE_SIZE, b"\0"), 0
                        )
                    yield
                finally:
                    del _holders[self._file]
                    with suppress(OSError):  # the purpose may hold a secret that is to be forgotten
                        os.pwrite(handle, bytes(_PURPOSE_SIZE), 0)
                    fcntl.flock(handle, fcntl.LOCK_UN)  # a forked child would keep it past the close
            finally:
                self._turn.release()
        finally:
            os.close(handle)

    def _wait(self, handle: int, waiter: Waiter | None, acquire: Callable[[float], bool]) -> None:
        if acquire(0):
            return
        if waiter is None:
            raise Busy
        started, told = time.monotonic(), False
        while True:
            pid, _, purpose = (
                os.fsdecode(os.pread(handle, _PURPOSE_SIZE, 0)).partition("\0")[0].partition(" ")
            )
            if _holders.get(self._file) == threading.get_ident() or (not told and pid in _our_ancestors()):
                raise OpendotError(
                    f"This was called from inside another action ({purpose}), so it did nothing.",
                    "Call it after that action has ended.",
                )
            if not told and time.monotonic() - started > _PATIENCE:
                told = True
                waiter.on_notice(f"Waiting for process {pid}, which is busy with: {purpose}")
            if acquire(0.02):
                return
            waiter.check()


def _try_to_lock(handle: int, patience: float) -> bool:
    if patience:
        time.sleep(patience)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _our_ancestors() -> list[str]:
    """As far up as /proc tells."""
    pids = [str(os.getppid())]
    with suppress(OSError):
        while pids[-1] != "0":
            pids.append(Path(f"/proc/{pids[-1]}/stat").read_bytes().rpartition(b")")[2].split()[1].decode())
    return pids
