"""One running container. It needs nothing of its image but `sh`."""

import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from opendot.errors import OpendotError
from opendot.guard.fence.keeper.family import GRACE
from opendot.workspace.sandbox.engine import Engine, last_line
from opendot.workspace.shell.link import Process

_PATIENCE = 30

# The container's first process. Each line that it reads is a signal and a command's name, or `all`. It
# signals that command's session, and answers with the number of processes. When its input ends, as it does
# when opendot dies, it ends everything and the engine removes the container. Rootless engines map other
# users to ids that the real user cannot read or remove, so files go back to the container's root first.
_FIRST_PROCESS = r"""
echo ready
while read -r signal name; do
  count=0 leader=
  [ "$name" = all ] || read -r leader < "/dev/shm/.$name"
  for file in /proc/[0-9]*/stat; do
    read -r stat < "$file" || continue
    pid=${stat%% *} stat=${stat##*) }
    state=${stat%% *} stat=${stat#* * * }
    [ "$pid" != $$ ] && [ "$state" != Z ] || continue
    [ "$name" = all ] || [ "$pid" = "$leader" ] || [ "${stat%% *}" = "$leader" ] || continue
    kill "-$signal" "$pid" && count=$((count + 1))
  done
  echo $count
done 2>/dev/null
kill -9 -1 2>/dev/null
[ $# = 0 ] || find "$@" ! -user 0 -exec chown -h 0:0 {} + 2>/dev/null
"""

# Runs a command under the name in $0. The engine closes its output when it exits, so a relay stands between
# to keep what was left in the background from dying of SIGPIPE.
_NAMED = r"""
echo $$ > "/dev/shm/.$0"
pipe="/dev/shm/.$0.out"
mkfifo "$pipe" 2>/dev/null || exec "$@" 2>&1
exec 2>/dev/null
{ cat || cat >/dev/null; rm "$pipe"; } < "$pipe" &
(exec "$@") > "$pipe" 2>&1
status=$? waited=0
while [ -p "$pipe" ] && [ $((waited += 1)) -le 25 ]; do sleep 0.01; done
exit $status
"""


class Mount(NamedTuple):
    source: Path
    target: Path
    writable: bool = True

    def option(self) -> str:
        fields = ["type=bind", f"source={self.source}", f"target={self.target}"]
        fields += [] if self.writable else ["readonly"]
        return "--mount=" + ",".join('"' + field.replace('"', '""') + '"' for field in fields)  # It is CSV.


class Container:
    def __init__(self, engine: Engine, image: str, mounts: Sequence[Mount], *, network: bool) -> None:
        """Returns once it runs, which may take the engine a pull of the image."""
        self._engine = engine
        self._name = f"opendot-{os.urandom(6).hex()}"
        self._lock = threading.Lock()
        own = [str(mount.target) for mount in mounts if mount.writable]
        remapped = os.geteuid() != 0 and "--user=0:0" in engine.options
        arguments = [
            *("run", "--rm", "--interactive", f"--name={self._name}", "--log-driver=none", *engine.options),
            *("--security-opt=no-new-privileges", "--security-opt=label=disable", "--cap-drop=MKNOD"),
            *([] if network else ["--network=none"]),
            *(mount.option() for mount in mounts),
            *("--entrypoint=sh", "--", image, "-c", _FIRST_PROCESS, "sh", *(own if remapped else [])),
        ]
        with tempfile.TemporaryFile("w+", errors="replace") as errors:
            self._client = subprocess.Popen(
                [engine.program, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                bufsize=0,
                start_new_session=True,
            )
            try:
                ready = self._read() == b"ready"
            except BaseException:
                self._client.kill()
                self.close()
                raise
            if not ready:
                self.close()
                errors.seek(0)
                raise OpendotError(
                    f"{engine.name} could not start {image}: {last_line(errors.read())}. Nothing ran.",
                    "Name an image that has `sh` with --sandbox-image.",
                )

    def start(
        self, argv: Sequence[str], environ: Mapping[str, str], cwd: Path, streams: tuple[int, int, int]
    ) -> Process:
        name = f"opendot-{os.urandom(6).hex()}"
        variables = (f"--env={variable}={value}" for variable, value in environ.items())
        options = ("exec", f"--workdir={cwd}", *variables, self._name)
        client = subprocess.Popen(
            [self._engine.program, *options, "sh", "-c", _NAMED, name, *argv],
            stdin=subprocess.DEVNULL,
            stdout=streams[1],
            stderr=streams[2],
            start_new_session=True,
        )
        return _Command(self, name, client)

    def signal(self, number: int, name: str = "all") -> int | None:
        """Signals a command's processes and says how many there were. None if the container is gone."""
        assert self._client.stdin
        with self._lock, suppress(OSError, ValueError):
            self._client.stdin.write(f"{int(number)} {name}\n".encode())
            return int(self._read())
        return None

    def close(self) -> None:
        """Returns when the container is gone."""
        assert self._client.stdin and self._client.stdout
        deadline = time.monotonic() + GRACE
        alive = self.signal(signal.SIGTERM)
        while alive and time.monotonic() < deadline:
            time.sleep(0.02)
            alive = self.signal(0)
        self._client.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._client.wait(_PATIENCE)
        if alive is None or self._client.returncode is None:
            subprocess.run([self._engine.program, "rm", "--force", self._name], capture_output=True)
        self._client.kill()
        self._client.wait()
        self._client.stdout.close()

    def _read(self) -> bytes:
        assert self._client.stdout
        return self._client.stdout.readline(100).strip()


class _Command:
    def __init__(self, container: Container, name: str, client: "subprocess.Popen[bytes]") -> None:
        self._container = container
        self._name = name
        self._client = client
        self._exited, running = os.pipe()

        def watch() -> None:
            client.wait()
            os.close(running)

        threading.Thread(target=watch, name="opendot-exec", daemon=True).start()

    def fileno(self) -> int:
        return self._exited

    def wait(self) -> int:
        status = self._client.wait()
        os.close(self._exited)
        return status if status >= 0 else 128 - status

    def interrupt(self) -> None:
        self._container.signal(signal.SIGINT, self._name)

    def end(self) -> None:
        started, number = time.monotonic(), int(signal.SIGTERM)
        # While the client runs, the command may be yet to start.
        while (count := self._container.signal(number, self._name)) or self._client.returncode is None:
            waited = time.monotonic() - started
            if count is None or waited > _PATIENCE:
                self._client.kill()
                return
            number = signal.SIGKILL if waited > GRACE else 0 if count else number
            time.sleep(0.02)
