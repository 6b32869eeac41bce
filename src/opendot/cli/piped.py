"""Input piped into `opendot -p`, which must arrive whole without a forgotten pipe holding up the run."""

import codecs
import os
import select
import stat
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from opendot.errors import UsageError

LIMIT = 5 * 2**20
_PRODUCER_PATIENCE = 5.0
_QUIET = 0.5
_POLL = 0.01


class PipedInput:
    """Reads standard input on a thread, from now until it ends."""

    def __init__(self) -> None:
        self.ended = threading.Event()
        self._data = bytearray()
        self._taken = 0
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")(errors="replace")
        self._heard = time.monotonic()
        try:
            status = os.fstat(0)
        except OSError:
            status = None
        if status is None or os.isatty(0):
            self.ended.set()
        else:
            self._status = status
            threading.Thread(target=self._read, daemon=True).start()

    def wait(self, cancel: threading.Event, tell: Callable[[str], None], *, needed: bool) -> None:
        """Blocks for as long as input can be expected.

        Input that is `needed`, a file, and a pipeline that has begun to print are read to their end. A silent
        pipeline gets a few seconds. A pipe that only our parent holds open gets a moment.
        """
        if self.ended.is_set():
            return
        produced = needed or stat.S_ISREG(self._status.st_mode) or _has_producer(self._status)
        told = False
        while not (self.ended.wait(_POLL) or cancel.is_set()):
            quiet = time.monotonic() - self._heard
            if not produced and quiet > _QUIET:
                return
            if quiet > _PRODUCER_PATIENCE and not told:
                if not (needed or self._data):
                    return tell("Nothing was piped in yet, so the run starts without it.")
                tell("Waiting for the piped input to end.")
                told = True

    def take(self) -> str:
        """What has arrived since the last call, marked up for the model."""
        ended, data = self.ended.is_set(), bytes(self._data)
        if len(data) > LIMIT:
            raise UsageError(f"The piped input is over {LIMIT >> 20} MB.", "Save it to a file and name that.")
        if b"\0" in data:
            raise UsageError(
                "The piped input is binary or UTF-16.", "Save it to a file and attach it as @path."
            )
        text, self._taken = self._decoder.decode(data[self._taken :], ended), len(data)
        return f"<stdin>\n{text}\n</stdin>" if text.strip() else ""

    def _read(self) -> None:
        with suppress(OSError):
            # The select is for a pipe that its other users have made non-blocking.
            while len(self._data) <= LIMIT and select.select([0], [], []) and (chunk := os.read(0, 1 << 16)):
                self._data += chunk
                self._heard = time.monotonic()
        self.ended.set()


def _has_producer(status: os.stat_result) -> bool:
    """Whether some program's output leads into the pipe. Assumed where that cannot be seen."""
    if not stat.S_ISFIFO(status.st_mode):
        return False
    processes = [*Path("/proc").glob("[0-9]*")]
    for process in processes:
        with suppress(OSError):
            if os.readlink(process / "fd" / "1") == f"pipe:[{status.st_ino}]":
                return True
    return not processes
