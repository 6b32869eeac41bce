"""Which programs have files open for writing, where that can be seen."""

import os
import sys
from collections.abc import Collection
from contextlib import suppress

_FEW = 1_000
"""To ask the kernel about each of more files takes longer than to look at every process."""


def writer_of(path: str) -> str | None:
    return writers([path]).get(path)


def writers(paths: Collection[str]) -> dict[str, str]:
    """A program for each of these full paths that has one."""
    if sys.platform != "linux" or (len(paths) <= _FEW and not any(map(_may_have_a_writer, paths))):
        return {}
    wanted, found = set(paths), {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            for handle in os.listdir(f"/proc/{pid}/fd"):
                link = f"/proc/{pid}/fd/{handle}"
                with suppress(OSError):
                    path = os.readlink(link)  # in another container, it may name another file
                    if path in wanted and os.lstat(link).st_mode & 0o200 and _may_have_a_writer(path):
                        with open(f"/proc/{pid}/comm", errors="replace") as name:
                            found[path] = f"{name.read().strip()} (process {pid})"
                        wanted.remove(path)
    return found


def _may_have_a_writer(path: str) -> bool:
    """The kernel refuses a read lease on a file that is open for writing, which spares a walk of /proc."""
    import fcntl
    import signal

    try:
        handle = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        fcntl.fcntl(handle, fcntl.F_SETSIG, signal.SIGURG)  # the default for a broken lease would kill us
        fcntl.fcntl(handle, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return True
    except OSError:
        pass
    finally:
        os.close(handle)
    return False
