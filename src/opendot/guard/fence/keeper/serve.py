"""The keeper's life: enter the fence, report on it, then answer requests until opendot is gone."""

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import os
import select
import sys
import time

from . import attempts, wire
from .family import Family

# The keeper shares opendot's process group, so that a command can have the user's terminal. What the
# terminal sends to that group is not meant for it.
_IGNORED = (_signal.SIGHUP, _signal.SIGQUIT, _signal.SIGTERM, _signal.SIGTSTP, _signal.SIGTTIN)


def main() -> None:
    if sys.argv[2:]:
        from . import kernel

        if sys.argv[2] == "unmount":  # Not a keeper, but opendot's hand in a keeper's mount namespace.
            kernel.join(0)
            for path in sys.argv[3:]:
                kernel.unmount(path)
            return
        kernel.join(3)
        os.close(3)
        os.execv(sys.argv[2], sys.argv[2:])
    os.closerange(3, 1 << 16)
    os.chdir("/")
    keeper = Keeper(_socket.socket(fileno=0))
    if keeper.enter():
        keeper.serve()
    os._exit(0)


class Keeper:
    def __init__(self, channel: _socket.socket) -> None:
        self._channel = channel
        self._family = Family()
        self._lines: dict[int, int] = {}
        self._interrupted_at = float("-inf")
        self._mounts = _own_mounts()
        # Under nohup, or as a shell's background job, some were ignored before and have to stay so.
        self._restored = [_signal.SIGPIPE, _signal.SIGXFSZ]
        self._restored += [n for n in _IGNORED if _signal.signal(n, _signal.SIG_IGN) != _signal.SIG_IGN]
        _signal.signal(_signal.SIGINT, self._note_interrupt)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)

    def enter(self) -> bool:
        """Answers the first request, which holds the limits to apply and the probe's targets."""
        if sys.platform == "linux":
            from . import confine, kernel

            kernel.adopt_orphans()
            if os.getpid() != 1:
                _leave_a_warden()
                kernel.adopt_orphans()
        if (received := wire.receive(self._channel)) is None:
            return False
        (limits, newest, targets), (line,) = marshal.loads(received[0]), received[1]
        try:
            if limits:
                if limits["loopback"]:
                    self._hand_over_namespaces()
                confine.confine(min(newest, confine.landlock_version()), **limits)
        except OSError as error:
            sys.exit(error.strerror or str(error))
        wire.reply(line, " ".join(attempts.succeeded(targets)))
        os.close(line)
        return True

    def serve(self) -> None:
        woken, wake = os.pipe()
        os.set_blocking(wake, False)
        _signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        try:
            while True:
                ready = select.select([0, woken], [], [])[0]
                if woken in ready:
                    os.read(woken, 4096)
                    self._report()
                if 0 in ready:
                    if (received := wire.receive(self._channel)) is None:
                        return
                    self._answer(*received)
        finally:
            self._family.end_all()

    def _answer(self, request: bytes, descriptors: list[int]) -> None:
        line, *streams = descriptors
        try:
            kind, *arguments = marshal.loads(request)
        except EOFError:
            kind = "abandoned"
        if kind == "start":
            pid = self._start(streams, *arguments)
            wire.reply(line, pid)
            if pid:
                self._lines[pid] = descriptors.pop(0)
        elif kind == "busy":
            wire.reply(line, int(self._report()))
        elif kind == "intact":
            wire.reply(line, int(self._mounts == _own_mounts()))
        elif kind == "unmounted":
            if (mounts := _own_mounts()).count(b"\n") == self._mounts.count(b"\n") - arguments[0]:
                self._mounts = mounts
            wire.reply(line, int(self._mounts == mounts))
        elif kind == "listening":
            wire.reply(line, int(_has_named_sockets()))
        elif kind == "read-only":
            wire.reply(line, "".join(str(int(_is_read_only(path))) for path in arguments))
        elif kind == "signal":
            self._report()
            wire.reply(line, self._signal(*arguments))
        for fd in descriptors:
            os.close(fd)

    def _signal(self, leader: int, number: int) -> int:
        # Ctrl+C reached the whole group, the command included, and must not reach it twice.
        if number == _signal.SIGINT and time.monotonic() - self._interrupted_at < 1:
            return 0
        return self._family.signal(leader, number)

    def _report(self) -> bool:
        exited, alive = self._family.reap()
        for pid in exited.keys() & self._lines.keys():
            wire.reply(self._lines[pid], exited[pid])
            os.close(self._lines.pop(pid))
        return alive

    def _start(
        self, streams: list[int], argv: list[bytes], environ: dict[bytes, bytes], cwd: bytes, terminal: bool
    ) -> int:
        try:
            pid = os.fork()
        except OSError:
            return 0
        if pid:
            self._family.add(pid)
            return pid
        status, subject = 126, cwd
        try:
            if not terminal:
                os.setsid()  # With no terminal to open, a password prompt fails at once.
            for number in (*self._restored, _signal.SIGINT):
                _signal.signal(number, _signal.SIG_DFL)
            for target, fd in enumerate(streams):
                os.dup2(fd, target)
            os.chdir(cwd)
            subject = argv[0]
            _execute(argv, environ)
        except OSError as error:
            status = 127 if isinstance(error, FileNotFoundError) and subject is not cwd else 126
            os.write(2, b"opendot: %s: %s\n" % (subject, str(error.strerror).encode()))
        finally:
            os._exit(status)

    def _hand_over_namespaces(self) -> None:
        """Gives opendot the network, so that later keepers can share its loopback, and the mounts."""
        namespaces = tuple(os.open(f"/proc/self/ns/{name}", os.O_RDONLY) for name in ("net", "mnt"))
        wire.send(self._channel, None, namespaces).close()
        for namespace in namespaces:
            os.close(namespace)

    def _note_interrupt(self, *_: object) -> None:
        self._interrupted_at = time.monotonic()


def _own_mounts() -> bytes:
    """The mounts of a keeper that has namespaces. Deleting a file on the host takes away the one over it."""
    if os.getpid() != 1:
        return b""
    with open("/proc/self/mountinfo", "rb") as file:
        return file.read()


def _has_named_sockets() -> bool:
    with open("/proc/net/unix", "rb") as file:
        return any(line.split()[7:] for line in file.readlines()[1:])


def _is_read_only(path: bytes) -> bool:
    try:
        return os.path.realpath(path) == path and bool(os.statvfs(path).f_flag & os.ST_RDONLY)
    except OSError:
        return False


def _execute(argv: list[bytes], environ: dict[bytes, bytes]) -> None:
    if b"/" in argv[0]:
        os.execve(argv[0], argv, environ)  # execvpe would first import `warnings`, in every child.
    os.execvpe(argv[0], argv, environ)


def _leave_a_warden() -> None:
    """Forks. The parent stays outside the fence and opendot's group, to clean up if the keeper is killed.

    The first process of a pid namespace needs none: commands cannot signal it, and they die with it.
    """
    keeper = os.fork()
    if not keeper:
        return
    os.setsid()
    while os.WIFSTOPPED(os.waitpid(keeper, os.WUNTRACED)[1]):
        os.kill(keeper, _signal.SIGCONT)
    Family().end_all()
    os._exit(0)
