"""One action's path: verdict, lock, snapshot, the work itself, snapshot, record."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, field
from msgspec.structs import replace

from opendot.history.recorder import Recorder
from opendot.history.records import Entry, Record, RecordKind, Stopped
from opendot.history.store import Store
from opendot.workspace.background import Background
from opendot.workspace.caller import Caller, waiter_for

if TYPE_CHECKING:
    from opendot.guard.request import Ground, Request, Verdict
    from opendot.workspace.gate import Gate
    from opendot.workspace.holding import Holder

_LONGEST_SUMMARY = 4_000
_TOO_BIG = "the workspace is too big to capture, so what it changed is not known"


class Admitted(Struct):
    """An action that may run, with the lock held and the snapshot before it taken."""

    recorder: Recorder
    entry: Entry
    targets: tuple[str, ...]
    judged: "tuple[Ground, Verdict] | None" = None
    status: int | None = None
    stopped: Stopped | None = None
    records: list[Record] = field(default_factory=list)


class Actions:
    """`gate` is a function because the guard is loaded only when something needs a verdict."""

    def __init__(
        self,
        root: Path,
        store: Store,
        gate: Callable[[], "Gate"],
        busy: Callable[[], bool],
        mask: Callable[[str], str],
    ) -> None:
        self._root, self._store, self._gate, self._mask = root, store, gate, mask
        self.background = Background(root, busy, self.snapshot, lambda: gate().shell.out_of_reach())

    def name(self, path: Path) -> str:
        """A real path, as history names it."""
        return str(path.relative_to(self._root)) if path.is_relative_to(self._root) else str(path)

    def entry(self, kind: RecordKind, summary: str, caller: Caller) -> Entry:
        summary = self._mask(summary.encode(errors="backslashreplace").decode())
        if len(summary) > _LONGEST_SUMMARY:
            summary = f"{summary[:_LONGEST_SUMMARY]}…"
        return Entry(kind=kind, summary=summary, session=caller.session, turn=caller.turn, model=caller.model)

    def decide(
        self, request: "Request", verdict: "Verdict", entry: Entry, summary: str, caller: Caller
    ) -> "Verdict":
        """Asks if need be. A refusal is an action too, so that the ledger shows what was tried."""

        def record(reason: str) -> None:
            caller.on_action(
                self._store.note(replace(entry, refusal=self._mask(reason), fence=verdict.fence))
            )

        return self._gate().settle(verdict, summary, request.tool, caller, record)

    @contextmanager
    def admit(
        self,
        kind: RecordKind,
        summary: str,
        caller: Caller,
        request: "Request | None",
        *,
        targets: Sequence[Path] = (),
        files_only: bool = False,
    ) -> Iterator[Admitted]:
        """`files_only`: the action touches just its targets, and so does not wait for the whole tree."""
        entry, waiter = self.entry(kind, summary, caller), waiter_for(caller)
        ground, verdict = self._judge(request, caller) if request else (None, None)
        while True:
            if request and verdict:
                verdict = self.decide(request, verdict, entry, summary, caller)
            names = tuple(map(self.name, (*targets, *(verdict.targets if verdict else ()))))
            if not files_only:
                self._store.first_snapshot(waiter)
                names = self._inside(names)
            with self._store.writing(entry.summary, waiter) as recorder:
                with self._store.explaining("The action did not run."):
                    if files_only and not self.catch_up(recorder, (), caller, only=names):
                        recorder.note_blind_action()
                    elif not files_only:
                        self.catch_up(recorder, () if verdict and verdict.no_snapshot else names, caller)
                        if news := recorder.newly_left_out():
                            caller.on_notice(news)
                # The snapshot may have found something that it cannot capture. Nobody is asked under the lock.
                if request and verdict and (found := self._gate().ground(request)) != ground:
                    ground, again = found, self._gate().verdict(request, caller, found)
                    if again.verdict == "run" or not set(again.reasons) <= set(verdict.reasons):
                        verdict = again
                    if verdict.verdict != "run":
                        continue
                waiter.check()
                admitted = Admitted(recorder, self._with(verdict, entry), names)
                if ground and verdict:
                    admitted.judged = ground, verdict
                # A write by the user's own program is the user's act. Whatever else was judged is watched.
                guarded = (request is not None or kind == "sandbox") and (caller.by_model or kind != "write")
                if guarded:
                    self._holder.look_around()
                try:
                    yield admitted
                finally:
                    for record in admitted.records:
                        if guarded:
                            self._holder.hold_back(recorder, record, caller)
                        caller.on_action(record)
            if guarded:
                self._holder.offer(caller)
            return

    def _judge(self, request: "Request", caller: Caller) -> "tuple[Ground, Verdict]":
        gate = self._gate()
        ground = gate.ground(request)
        verdict = gate.verdict(request, caller, ground)
        if verdict.verdict == "ask" and (ground.uncaptured or ground.too_big):
            # What was left out last time may fit now, so look before asking.
            self._store.first_snapshot(waiter_for(caller))
            self.snapshot(caller)
            ground = gate.ground(request)
            verdict = gate.verdict(request, caller, ground)
        return ground, verdict

    def _with(self, verdict: "Verdict | None", entry: Entry) -> Entry:
        if verdict is None:
            return entry
        return replace(
            entry,
            fence=verdict.fence if entry.kind == "shell" and not verdict.leaves_fence else None,
            approved_by=verdict.approved_by,
            escapes=tuple(map(self._mask, verdict.escapes)),
            forgets=verdict.no_snapshot,
        )

    def _inside(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """An action on a folder above the workspace is one on all of it."""
        above = any(name[0] == "/" and self._root.is_relative_to(name) for name in names)
        return (".",) if above else tuple(name for name in names if name[0] != "/")

    @contextmanager
    def recording(self, admitted: Admitted, caller: Caller, *, files_only: bool = False) -> Iterator[None]:
        """What the block changes is the action's, also when it raises."""
        recorder, entry, targets = admitted.recorder, admitted.entry, admitted.targets
        with self._store.explaining("The action did not run."):
            files = None
            if files_only or not recorder.tracker.whole:
                files = recorder.observe(targets)
                if not files_only and entry.kind != "shell":  # a command that may write was asked about
                    entry = replace(entry, escapes=entry.escapes or (_TOO_BIG,))
            intent = recorder.begin(entry, targets, files)
        try:
            yield
        finally:
            busy = self.background.busy()
            with self._store.explaining("The action ran; its changes are recorded at the next start."):
                admitted.records.append(recorder.end(intent, admitted.status, admitted.stopped, scan=busy))
                if busy and (entry.kind == "shell" or self.background.caller is None):
                    self.background.left_by(intent, caller, recorder, job=admitted.status is None)

    def snapshot(self, caller: Caller) -> None:
        with self._store.writing("a snapshot", waiter_for(caller)) as recorder, self._store.explaining():
            self.catch_up(recorder, (), caller)

    def catch_up(
        self, recorder: Recorder, targets: Sequence[str], caller: Caller, only: Sequence[str] | None = None
    ) -> bool:
        """Records what changed since the last snapshot. Returns whether the whole tree was looked at.

        With `only`, that is done just where it is cheap; otherwise those paths are enough.
        """
        last = self.background.before_snapshot(recorder)
        if only is not None and not recorder.tracker.cheap and not recorder.background:
            recorder.catch_up_on(only)
            return False
        check, interim = waiter_for(caller).check, self.background.interim
        if record := recorder.catch_up(targets, check, self.background.not_theirs, interim=interim):
            self.found(recorder, record, self.background.caller or caller)
        if last:
            self.background.ended(recorder)
        return recorder.tracker.whole

    def found(self, recorder: Recorder, record: Record, caller: Caller) -> None:
        """For an action that no call is waiting on: background work, or one that a crash cut off."""
        if record.kind != "tool" or record.session:
            self._holder.hold_back(recorder, record, caller, announce=True)
        caller.on_action(record)

    @cached_property
    def _holder(self) -> "Holder":
        from opendot.workspace.holding import Holder

        return Holder(self._root, self._store, self._gate)
