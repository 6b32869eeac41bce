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

    def __init__(self, busy: Callable[[], bool], on_end: Callable[[], None]) -> None:
        self.busy, self._on_end = busy, on_end
        self.caller: Caller | None = None
        """Who started them, until their last work is recorded."""
        self._intent: Intent | None = None
        self._thread: threading.Thread | None = None
        self._closing = threading.Event()

    def left_by(self, intent: Intent, caller: Caller, recorder: Recorder) -> None:
        entry = intent.entry
        if self._intent:
            first = self._intent.entry
            escapes = tuple(dict.fromkeys([*first.escapes, *entry.escapes]))
            approved_by = first.approved_by if first.approved_by in UNSEEN else entry.approved_by
            entry = replace(entry, summary=first.summary, escapes=escapes, approved_by=approved_by)
        else:
            entry = replace(entry, summary=f"background work of: {entry.summary}")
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
                    self._on_end()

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
