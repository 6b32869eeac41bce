"""Working out the state that each path should go back to. Nothing here changes the workspace."""

from collections.abc import Iterable
from enum import Enum, auto

from msgspec.structs import replace

from opendot.history import git
from opendot.history.disk import Disk
from opendot.history.lines import LARGEST_TEXT
from opendot.history.merge import merge
from opendot.history.scope import in_cache
from opendot.history.states import ABSENT, ROOT, Change, Kind, State, Why, ancestors, top_down
from opendot.history.writers import writer_of, writers

DEFAULT_MODE = -1
"""In place of a mode: whatever the umask gives."""

UNSAVED = "what is there now cannot be saved first"
_REBUILDABLE = (Why.DEPENDENCY, Why.CACHE)


class OnEdit(Enum):
    """What to do when a path is no longer as the change left it."""

    MERGE = auto()
    CONFLICT = auto()
    KEEP = auto()


def chains_of(changes: Iterable[Change]) -> dict[str, list[Change]]:
    """Each path's changes, oldest first, with those that follow on from each other joined."""
    chains: dict[str, list[Change]] = {}
    for change in changes:
        chain = chains.setdefault(change.path, [])
        if chain and chain[-1].after.same(change.before):
            last = chain.pop()
            change = Change(change.path, last.before, change.after, last.incidental and change.incidental)
        chain.append(change)
    return chains


