"""One action's path: verdict, lock, snapshot, the work itself, snapshot, record."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from opendot.errors import Refused
from opendot.guard.request import CallTool, Ground, Request, Verdict
from opendot.history.lock import Waiter
from opendot.history.recorder import Recorder, Recording
from opendot.history.records import Entry, Record, RecordKind, label, some
from opendot.history.selection import Selector
from opendot.history.store import Store
from opendot.history.undoing import restore
from opendot.workspace.caller import Caller

if TYPE_CHECKING:
    from opendot.guard.planting import Reached
    from opendot.workspace.gate import Gate
    from opendot.workspace.holding import Held

_LONGEST_SUMMARY = 4_000
_TOO_BIG = "the workspace is too big to capture, so what it changed is not known"


@dataclass
class Admitted:
    """An action that may run, with the lock held and the snapshot before it taken."""

    recorder: Recorder
    entry: Entry
    verdict: Verdict
    ground: Ground | None
    targets: tuple[str, ...]
    records: list[Record] = field(default_factory=list)


@dataclass
class _Background:
    """Processes that an action left running. Until they end, changes between actions are theirs."""

    entry: Entry
    caller: Caller
    targets: tuple[str, ...]


def waiter_for(caller: Caller) -> Waiter:
    return Waiter(caller.cancel, caller.on_notice)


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
        self._root, self._store, self._gate, self._busy, self._mask = root, store, gate, busy, mask
        self._background: _Background | None = None
        self._reached: Reached | None = None

    def name(self, path: Path) -> str:
        """A real path, as history names it."""
        return str(path.relative_to(self._root)) if path.is_relative_to(self._root) else str(path)

    def entry(self, kind: RecordKind, summary: str, caller: Caller) -> Entry:
        summary = self._mask(summary)
        if len(summary) > _LONGEST_SUMMARY:
            summary = f"{summary[:_LONGEST_SUMMARY]}…"
        return Entry(kind=kind, summary=summary, session=caller.session, turn=caller.turn, model=caller.model)

    def decide(
        self, request: Request, verdict: Verdict, entry: Entry, summary: str, caller: Caller
    ) -> Verdict:
        """Asks if need be. A refusal is an action too, so that the ledger shows what was tried."""

        def record(reason: str) -> None:
            caller.on_action(
                self._store.note(structs.replace(entry, refusal=self._mask(reason), fence=verdict.fence))
            )

        return self._gate().settle(verdict, summary, request.tool, caller, record)

    @contextmanager
    def admit(
        self,
        kind: RecordKind,
        summary: str,
        caller: Caller,
        request: Request | None,
        *,
        targets: Sequence[Path] = (),
        files_only: bool = False,
    ) -> Iterator[Admitted]:
        """`files_only`: the action touches just its targets, and so does not wait for the whole tree."""
        entry, waiter = self.entry(kind, summary, caller), waiter_for(caller)
        guarded = request is not None or kind == "sandbox"
        ground = self._gate().ground(request) if request else None
        verdict = self._gate().verdict(request, caller, ground) if request else Verdict("run")
        while True:
            if request:
                verdict = self.decide(request, verdict, entry, summary, caller)
            names = tuple(map(self.name, (*targets, *verdict.targets)))
            if not files_only:
                self._store.first_snapshot(waiter)
                names = self._inside(names)
            with self._store.writing(entry.summary, waiter) as recorder:
                with self._store.explaining("The action did not run."):
                    wanted = () if files_only or verdict.no_snapshot else names
                    self.catch_up(recorder, wanted, waiter, only=names if files_only else None)
                    if not files_only and (news := recorder.newly_left_out()):
                        caller.on_notice(news)
                # The snapshot may have found something that it cannot capture. Nobody is asked under the lock.
                if request and (found := self._gate().ground(request)) != ground:
                    ground = found
                    again = self._gate().verdict(request, caller, ground)
                    if again.verdict == "run" or not set(again.reasons) <= set(verdict.reasons):
                        verdict = again
                    if verdict.verdict != "run":
                        continue
                waiter.check()
                fence = verdict.fence if kind == "shell" and not verdict.leaves_fence else None
                escapes = tuple(map(self._mask, verdict.escapes))
                entry = structs.replace(
                    entry,
                    fence=fence,
                    approved_by=verdict.approved_by,
                    escapes=escapes,
                    forgets=verdict.no_snapshot,
                )
                admitted = Admitted(recorder, entry, verdict, ground, names)
                guarded &= verdict.approved_by is None and (caller.by_model or kind != "write")
                if guarded:
                    from opendot.guard.planting import reached

                    self._reached = reached(self._root)
                held: list[Held] = []
                try:
                    yield admitted
                finally:
                    for record in admitted.records:
                        held += self._conclude(recorder, record, caller, guarded=guarded)
            for each in held:
                self._offer(each, caller)
            return

    def _inside(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """An action on a folder above the workspace is one on all of it."""
        above = any(name[0] == "/" and self._root.is_relative_to(name) for name in names)
        return (".",) if above else tuple(name for name in names if name[0] != "/")

    @contextmanager
    def recording(
        self, admitted: Admitted, caller: Caller, *, files_only: bool = False
    ) -> Iterator[Recording]:
        recorder, entry, targets = admitted.recorder, admitted.entry, admitted.targets
        with self._store.explaining("The action did not run."):
            files = None
            if files_only or not recorder.tracker.whole:
                files = recorder.observe(targets)
                if not files_only and not (entry.kind == "shell" and not admitted.verdict.reasons):
                    entry = structs.replace(entry, escapes=entry.escapes or (_TOO_BIG,))
            intent, recording = recorder.begin(entry, targets, files)
        try:
            yield recording
        finally:
            # Asked before the snapshot: a process that ends in between has still to be credited.
            recording.scan = self._busy()
            if recording.scan and (entry.kind == "shell" or self._background is None):
                self._left_running(recording.entry, caller, targets)
            with self._store.explaining("The action ran; its changes are recorded at the next start."):
                admitted.records.append(recorder.end(intent, recording))

    def _left_running(self, entry: Entry, caller: Caller, targets: tuple[str, ...]) -> None:
        earlier = self._background
        summary = earlier.entry.summary if earlier else f"background work of: {entry.summary}"
        escapes = tuple(dict.fromkeys([*(earlier.entry.escapes if earlier else ()), *entry.escapes]))
        entry = structs.replace(
            entry, kind="background", summary=summary, time=time.time(), status=None, escapes=escapes
        )
        self._background = _Background(entry, caller, targets)

    def catch_up(
        self, recorder: Recorder, targets: Sequence[str], waiter: Waiter, only: Sequence[str] | None = None
    ) -> bool:
        """Records what changed since the last snapshot. Returns whether the whole tree was looked at.

        With `only`, that is done just where it is cheap; otherwise those paths are enough.
        """
        background = self._background
        if background is None and only is not None and not recorder.tracker.cheap:
            recorder.catch_up_on(only)
            return False
        if background is None:
            recorder.catch_up(targets, None, waiter.check)
            return recorder.tracker.whole
        still_running, now = self._busy(), time.time()
        author = structs.replace(background.entry, seconds=now - background.entry.time, time=now)
        record = recorder.catch_up((*targets, *background.targets), author, waiter.check)
        self._background = replace(background, entry=author) if still_running else None
        if record:
            for held in self._conclude(
                recorder, record, background.caller, guarded=author.approved_by is None
            ):
                background.caller.on_notice(_held_notice(held))
        return True

    @property
    def in_background(self) -> bool:
        return self._background is not None

    def _conclude(self, recorder: Recorder, record: Record, caller: Caller, *, guarded: bool) -> list["Held"]:
        held = None
        if guarded and record.changes and self._reached:
            from opendot.workspace.holding import find_planted, hold_back

            held = find_planted(recorder, record, self._reached)
            if held and self._planting_verdict(caller).verdict != "run":
                hold_back(recorder, held)
            else:
                held = None
        caller.on_action(record)
        return [held] if held else []

    def _planting_verdict(self, caller: Caller) -> Verdict:
        # What is planted runs outside the fence, so a rule against leaving the fence covers it.
        unfenced = self._gate().verdict(CallTool("unfenced", "external"), caller)
        return (
            unfenced
            if unfenced.verdict == "deny"
            else self._gate().verdict(CallTool("planting", "external"), caller)
        )

    def _offer(self, held: "Held", caller: Caller) -> None:
        verdict = replace(self._planting_verdict(caller), reasons=tuple(held.reasons.values()), escapes=())
        with suppress(Refused):
            self._gate().settle(verdict, f"keep the change to {some(list(held.reasons))}", "planting", caller)
            with self._store.writing("redo", waiter_for(caller)) as recorder:
                restore(
                    recorder, Selector(id=held.action, redo=True, session=caller.session), caught_up=False
                )
            return
        caller.on_notice(_held_notice(held))


def _held_notice(held: "Held") -> str:
    return (
        f"Part of action {label(held.action)} was held back: {'; '.join(held.reasons.values())}. "
        f"`opendot redo {held.action}` approves it."
    )
