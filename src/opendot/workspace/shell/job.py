"""A command that runs in the background."""

import re
import threading
from collections.abc import Callable

from opendot.workspace.shell.follow import drain, follow
from opendot.workspace.shell.link import Process
from opendot.workspace.shell.output import Capped, Decoder

_MET_A_MOUNT = r"(?i)read-only file system|device or resource busy|\bEROFS\b"


class Job:
    """`status` is None until the command exits. By then `read` has everything that it wrote.

    `note` is added to the output, once, when that shows a write to something read-only.
    """

    def __init__(
        self,
        id: int,
        command: str,
        process: Process,
        pipe: int,
        decoder: Decoder,
        new: Callable[[], Capped],
        note: str = "",
    ) -> None:
        self.id = id
        self.command = command
        self.status: int | None = None
        self._process = process
        self._decoder = decoder
        self._new = new
        self._note = note
        self._unread = new()
        self._lock = threading.Lock()
        self._exited = threading.Event()
        threading.Thread(target=self._follow, args=(pipe,), name=f"opendot-job-{id}", daemon=True).start()

    def read(self) -> str:
        """The output since the last call, masked and capped."""
        with self._lock:
            unread, self._unread = self._unread, self._new()
            text = unread.finish()
            if self._note and re.search(_MET_A_MOUNT, text):
                text, self._note = f"{text.rstrip()}\n[{self._note}]\n", ""
        return text

    def wait(self, timeout: float | None = None) -> int | None:
        """The status, or None if it still runs after `timeout` seconds."""
        self._exited.wait(timeout)
        return self.status

    def stop(self) -> None:
        """Ends it and all that it started, and returns when they are gone."""
        self._process.end()
        self.wait()

    def _follow(self, pipe: int) -> None:
        try:
            status, _ = follow(self._process, pipe, self._take)
            self._take(b"", final=True)
            self.status = status
        finally:
            self._exited.set()
            drain(pipe, self._take)

    def _take(self, data: bytes, *, final: bool = False) -> None:
        with self._lock:
            self._unread.add(self._decoder.feed(data, final=final))
