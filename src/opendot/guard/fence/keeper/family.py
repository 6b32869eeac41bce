"""Finds and ends the processes below this one. Nothing else is ever signalled."""

import _signal  # type: ignore[import-not-found]
import os
import sys
import time

GRACE = 1.0
"""Seconds between SIGTERM, on which git removes its lock files, and SIGKILL."""


class Family:
    """Linux shows every descendant. Elsewhere only the commands' process groups can be followed."""

    def __init__(self) -> None:
        self._groups: set[int] = set()
        self._ending: dict[int, set[int]] = {}

    def add(self, leader: int) -> None:
        self._ending.pop(leader, None)
        if sys.platform != "linux":
            self._groups.add(leader)

    def reap(self) -> tuple[dict[int, int], bool]:
        """The status of each child that has exited, as a shell would give it, and whether any is alive."""
        exited: dict[int, int] = {}
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                self._groups = {group for group in self._groups if _send(-group, 0)}
                return exited, bool(self._groups)
            if not pid:
                return exited, True
            code = os.waitstatus_to_exitcode(status)
            exited[pid] = code if code >= 0 else 128 - code

    def signal(self, leader: int | None, number: int) -> int:
        """Signals one command's processes, or with None all, and says how many there were."""
        # The shell goes first, or it would take a child's end as its cue to run the next command.
        members = sorted(self._members(leader), key=lambda pid: pid != leader)
        return sum(_send(pid, number) for pid in members)

    def end_all(self) -> None:
        deadline = time.monotonic() + GRACE
        if self.reap()[1]:
            self.signal(None, _signal.SIGTERM)
            self.signal(None, _signal.SIGCONT)
        # A process that has become another user's, through sudo, cannot be ended and is not waited for.
        while self.reap()[1] and self.signal(None, _signal.SIGKILL if time.monotonic() > deadline else 0):
            if time.monotonic() > deadline + 5 * GRACE:
                return
            time.sleep(0.005)

    def _members(self, leader: int | None) -> set[int]:
        if sys.platform != "linux":
            groups = self._groups if leader is None else self._groups & {leader}
            return {-group if _send(-group, 0) else group for group in groups}
        children, sessions = _processes()
        everyone = _below({os.getpid()}, children) - {os.getpid()}
        if leader is None:
            return everyone
        # Remembered, because a process in a session of its own loses its tie when its parent ends first.
        known = self._ending.get(leader, set())
        first = {pid for pid in everyone if leader in (pid, sessions[pid]) or pid in known}
        self._ending[leader] = _below(first, children)
        return self._ending[leader]


def _send(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except OSError:
        return False
    return True


def _processes() -> tuple[dict[int, list[int]], dict[int, int]]:
    """Each process's children, and each one's session."""
    children: dict[int, list[int]] = {}
    sessions = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb", buffering=0) as file:
                _, parent, _, session, _ = file.read().rpartition(b")")[2].split(maxsplit=4)
        except (OSError, ValueError):
            continue
        children.setdefault(int(parent), []).append(int(name))
        sessions[int(name)] = int(session)
    return children, sessions


def _below(first: set[int], children: dict[int, list[int]]) -> set[int]:
    found, waiting = set(first), list(first)
    while waiting:
        new = set(children.get(waiting.pop(), ())) - found
        found |= new
        waiting += new
    return found
