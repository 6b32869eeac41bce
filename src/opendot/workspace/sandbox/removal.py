"""Removing many files. Most of that time can be waiting for the disk to free each one's blocks."""

import os
import sys
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

_THREADS, _BATCH = 16, 8


class Freeing:
    """Blocks are freed when a file's last descriptor is closed. Other threads do that, so the waits overlap."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_THREADS, "opendot-free")
        self._held: list[int] = []
        self._closing: deque[Future[None]] = deque()

    @contextmanager
    def later(self, path: Path | str, dir_fd: int | None = None) -> Iterator[None]:
        """Around a call that takes the name `path` away."""
        if sys.platform == "linux":
            with suppress(OSError):
                self._held.append(os.open(path, os.O_PATH | os.O_NOFOLLOW, dir_fd=dir_fd))
        try:
            yield
        finally:
            if len(self._held) >= _BATCH:
                self.settle(_THREADS)

    def settle(self, but_for: int = 0) -> None:
        """Waits until no more than so many batches are left."""
        held, self._held = self._held, []
        self._closing.append(self._pool.submit(_close, held))
        while len(self._closing) > but_for:
            self._closing.popleft().result()

    def close(self) -> None:
        self.settle()
        self._pool.shutdown()


def _close(fds: list[int]) -> None:
    for fd in fds:
        os.close(fd)


def empty(root: Path) -> None:
    """Removes what it can of all that is in `root`. It goes by descriptors, so no symlink can lead it out."""
    with closing(Freeing()) as freeing, suppress(OSError):
        for _, folders, files, fd in os.fwalk(root, topdown=False):
            for name in files + folders:
                with suppress(OSError), freeing.later(name, fd):
                    try:
                        os.unlink(name, dir_fd=fd)
                    except OSError:
                        os.rmdir(name, dir_fd=fd)
