"""The stdio transport, with the promise that no process of a server outlives opendot.

The SDK's own transport leaves a server's children running when the server itself exits, and leaves
everything running when opendot is killed.
"""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.client.stdio import get_default_environment
from mcp.os.posix.utilities import terminate_posix_process_tree
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from opendot.connectors.values import Server
from opendot.errors import OpendotError
from opendot.settings import private_folder

MESSAGE_LIMIT = 64 * 2**20
_GRACE_SECONDS = 1
_LOG_LIMIT = 2**20
_INHERITED = re.compile(
    r"LANG|LC_\w+|TZ|TMPDIR|XDG_\w+|(WAYLAND_)?DISPLAY|SSL_CERT_\w+|NODE_EXTRA_CA_CERTS|REQUESTS_CA_BUNDLE"
    r"|(?i:(https?|all|no)_proxy)"
)
# Its input is a pipe from opendot, so `read` returns when opendot is gone, however that came about.
_WATCHDOG = 'read _; kill -s TERM -- "-$0" && sleep 1 && kill -s KILL -- "-$0"'


class ServerProcess:
    def __init__(self, server: Server, root: Path, log: Path) -> None:
        self._server = server
        self._cwd = root / os.path.expanduser(server.cwd or "")
        self._log = log
        self._log_start = 0
        self._ending = ""

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[tuple[Any, Any]]:
        deliver, incoming = anyio.create_memory_object_stream[SessionMessage]()
        outgoing, collect = anyio.create_memory_object_stream[SessionMessage]()
        with deliver, incoming, outgoing, collect:
            async with self._running() as process, anyio.create_task_group() as tasks:
                tasks.start_soon(self._read, process, deliver)
                tasks.start_soon(self._write, process, collect)
                yield incoming, outgoing
                tasks.cancel_scope.cancel()

    def last_words(self) -> str:
        """How the process ended, if by itself, and the end of what it wrote to stderr."""
        said: list[str] = []
        with suppress(OSError), self._log.open("rb") as log:
            log.seek(max(self._log_start, log.seek(0, os.SEEK_END) - 2000))
            said = [line.strip() for line in log.read().decode(errors="replace").splitlines() if line.strip()]
        quoted = f'It last said: "{" ".join(said[-3:])[-400:]}". More is in {self._log}.' if said else ""
        return f"{self._ending} {quoted}".strip()

    @asynccontextmanager
    async def _running(self) -> AsyncIterator[Process]:
        with anyio.CancelScope(shield=True):
            process = await self._spawn()
        watchdog = None
        try:
            watchdog = subprocess.Popen(
                ["/bin/sh", "-c", _WATCHDOG, str(process.pid)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            yield process
        finally:
            with anyio.CancelScope(shield=True):
                await self._end(process)
            if watchdog:
                with watchdog:
                    watchdog.kill()

    async def _spawn(self) -> Process:
        server = self._server
        inherited = {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}
        env = get_default_environment() | inherited | dict(server.env)
        words = [server.command or "", *server.args]
        if not server.args and not shutil.which(words[0]) and not (self._cwd / words[0]).exists():
            with suppress(ValueError):  # With a lone quote it can only be a program's name.
                words = shlex.split(words[0])  # Some clients keep the whole command line in "command".
        words[0] = os.path.expanduser(words[0])
        if server.cwd is None and "-m" in words and Path(words[0]).name.startswith("python"):
            # Otherwise a workspace file named like the module would run in its place, outside the fence.
            env.setdefault("PYTHONSAFEPATH", "1")
        if not self._cwd.is_dir():
            raise OpendotError(f"Its working folder {self._cwd} does not exist.")
        private_folder(self._log.parent)
        with open(self._log, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as log:
            if log.tell() > _LOG_LIMIT:
                log.truncate(0)
            self._log_start = log.seek(0, os.SEEK_END)
            try:
                return await anyio.open_process(
                    words, cwd=self._cwd, env=env, stderr=log, start_new_session=True
                )
            except FileNotFoundError:
                raise OpendotError(
                    f"{words[0]} was not found.", "Install it, or give its full path."
                ) from None
            except OSError as error:
                raise OpendotError(f"{words[0]} cannot be run: {error.strerror}.") from None

    async def _read(self, process: Process, deliver: MemoryObjectSendStream[SessionMessage]) -> None:
        assert process.stdout
        lines = BufferedByteReceiveStream(process.stdout)
        with deliver, suppress(anyio.IncompleteRead, anyio.BrokenResourceError):
            while True:
                try:
                    line = (await lines.receive_until(b"\n", MESSAGE_LIMIT)).decode(errors="replace")
                    message = jsonrpc_message_adapter.validate_json(line, by_name=False)
                except anyio.DelimiterNotFound:
                    raise OpendotError(f"It sent a message of over {MESSAGE_LIMIT // 2**20} MB.") from None
                except ValueError:
                    continue  # Many servers print a banner or a log line on stdout.
                await deliver.send(SessionMessage(message))

    async def _write(self, process: Process, collect: MemoryObjectReceiveStream[SessionMessage]) -> None:
        assert process.stdin
        with collect, suppress(anyio.BrokenResourceError, OSError):
            async for sent in collect:
                line = sent.message.model_dump_json(by_alias=True, exclude_unset=True) + "\n"
                await process.stdin.send(line.encode())

    async def _end(self, process: Process) -> None:
        assert process.stdin
        with anyio.move_on_after(_GRACE_SECONDS), suppress(anyio.BrokenResourceError, OSError):
            await process.stdin.aclose()
            while process.returncode is None:
                await anyio.sleep(0.01)
        if process.returncode:
            self._ending = f"It exited with status {process.returncode}."
        await terminate_posix_process_tree(process, _GRACE_SECONDS)
        with anyio.move_on_after(_GRACE_SECONDS):
            await process.aclose()
