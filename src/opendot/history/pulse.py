"""When an action, or a background job, was last known to be running.

After a crash this tells its work from what the user went on to do, which may be days of it.
"""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path

BEAT = 0.5
_MARGIN = 1.5


class Pulse:
    """A file's mtime, which any process can read."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._changed = threading.Condition()
        self._running = self._closed = False
        self._thread: threading.Thread | None = None

    def beat(self) -> None:
        with suppress(OSError):
            self._file.touch(0o600)

    def until(self, started: float) -> float:
        """The last moment at which what began at `started` can have been running."""
        try:
            return max(started, os.stat(self._file).st_mtime) + _MARGIN
        except OSError:
            return started + _MARGIN

    def start(self) -> None:
        """Beats until `stop`. Most actions end before the first beat, and so cost next to nothing."""
        with self._changed:
            self._running = True
            if self._thread is None:
                self._thread = threading.Thread(target=self._keep_beating, name="opendot-pulse", daemon=True)
                self._thread.start()
            self._changed.notify()

    def stop(self) -> None:
        self._running = False

    def _keep_beating(self) -> None:
        while not self._closed:
            with self._changed:
                self._changed.wait_for(lambda: self._running or self._closed)
            if not self._closed:
                time.sleep(BEAT)
            if self._running:
                self.beat()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