class Plan:
    """`targets` holds only paths that must change. With `force`, a conflict goes the recorded way instead."""

    def __init__(self, disk: Disk, *, force: bool) -> None:
        self.disk, self.force = disk, force
        self.targets: dict[str, State] = {}
        self.conflicts: dict[str, str] = {}
        self.merged: list[str] = []
        self.left: dict[str, str] = {}
        """Paths that stay as they are, and why."""
        self.overruled = False
        """A version of the user's is being replaced."""
        self.whole: set[str] = set()
        """Folders that go with all that they hold."""

    def conflict(self, path: str, reason: str) -> bool:
        """Returns whether to go ahead all the same."""
        self.overruled |= self.force
        if not self.force:
            self.conflicts.setdefault(path, reason)
        return self.force

    def revert(self, path: str, chain: list[Change], on_edit: OnEdit) -> None:
        chain = [change for change in chain if self._can_revert(change)]
        if not chain:
            return
        now = state = self.disk.state(path, chain[0].before)
        for change in reversed(chain):
            state = self._step_back(state, change, on_edit)
        if state is now or self.same(path, state, now):
            return
        if now.why is Why.NO_ROOM and state.kind is not Kind.ABSENT:
            if not self.conflict(path, "saving what is there now would take the store past its limit"):
                return
            now = self.disk.store_anyway(path)
        if on_edit is OnEdit.KEEP and now.kind is Kind.FILE and writer_of(self.disk.scope.full(path)):
            return
        if now.kind is Kind.UNCAPTURED and not (now.why is Why.UNREADABLE and now.looks_like(state)):
            self._spare(path, now, state)
        else:
            self.targets[path] = state

    def same(self, path: str, one: State, other: State) -> bool:
        return one.same(other) or git.same_index(path, one, other, self.disk.capture.read)

    def _can_revert(self, change: Change) -> bool:
        before, after = change.before, change.after
        if before.same(after):
            return False
        if before.why is Why.UNREADABLE and before.looks_like(after):
            return True
        why = before.why or (after.why if after.why in (Why.SKIPPED, Why.FORGOTTEN, Why.OWN) else None)
        if why and not change.incidental:
            self.left[change.path] = f"it was not captured ({why.words})"
        return why is None

    def _step_back(self, state: State, change: Change, on_edit: OnEdit) -> State:
        path, before, after = change.path, change.before, change.after
        if before.kind is Kind.UNCAPTURED:  # only its mode changed, and made it readable
            return replace(state, mode=before.mode & 0o7777) if state.looks_like(before) else state
        if after.why in _REBUILDABLE and state.kind is Kind.FOLDER:
            self.whole.add(path)
            return before
        if self.same(path, state, after) or (
            Kind.UNCAPTURED in (state.kind, after.kind) and state.looks_like(after)
        ):
            return before
        if state.why and before.kind is Kind.ABSENT:  # it will be spared, whoever made it what it is
            return before
        if self.same(path, state, before):
            return state
        if state.kind is Kind.FOLDER and after.is_folder:
            return before if before.kind is not Kind.FOLDER or after.why else self._keep_mode(state, change)
        if state.kind is before.kind is Kind.FOLDER or on_edit is OnEdit.KEEP:
            return state
        if on_edit is OnEdit.MERGE and (merged := self._merge(state, change)):
            self.merged.append(path)
            return merged
        return before if self.conflict(path, _reason(path, state, after)) else state

    def _keep_mode(self, state: State, change: Change) -> State:
        return change.before if self.conflict(change.path, "its mode has changed since") else state

    def _merge(self, state: State, change: Change) -> State | None:
        before, after = change.before, change.after
        if not state.kind is before.kind is after.kind is Kind.FILE:
            return None
        if len({state.mode, before.mode, after.mode}) == 3:
            return None
        mode = before.mode if state.mode == after.mode else state.mode
        if before.data in (after.data, state.data):
            return replace(state, mode=mode)
        if state.data == after.data:
            return replace(before, mode=mode)
        if max(state.size, before.size, after.size) > LARGEST_TEXT:
            return None
        read = self.disk.capture.read
        text = merge(read(after.data), read(state.data), read(before.data))
        return (
            None
            if text is None
            else replace(state, mode=mode, data=self.disk.capture.put(text), size=len(text))
        )

    def _spare(self, path: str, now: State, target: State) -> None:
        """Bytes that are not in the store are never destroyed, even by force."""
        assert now.why is not None
        if target.kind is Kind.ABSENT:
            self.left[path] = f"it is {now.why.words}"
        else:
            self.conflicts[path] = f"{UNSAVED}, as it is {now.why.words}"

    def finish(self) -> None:
        """Makes the targets a tree that can exist."""
        for path in [path for path, state in self.targets.items() if state.kind is not Kind.ABSENT]:
            self._provide_parents(path)
        files = {}
        for path in sorted(self.targets, key=top_down, reverse=True):
            now = self.disk.state(path)
            if now.kind is Kind.FOLDER and self.targets[path].kind is not Kind.FOLDER:
                self._empty(path)
            elif now.kind is Kind.FILE:
                files[self.disk.scope.full(path)] = path
        for full, program in writers(files).items():
            self.conflict(files[full], f"{program} has it open for writing")

    def _provide_parents(self, path: str) -> None:
        for folder in ancestors(path):
            now = self.disk.state(folder)
            if self.targets.get(folder, now).kind is Kind.FOLDER:
                return
            if now.kind is Kind.FOLDER:
                if folder in self.whole or not self.whole.isdisjoint(ancestors(folder)):
                    return
                if self.targets[folder].kind is Kind.ABSENT or self.conflict(folder, "it holds newer files"):
                    del self.targets[folder]
                return
            if now.kind is Kind.UNCAPTURED:
                self._spare(folder, now, self.targets[path])
            elif now.kind is Kind.ABSENT or self.conflict(folder, "it is no longer a folder"):
                self.targets[folder] = State(Kind.FOLDER, DEFAULT_MODE)

    def _empty(self, folder: str) -> None:
        """A folder goes only if all that it holds does. Caches in it go along."""
        children = self.disk.children(folder)
        rest = [path for path in children or () if self.targets.get(path) != ABSENT]
        becomes_something = self.targets[folder].kind is not Kind.ABSENT
        if children is not None and folder != ROOT:
            may_go = folder in self.whole or all(map(in_cache, rest))
            if not may_go and becomes_something:
                may_go = self.conflict(folder, "it is a folder that holds newer files")
            if may_go and (inside := self._everything_in(rest)) is not None:
                self.targets.update(dict.fromkeys(inside, ABSENT))
                return
        del self.targets[folder]
        if becomes_something:
            self.conflicts.setdefault(folder, f"{UNSAVED}, as some of what it holds cannot")
        else:
            self.left[folder] = "it holds other files"

    def _everything_in(self, paths: list[str]) -> list[str] | None:
        """These paths and all below them, now captured. None if any of it cannot be."""
        found = list(paths)
        for path in found:
            kind = self.disk.state(path).kind
            children = self.disk.children(path) if kind is Kind.FOLDER else []
            if kind is Kind.UNCAPTURED or children is None or path == self.disk.scope.own:
                return None
            found += children
        return [path for path in found if self.disk.state(path).kind is not Kind.ABSENT]


def _reason(path: str, now: State, after: State) -> str:
    if part := git.part_of(path):
        return git.describe(part)
    if now.kind is Kind.ABSENT:
        return "deleted since"
    return "something else has been put there since" if now.kind is not after.kind else "edited since"
