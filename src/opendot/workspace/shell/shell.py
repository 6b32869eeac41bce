"""The shell of one workspace."""

import os
import re
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from opendot.errors import OpendotError, UsageError
from opendot.guard.disk import within
from opendot.guard.fence.description import find_program
from opendot.guard.fence.private_tmp import TMP
from opendot.guard.request import Holds
from opendot.guard.secrets import hidden_paths
from opendot.workspace.shell.environment import environment
from opendot.workspace.shell.fence import Fence
from opendot.workspace.shell.follow import follow, release
from opendot.workspace.shell.job import Job
from opendot.workspace.shell.link import Process
from opendot.workspace.shell.output import Capped, Decoder
from opendot.workspace.shell.scratch import TemporaryFolder

if TYPE_CHECKING:
    from opendot.settings import Settings

_LONGEST_ARGUMENT = 100_000  # Linux refuses one of 128 KiB.
_LIVE_PER_SECOND = 256_000
_JOBS_LIMITS = (
    "A background job has .git, hook folders and opendot's project files read-only, so that the user can "
    "work on them meanwhile. If it has to change them, run it in the foreground."
)
_FENCE_SIGNS = (
    r"(?i)read-only file system|permission denied|operation not permitted|device or resource busy"
    r"|connection refused|(?:could not|couldn't|(?:failed|unable) to) (?:resolve|connect)"
    r"|name resolution|name or service not known|nodename nor servname|dns error|network is unreachable"
    r"|no new privileges|failed to sign|readonly database"
    r"|\b(?:EROFS|EACCES|EPERM|ENETUNREACH|ECONNREFUSED|EAI_AGAIN|ENOTFOUND)\b"
)


@dataclass(frozen=True)
class Outcome:
    status: int
    """As a shell gives it: 128 plus the number of a signal that ended the command."""
    output: str
    """stdout and stderr as they came, masked and capped. Empty if the command had the terminal."""
    timed_out: bool = False
    cancelled: bool = False
    hit_fence: bool = False
    """It failed in a fence that it could ask to leave, with an error of the kind that a fence causes."""


