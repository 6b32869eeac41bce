"""Getting bytes onto the disk itself."""

import errno
import fcntl
import os
import sys
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

_MANY = 16
_WORTH_FLUSHING, _FLUSH_EVERY = 1_000, 0.1
_WRITE_BEHIND = 32 * 2**20


def write_all(handle: int, data: bytes | memoryview) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(handle, view) :]


def write_stream(handle: int, stream: Iterable[memoryview]) -> None:
    """A large file goes to the disk while it is being written, so that its sync has little left to wait for."""
    waiting = 0
    for data in stream:
        write_all(handle, data)
        waiting += len(data)
        if waiting > _WRITE_BEHIND and sys.platform == "linux":
            os.posix_fadvise(handle, 0, 0, os.POSIX_FADV_DONTNEED)
            waiting = 0


def sync_handle(handle: int) -> None:
    try:
        if sys.platform == "darwin":
            fcntl.fcntl(handle, fcntl.F_FULLFSYNC)
        else:
            os.fsync(handle)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some file systems cannot sync a folder
            raise


def sync(paths: Collection[str]) -> None:
    """Makes files and folders durable. Many are flushed at once, with their whole file system."""
    if len(paths) > _MANY:
        _sync_file_systems({os.path.dirname(path) for path in paths})
        return
    for path in paths:
        try:
            handle = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
        except PermissionError:
            os.sync()
            return
        try:
            sync_handle(handle)
        finally:
            os.close(handle)


@contextmanager
def flushing(folder: str, files: int) -> Iterator[None]:
    """Keeps the disk at work while many files are written, so that their sync has little left to wait for."""
    if files <= _WORTH_FLUSHING or sys.platform != "linux":
        yield
        return
    from concurrent.futures import ThreadPoolExecutor

    done = threading.Event()

    def flush() -> None:
        while not done.wait(_FLUSH_EVERY):
            _sync_file_systems({folder})

    with ThreadPoolExecutor(1, "opendot-flush") as pool:
        flushed = pool.submit(flush)
        try:
            yield
        finally:
            done.set()
    flushed.result()  # the kernel reports a failed write only once


def _sync_file_systems(folders: set[str]) -> None:
    if sys.platform != "linux" or not all(os.access(folder, os.R_OK) for folder in folders):
        os.sync()
        return
    import ctypes

    syncfs = ctypes.CDLL(None, use_errno=True).syncfs
    for folder in {os.stat(folder).st_dev: folder for folder in folders}.values():
        handle = os.open(folder, os.O_RDONLY)
        try:
            if syncfs(handle) != 0:
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), folder)
        finally:
            os.close(handle)
