"""`Workspace`: every change to the user's files goes through it."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from opendot import guard
from opendot.errors import OpendotError
from opendot.history.lock import Waiter
from opendot.history.records import Record
from opendot.workspace.actions import Admitted
from opendot.workspace.caller import Caller
from opendot.workspace.files import Files
from opendot.workspace.parts import StrPath
from opendot.workspace.timeline import Timeline

if TYPE_CHECKING:
    from opendot.guard.request import Verdict
    from opendot.workspace.shell import Job


class Ran(Struct, frozen=True):
    status: int
    output: str
    timed_out: bool
    cancelled: bool
    hit_fence: bool
    action: Record


class Workspace(Files, Timeline):
    """A folder whose changes can be undone. It is thread-safe, and its calls block.

    A call that is denied, or needs an approval that `caller` cannot give, raises `Refused`. A program that
    makes one short call can pass `watch=False`, since the watcher only pays off from the second snapshot on.
    """

    def explain(
        self, command: str, unfenced: bool = False, *, cwd: Path | None = None, caller: Caller | None = None
    ) -> "Verdict":
        """The verdict that this command would get from the model. Runs nothing."""
        request = guard.RunCommand(command, cwd or self.root, unfenced, caller.by_model if caller else True)
        if self.scope.skip:  # only a snapshot finds the folders that the rules leave out
            self.store.first_snapshot(Waiter())
        return self.gate.verdict(request, caller or Caller())

    def run(
        self,
        command: str | Sequence[str],
        *,
        unfenced: bool = False,
        timeout: float | None = None,
        on_output: Callable[[str], None] | None = None,
        terminal: bool = False,
        cwd: Path | None = None,
        caller: Caller | None = None,
    ) -> Ran:
        """Runs bash text or an argument list as one action: judged, fenced and recorded."""
        caller, cwd = caller or Caller(), cwd or self.root
        text = command if isinstance(command, str) else shlex.join(command)
        request = guard.RunCommand(text, cwd, unfenced, caller.by_model)
        with (
            self._actions.admit("shell", text, caller, request) as admitted,
            self._actions.recording(admitted, caller),
        ):
            fenced, read_only = self._confinement(admitted, caller)
            done = self.shell.run(
                command,
                fenced=fenced,
                cwd=cwd,
                read_only=read_only,
                timeout=timeout,
                on_output=on_output,
                cancel=caller.cancel,
                terminal=terminal,
            )
            admitted.status = done.status
            admitted.stopped = "timed out" if done.timed_out else "cancelled" if done.cancelled else None
        if admitted.entry.forgets:
            import shutil

            shutil.rmtree(self.settings.data / "cache", ignore_errors=True)
        return Ran(
            done.status, done.output, done.timed_out, done.cancelled, done.hit_fence, admitted.records[0]
        )

    def start_job(self, command: str, *, unfenced: bool = False, caller: Caller | None = None) -> "Job":
        """Starts a command in the background. What it changes is recorded between actions."""
        caller = caller or Caller()
        request = guard.RunCommand(command, self.root, unfenced, caller.by_model, background=True)
        with self._actions.admit("shell", command, caller, request) as admitted:
            if admitted.entry.forgets:
                raise OpendotError(
                    "OPENDOT_NO_SNAPSHOT=1 cannot be used on a background job.", "Run it directly."
                )
            with self._actions.recording(admitted, caller):
                fenced, read_only = self._confinement(admitted, caller)
                kept = admitted.judged[1].read_only if admitted.judged and self.root not in read_only else ()
                return self.shell.start(command, fenced=fenced, cwd=self.root, read_only=read_only, kept=kept)

    def _confinement(self, admitted: Admitted, caller: Caller) -> tuple[bool, Sequence[Path]]:
        """Whether the command stays in the fence, and what it may not write there."""
        assert admitted.judged
        ground, verdict = admitted.judged
        if verdict.leaves_fence or not ground.fence:
            return not verdict.leaves_fence, ()
        if self.gate.planning(caller):
            return True, [self.root]
        return True, ground.uncaptured if ground.fence.read_only else ()

    @contextmanager
    def action(
        self,
        summary: str,
        *,
        targets: Sequence[StrPath] = (),
        kind: Literal["tool", "sandbox"] = "tool",
        caller: Caller | None = None,
    ) -> Iterator[None]:
        """Whatever the block changes is one action, also if it raises. Dependency folders that it will change
        are captured if they are named in `targets`."""
        caller = caller or Caller()
        request = guard.CallTool(caller.tool, "change") if caller.tool else None
        paths = [Path(self.scope.full(self.name(target))) for target in targets]
        with (
            self._actions.admit(kind, summary, caller, request, targets=paths) as admitted,
            self._actions.recording(admitted, caller),
        ):
            yield

    @contextmanager
    def external(
        self, summary: str, host: str | None = None, *, caller: Caller | None = None
    ) -> Iterator[None]:
        """An action beyond the workspace. It asks, and is not undoable but for the files that it changes here."""
        caller = caller or Caller()
        request = guard.CallTool(caller.tool or "external", "external", host)
        with (
            self._actions.admit("external", summary, caller, request) as admitted,
            self._actions.recording(admitted, caller),
        ):
            yield

    def permit(
        self,
        summary: str,
        effect: Literal["read", "change", "external"],
        host: str | None = None,
        *,
        caller: Caller | None = None,
    ) -> None:
        """The verdict and the question alone, for a tool that only reads or a step within an action."""
        caller = caller or Caller()
        request = guard.CallTool(caller.tool or "external", effect, host)
        self.gate.settle(self.gate.verdict(request, caller), summary, request.tool, caller)
