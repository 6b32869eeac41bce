"""Processes that actions have left running. Until they end, the changes between actions are theirs."""

import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from opendot.errors import OpendotError
from opendot.history.pulse import BEAT
from opendot.history.recorder import Intent, Recorder
from opendot.workspace.caller import Caller

if TYPE_CHECKING:
    from opendot.guard.lookout import Lookout

UNSEEN = (None, "--yes")
"""Approvals under which no person and no rule of theirs has looked at the command."""


class Background:
    """The store knows of them too, so that any other opendot credits them.

    `snapshot` is called when they end, and when a hook or a rule changes while they run. `read_only` gives
    the paths that the fence has kept from all of them.
    """

    def __init__(
        self,
        root: Path,
        busy: Callable[[], bool],
        snapshot: Callable[[Caller], None],
        read_only: Callable[[], Collection[Path]],
    ) -> None:
        self._root, self.busy, self._snapshot, self._read_only = root, busy, snapshot, read_only
        self._lookout: Lookout | None = None
        self._alone = True
        """No other opendot has had such processes meanwhile. Nothing is known of how its are confined."""
        self.caller: Caller | None = None
        """Who started them, until their last work is recorded."""
        self._intent: Intent | None = None
        self._thread: threading.Thread | None = None
        self._closing = threading.Event()

    def left_by(self, intent: Intent, caller: Caller, recorder: Recorder, *, job: bool) -> None:
        """After an action, with processes alive. Unless it is a `job`, they may all be an earlier one's."""
        from opendot.guard.lookout import Lookout

        self._note_others(recorder)
        self._lookout = self._lookout or Lookout(self._root)
        self._lookout.after_action(intent.entry.time)
        entry = replace(intent.entry, summary=f"background work of: {intent.entry.summary}")
        if self._intent:
            first = self._intent.entry
            # Approving one command approves no other's processes.
            approved_by = first.approved_by if first.approved_by in UNSEEN else entry.approved_by
            escapes = tuple(dict.fromkeys([*first.escapes, *(entry.escapes if job else ())]))
            entry = replace(entry if job else first, escapes=escapes, approved_by=approved_by)
        entry = replace(entry, kind="background", time=time.time(), forgets=False)
        self._intent, self.caller = Intent(entry, intent.targets), caller
        recorder.set_background(self._intent)
        if self._thread is None:
            self._thread = threading.Thread(
                target=self._follow, args=[recorder], name="opendot-jobs", daemon=True
            )
            self._thread.start()

    def _follow(self, recorder: Recorder) -> None:
        while not self._closing.wait(BEAT) and self._thread is threading.current_thread():
            # After a fault here, the next action meets the same one, and has someone to tell.
            with suppress(OpendotError):
                if not self.busy():
                    self._snapshot(Caller(cancel=self._closing))
                    continue
                recorder.jobs_pulse.beat()
                if (lookout := self._lookout) and lookout.stirred():
                    self._snapshot(_impatient())

    @property
    def interim(self) -> bool:
        """Whether the snapshot under way is one that nobody asked for."""
        return self._thread is threading.current_thread()

    def before_snapshot(self, recorder: Recorder) -> bool:
        """Returns whether this snapshot is their last. That is asked first: one may end in the middle of it."""
        if self._intent is None or self._lookout is None:
            return False
        self._note_others(recorder)
        self._lookout.before_snapshot()
        if recorder.background is None:
            recorder.set_background(self._intent)
        recorder.jobs_pulse.beat()
        return not self.busy()

    def not_theirs(self, paths: Collection[str]) -> Collection[str]:
        """Of the paths that a snapshot has found changed, those that only the user can have changed."""
        if self._lookout is None or not self._alone or not paths or not (read_only := self._read_only()):
            return ()
        return self._lookout.out_of_reach(paths, read_only)

    def _note_others(self, recorder: Recorder) -> None:
        if stored := recorder.background:
            ours = self._intent and replace(self._intent.entry, time=stored.entry.time)
            self._alone &= stored.entry == ours

    def ended(self, recorder: Recorder) -> None:
        recorder.set_background(None)
        self._intent = self.caller = self._thread = self._lookout = None
        self._alone = True

    def close(self) -> None:
        self._closing.set()
        if thread := self._thread:
            thread.join()


def _impatient() -> Caller:
    """A caller who gives up where it would be told to wait for the lock, since the pulse has to go on."""
    cancel = threading.Event()
    return Caller(cancel=cancel, on_notice=lambda _: cancel.set())
