"""opendot's side of a keeper, and of each command that the keeper starts."""

import _socket
import os
import signal
import socket
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Protocol

from opendot.errors import OpendotError
from opendot.guard.fence.description import Launch, Unavailable

# A fenced keeper cannot write bytecode, so importing `serve` here is what saves it compiling each time.
from opendot.guard.fence.keeper import family, serve, wire

NEWEST_LANDLOCK = 9
"""The newest Landlock version whose abilities the fence uses."""

_PATIENCE = 30
_KILLED = 128 + signal.SIGKILL
_KEEPER = (
    *(sys.executable, "-I", "-S", "-B", "-c"),
    "import sys; sys.path.append(sys.argv[1]); from keeper.serve import main; main()",
    str(Path(serve.__file__).parents[1]),
)


class Process(Protocol):
    """A command that was started."""

    def fileno(self) -> int:
        """Becomes readable when the command has exited."""

    def wait(self) -> int:
        """Its exit status. Call it once."""

    def interrupt(self) -> None:
        """Passes on a SIGINT that opendot got."""

    def end(self) -> None:
        """Ends it and all that it started, and returns when they are gone."""


class Keeper:
    """A running keeper. Creating one does not wait for it; `enter` does, and has to come next."""

    def __init__(self, launch: Launch, network: int | None = None) -> None:
        self.launch = launch
        self.network: int | None = None
        """Its network namespace, if it made one. The caller closes it."""
        self._joins = network is not None
        self._mounts: int | None = None
        self._channel, theirs = socket.socketpair()
        self._errors, errors = os.pipe()
        argv = [*launch.wrapper, *_KEEPER]
        actions: list[tuple[int | str, ...]] = [
            (os.POSIX_SPAWN_DUP2, theirs.fileno(), 0),
            (os.POSIX_SPAWN_DUP2, errors, 1),
            (os.POSIX_SPAWN_DUP2, errors, 2),
        ]
        if network is not None:
            argv = [*_KEEPER, *(word for word in argv if word != "--unshare-net")]
            actions.append((os.POSIX_SPAWN_DUP2, network, 3))
        try:
            self._pid = os.posix_spawn(argv[0], argv, _environ(), file_actions=actions, setsigmask=())
        except OSError as error:
            self._channel.close()
            os.close(self._errors)
            raise Unavailable(f"{argv[0]} did not start: {error.strerror}") from error
        finally:
            theirs.close()
            os.close(errors)

    def enter(self, targets: Mapping[str, str | int]) -> list[str]:
        """Has it enter the fence and try `targets`. Returns the attempts that succeeded."""
        limits = self.launch.limits
        answer = self._ask(limits and limits._asdict(), NEWEST_LANDLOCK, targets)
        if answer is None:
            os.set_blocking(self._errors, False)
            said = ["it stopped without a word"]
            with suppress(BlockingIOError):
                said += os.read(self._errors, 1 << 16).decode(errors="replace").strip().splitlines()
            raise Unavailable(said[-1].rstrip("."))
        if limits and limits.loopback and (received := wire.receive(self._channel)):
            line, network, self._mounts = received[1]
            os.close(line)
            if self._joins:
                os.close(network)
            else:
                self.network = network
        return answer.split()

    def start(
        self,
        argv: Sequence[str],
        environ: Mapping[str, str],
        cwd: Path,
        streams: tuple[int, int, int],
        *,
        terminal: bool = False,
    ) -> Process:
        encoded = {os.fsencode(name): os.fsencode(value) for name, value in environ.items()}
        request = ("start", list(map(os.fsencode, argv)), encoded, os.fsencode(cwd), terminal)
        with suppress(OSError):
            line = wire.send(self._channel, request, streams)
            if pid := int(wire.read_reply(line) or 0):
                return _Command(self, line, pid)
            line.close()
        raise OpendotError("The command could not be started.", "Check for free memory, then try again.")

    def busy(self) -> bool | None:
        """Whether any process lives under it. None if the keeper itself is gone."""
        answer = self._ask("busy")
        return None if answer is None else answer == "1"

    def intact(self) -> bool:
        """Whether it lives, and its fence is as it was put up."""
        return self._ask("intact") == "1"

    def read_only(self, paths: Sequence[Path]) -> list[Path]:
        """Those that are still mounted read-only for it. Replacing a file on the host ends that for good."""
        answer = self._ask("read-only", *map(os.fsencode, paths)) or ""
        return [path for path, mark in zip(paths, answer, strict=False) if mark == "1"]

    def listening(self) -> bool:
        """Whether a Unix socket has a name in its network, which keepers share."""
        return self._ask("listening") == "1"

    def make_writable(self, paths: Sequence[Path]) -> bool:
        """Takes the read-only mounts off these paths, for good. Returns whether the rest is intact."""
        import subprocess

        argv = [*_KEEPER, "unmount", *map(str, paths)]
        with suppress(OSError, subprocess.TimeoutExpired):
            subprocess.run(argv, stdin=self._mounts, capture_output=True, env=_environ(), timeout=_PATIENCE)
        return self._ask("unmounted", len(paths)) == "1"

    def signal(self, leader: int, number: int) -> int:
        return int(self._ask("signal", leader, int(number)) or 0)

    def close(self) -> None:
        """Returns when it and everything under it have ended."""
        with suppress(OSError), self._channel:
            self._channel.shutdown(socket.SHUT_WR)
            self._channel.settimeout(_PATIENCE)
            while self._channel.recv(1):
                pass
        os.close(self._errors)
        if self._mounts is not None:
            os.close(self._mounts)
        with suppress(ChildProcessError):
            if not os.waitpid(self._pid, os.WNOHANG)[0]:
                os.kill(self._pid, signal.SIGKILL)
                os.waitpid(self._pid, 0)

    def _ask(self, *request: object) -> str | None:
        with suppress(OSError), closing(wire.send(self._channel, request)) as line:
            line.settimeout(_PATIENCE)
            return wire.read_reply(line)
        return None


def _environ() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.endswith("LD_LIBRARY_PATH")}


class _Command:
    def __init__(self, keeper: Keeper, line: _socket.socket, pid: int) -> None:
        self._keeper = keeper
        self._line = line
        self._pid = pid

    def fileno(self) -> int:
        return self._line.fileno()

    def wait(self) -> int:
        with closing(self._line):
            return int(wire.read_reply(self._line) or _KILLED)

    def interrupt(self) -> None:
        self._keeper.signal(self._pid, signal.SIGINT)

    def end(self) -> None:
        self._keeper.signal(self._pid, signal.SIGTERM)
        self._keeper.signal(self._pid, signal.SIGCONT)
        deadline = time.monotonic() + family.GRACE
        while self._keeper.signal(self._pid, signal.SIGKILL if time.monotonic() > deadline else 0):
            if time.monotonic() > deadline + _PATIENCE:
                return
            time.sleep(0.01)