class Shell:
    """Thread-safe. Nothing starts until it is used, and nothing that it started outlives `close`."""

    def __init__(self, settings: "Settings") -> None:
        self._settings = settings
        self._lock = threading.RLock()
        self._folder: TemporaryFolder | None = None
        self._fence: Fence | None = None
        self._preparing = False
        self._jobs: dict[int, Job] = {}

    @property
    def scratch(self) -> Path:
        """The one place outside the workspace where commands may write. It is their $TMPDIR."""
        with self._lock:
            if self._folder is None:
                self._folder = TemporaryFolder(self._settings.root)
                (self._folder.path / "tmp").mkdir()
            return self._folder.path / "tmp"

    @property
    def holds(self) -> Holds | None:
        """What the fence was seen to stop, or None with no fence. Fails if a named back end does."""
        return self._chosen().holds

    @property
    def passed_over(self) -> Mapping[str, str]:
        """Why each stronger back end is not the one in force."""
        return self._chosen().passed_over

    @property
    def jobs(self) -> Mapping[int, Job]:
        return dict(self._jobs)

    def prepare(self) -> None:
        """Starts putting up the fence, and returns at once. Any fault is left for the first use to meet."""

        def choose() -> None:
            with suppress(OpendotError), self._lock:
                if self._preparing:
                    self._chosen()

        self._preparing = True
        threading.Thread(target=choose, name="opendot-fence", daemon=True).start()

    def locate(self, path: Path) -> Path:
        """The host's path for what a fenced command sees at the absolute `path`."""
        plain = os.path.normpath(path)
        if not within(plain, str(TMP)) or within(plain, str(self._settings.root)):
            return path
        with self._lock:
            found = self._chosen().locate(Path(plain))
        return path if str(found) == plain else found

    def run(
        self,
        command: str | Sequence[str],
        *,
        fenced: bool,
        cwd: Path,
        read_only: Sequence[Path] = (),
        timeout: float | None = None,
        on_output: Callable[[str], None] | None = None,
        cancel: threading.Event | None = None,
        terminal: bool = False,
    ) -> Outcome:
        """Runs bash text, or an argument list, and returns when that process exits.

        What it leaves in the background lives on. A timeout or `cancel` ends all that it started.
        `on_output` gets masked text as it comes, thinned out if it floods. With `terminal`, the command has
        the user's own stdin, stdout, stderr and Ctrl+C.
        """
        if terminal:
            process = self._start(command, fenced, cwd, read_only, None)
            status, ending = follow(process, None, lambda _: None, timeout, cancel)
            self._take_stock()
            return Outcome(status, "", ending == "timed out", ending == "cancelled")

        decoder, capped, live = self._decoder(), self._capped(), _thinned(on_output)

        def take(data: bytes, final: bool = False) -> None:
            if text := decoder.feed(data, final=final):
                capped.add(text)
                live(text)

        process, pipe = self._start_piped(command, fenced, cwd, read_only)
        try:
            status, ending = follow(process, pipe, take, timeout, cancel)
            take(b"", final=True)
        finally:
            release(pipe)
            output = capped.finish()
        self._take_stock()
        leavable = fenced and self.holds is not None and not self.holds.sealed
        hit = leavable and status != 0 and bool(re.search(_FENCE_SIGNS, output))
        return Outcome(status, output, ending == "timed out", ending == "cancelled", hit)

    def start(
        self,
        command: str,
        *,
        fenced: bool,
        cwd: Path,
        read_only: Sequence[Path] = (),
        kept: Sequence[Path] = (),
    ) -> Job:
        """Starts a background job. Jobs are numbered from 1. `kept` is read-only until a command needs the job."""
        with self._lock:
            process, pipe = self._start_piped(command, fenced, cwd, read_only, kept)
            new = partial(Capped, self._settings.max_tool_output, self.scratch)
            note = _JOBS_LIMITS if kept else ""
            job = Job(len(self._jobs) + 1, command, process, pipe, self._decoder(), new, note)
            self._jobs[job.id] = job
            self._take_stock()
            return job

    def busy(self) -> bool:
        """Whether any command, job, or process that one of them left behind is alive."""
        with self._lock:
            return self._fence is not None and self._fence.busy()

    def out_of_reach(self) -> set[Path]:
        """The paths that were read-only for every process that has outlived the last command."""
        with self._lock:
            return self._fence.out_of_reach() if self._fence else set()

    def stop_all(self) -> None:
        """Ends them all, and returns when they are gone."""
        with self._lock:
            if self._fence is not None:
                self._fence.stop_all()
            for job in self._jobs.values():
                job.wait()

    def close(self) -> None:
        with self._lock:
            self._preparing = False
            self.stop_all()
            if self._folder is not None:
                self._folder.remove()
            self._folder = self._fence = None

    def _chosen(self) -> Fence:
        with self._lock:
            if self._fence is None:
                settings = self._settings
                fence = Fence(settings.fence, settings.root, self.scratch, hidden_paths(settings.home))
                fence.choose()
                self._fence = fence
            return self._fence

    def _take_stock(self) -> None:
        with self._lock:
            if self._fence:
                self._fence.take_stock()

    def _decoder(self) -> Decoder:
        return Decoder(self._settings.secrets())

    def _capped(self) -> Capped:
        return Capped(self._settings.max_tool_output, self.scratch)

    def _start_piped(
        self,
        command: str | Sequence[str],
        fenced: bool,
        cwd: Path,
        read_only: Sequence[Path],
        kept: Sequence[Path] = (),
    ) -> tuple[Process, int]:
        pipe, writer = os.pipe()
        try:
            with open(os.devnull, "rb") as nothing:
                streams = nothing.fileno(), writer, writer
                return self._start(command, fenced, cwd, read_only, streams, kept), pipe
        except BaseException:
            os.close(pipe)
            raise
        finally:
            os.close(writer)

    def _start(
        self,
        command: str | Sequence[str],
        fenced: bool,
        cwd: Path,
        read_only: Sequence[Path],
        streams: tuple[int, int, int] | None,
        kept: Sequence[Path] = (),
    ) -> Process:
        words = [command] if isinstance(command, str) else list(command)
        try:
            if not words or any(b"\0" in os.fsencode(word) for word in words):
                raise UsageError("A command cannot be empty or hold a NUL character.", "Nothing ran.")
        except UnicodeEncodeError as error:
            raise UsageError("The command is not valid Unicode text.", "Nothing ran.") from error
        with self._lock:
            return self._launch(command, fenced, cwd, read_only, streams, kept)

    def _launch(
        self,
        command: str | Sequence[str],
        fenced: bool,
        cwd: Path,
        read_only: Sequence[Path],
        streams: tuple[int, int, int] | None,
        kept: Sequence[Path] = (),
    ) -> Process:
        """Starts the command on `streams`, or with None on the user's. A sandbox does this its own way."""
        fence = self._chosen()
        if isinstance(command, str):
            bash = find_program("bash", self._settings.root)
            if bash is None:
                raise OpendotError("bash was not found, so the command did not run.", "Install bash.")
            text, argv = command, [bash, "-c", self._fitted(command), "bash"]
        else:
            text, argv = " ".join(command), list(command)
        terminal, confined = streams is None, fenced and fence.holds is not None
        environ = environment(cwd, self.scratch, keys=not fenced, caches=confined, terminal=terminal)
        keeper = fence.keeper(fenced=fenced, command=f"{text} {cwd}", read_only=read_only, kept=kept)
        return keeper.start(argv, environ, cwd, streams or (0, 1, 2), terminal=terminal)

    def _fitted(self, text: str) -> str:
        """`text`, or if it is too long for an argument, text that runs it from a file."""
        data = os.fsencode(text)
        if len(data) < _LONGEST_ARGUMENT:
            return text
        name = f".command-{os.urandom(8).hex()}"
        with open(self.scratch / name, "xb") as file:
            file.write(data)
        return f'eval "$(cat "$TMPDIR/{name}"; rm "$TMPDIR/{name}")"'


def _thinned(on_output: Callable[[str], None] | None) -> Callable[[str], None]:
    """`on_output`, spared what exceeds a budget for each second, so that no queue behind it grows."""
    second, spent = 0, 0

    def live(text: str) -> None:
        nonlocal second, spent
        if (now := int(time.monotonic())) != second:
            second, spent = now, 0
        if on_output is not None and spent < _LIVE_PER_SECOND:
            spent += len(text)
            on_output(text)

    return live
