"""How each path gets from its state to its target, with hard links kept."""

import os
from enum import IntEnum

import msgspec

from opendot.history.disk import Disk
from opendot.history.index import Index
from opendot.history.states import ABSENT, Kind, State, Why, top_down


class How(IntEnum):
    """The values are stored in the journal."""

    REPLACE = 0
    MODE = 1
    IN_PLACE = 2
    LINK = 3
    FOLLOW = 4
    """Another name of a file that some other step changes in place."""


class Step(msgspec.Struct, frozen=True, array_like=True, gc=False):
    path: str
    before: State
    after: State
    how: How = How.REPLACE
    source: str = ""
    """The path to link to."""


def arrange(targets: dict[str, State], disk: Disk, index: Index) -> list[Step]:
    steps = {path: _plain(path, disk.state(path), targets[path]) for path in sorted(targets, key=top_down)}
    for step in list(steps.values()):
        if step.before.links > 1 and step.after.kind is Kind.FILE and steps[step.path] is step:
            _keep_linked(step, steps, disk, index)
    first_names: dict[tuple[int, bytes, int], str] = {}
    for step in list(steps.values()):
        if step.after.links > 1 and step.how is How.REPLACE:
            file = step.after.inode, step.after.data, step.after.mode
            if source := first_names.get(file) or _surviving_name(step.after, steps, disk, index):
                steps[step.path] = msgspec.structs.replace(step, how=How.LINK, source=source)
            first_names.setdefault(file, source or step.path)
    return sorted(steps.values(), key=lambda step: top_down(step.path))


def moves(steps: list[Step]) -> dict[str, Step]:
    """For each path that gets back the very file that another path gives up, that other path's step."""

    def identity(state: State) -> tuple[object, ...]:
        return state.inode, state.mtime, state.data, state.mode, state.owner, state.group

    plain = [step for step in steps if step.how is How.REPLACE and step.before.links == 1 == step.after.links]
    going = {
        identity(step.before): step
        for step in plain
        if step.before.kind is Kind.FILE and step.after.kind in (Kind.ABSENT, Kind.FOLDER)
    }
    return {
        step.path: source
        for step in (plain if going else ())
        if step.after.kind is Kind.FILE and step.before.kind in (Kind.ABSENT, Kind.FOLDER)
        if (source := going.pop(identity(step.after), None))
    }


def _plain(path: str, before: State, after: State) -> Step:
    if before.why is Why.UNREADABLE or (
        before.kind is after.kind is not Kind.LINK and before.data == after.data
    ):
        return Step(path, before, after, How.MODE)
    return Step(path, before, after)


def _keep_linked(step: Step, steps: dict[str, Step], disk: Disk, index: Index) -> None:
    """Writes in place when every name of the file is in the workspace and all of them are to change alike."""
    inode = step.before.inode
    names = [path for path in {step.path, *index.linked(inode)} if disk.state(path).inode == inode]
    staying = [path for path in names if path not in steps or steps[path].after != ABSENT]
    alike = all(
        steps[path].after.same(step.after) if path in steps else step.after.inode == inode for path in staying
    )
    if not alike or len(staying) < 2:
        return
    if step.how is How.REPLACE:
        if len(names) < step.before.links or not os.access(disk.scope.full(step.path), os.W_OK):
            steps.update((path, Step(path, disk.state(path), step.after)) for path in staying)
            return
        steps[step.path] = Step(step.path, step.before, step.after, How.IN_PLACE)
    for path in staying:
        if path != step.path:
            steps[path] = Step(path, disk.state(path), step.after, How.FOLLOW)


def _surviving_name(file: State, steps: dict[str, Step], disk: Disk, index: Index) -> str | None:
    for path in index.linked(file.inode):
        if path not in steps and (now := disk.state(path)).inode == file.inode and now.same(file):
            return path
    return None
