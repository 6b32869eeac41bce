"""Processes that actions have left running. Until they end, the changes between actions are theirs."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from opendot.errors import OpendotError
from opendot.history.pulse import BEAT
from opendot.history.recorder import Intent, Recorder
from opendot.workspace.caller import Caller

UNSEEN = (None, "--yes")
"""Approvals under which no person and no rule of theirs has looked at the command."""


class Background:
    """The store knows of them too, so that any other opendot credits them. `on_end` records their last work."""

    def __init__(self, busy: Callable[[], bool], on_end: Callable[[Caller], None]) -> None:
        self.busy, self._on_end = busy, on_end
        self.caller: Caller | None = None
        """Who started them, until their last work is recorded."""
        self._intent: Intent | None = None
        self._thread: threading.Thread | None = None
        self._closing = threading.Event()

    def left_by(self, intent: Intent, caller: Caller, recorder: Recorder, *, job: bool) -> None:
        """After an action, with processes alive. Unless it is a `job`, they may all be an earlier one's."""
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
            if self.busy():
                recorder.jobs_pulse.beat()
            else:
                with suppress(OpendotError):  # the next action meets the same fault, and has someone to tell
                    self._on_end(Caller(cancel=self._closing))

    def before_snapshot(self, recorder: Recorder) -> bool:
        """Returns whether this snapshot is their last. That is asked first: one may end in the middle of it."""
        if self._intent is None:
            return False
        if recorder.background is None:
            recorder.set_background(self._intent)
        recorder.jobs_pulse.beat()
        return not self.busy()

    def ended(self, recorder: Recorder) -> None:
        recorder.set_background(None)
        self._intent = self.caller = self._thread = None

    def close(self) -> None:
        self._closing.set()
        if thread := self._thread:
            thread.join()
