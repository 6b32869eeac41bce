"""Random actions, outside edits, undos, redos and gc, checked against plain walks of the tree.

MODEL_STEPS sets the length of a run, for a long one by hand.
"""

import hashlib
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from blake3 import blake3
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from opendot import Workspace
from opendot.errors import Conflict, OpendotError
from opendot.history.contents import Contents
from opendot.history.lock import Waiter
from opendot.history.states import ROOT, Kind
from opendot.workspace import upkeep
from tests.trees import numbered, walk

STEPS = int(os.environ.get("MODEL_STEPS", 1500))
paths = st.lists(st.sampled_from("abc"), min_size=1, max_size=3).map("/".join)
verbs = st.sampled_from(
    ["write", "write", "line", "line", "line", "remove", "move", "mode", "folder", "link", "hard"]
)
edits = st.lists(st.tuples(verbs, paths, paths, st.integers(0, 11)), min_size=1, max_size=3)


def clear(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def apply(root, verb, name, other, number, stamp):
    path, other = root / name, root / other
    if any(above.is_symlink() for each in (path, other) for above in each.parents):
        return
    plain = path.is_file() and not path.is_symlink()
    with suppress(OSError):
        if verb in ("write", "line", "folder", "link"):
            path.parent.mkdir(parents=True, exist_ok=True)
        if verb == "line" and plain:
            lines = path.read_bytes().splitlines(keepends=True)
            lines[number : number + 1] = [b"%d\n" % stamp]
            path.write_bytes(b"".join(lines))
        elif verb in ("write", "line"):
            clear(path)
            path.write_text(numbered(12) + f"{stamp}\n" + "\0" * (number == 0))
        elif verb == "remove":
            clear(path)
        elif verb == "move":
            path.rename(other)
        elif verb == "mode" and not path.is_symlink():
            path.chmod([0o700, 0o750, 0o755][number % 3])
        elif verb == "folder":
            clear(path)
            path.mkdir()
        elif verb == "link":
            clear(path)
            path.symlink_to(f"nowhere{number}")
        elif verb == "hard" and plain:
            os.link(path, other)


def differing(one, other):
    return {path for path in one.keys() | other.keys() if one.get(path) != other.get(path)}


class Machine(RuleBasedStateMachine):
    watch, steps = True, 0

    def __init__(self):
        super().__init__()
        self.base = Path(tempfile.mkdtemp()).resolve()
        self.root = self.base / "project"
        self.root.mkdir()
        os.environ["OPENDOT_HOME"] = str(self.base / "home")
        self.ws = Workspace(self.root, watch=self.watch)
        self.ws.store.first_snapshot(Waiter())
        self.trees = {}  # by action: before and after
        self.restored = []  # the last action's id at the time of each undo or redo, and the first it concerned
        self.contents = {}  # every content that opendot has had the chance to destroy
        self.stamp = 0

    def teardown(self):
        try:
            self.ws.catch_up()
            with self.ws.store.reading() as reader:
                digests = set(self.contents.values())
                assert Contents(reader.database).intact(digests) == digests
            assert upkeep.check(self.ws).sound
        finally:
            self.ws.close()
            shutil.rmtree(self.base)

    def look(self):
        type(self).steps += 1
        return self.remember()

    def remember(self):
        tree = walk(self.root)
        for path, (mode, digest) in tree.items():
            if mode[0] == "-" and digest not in self.contents:
                self.contents[digest] = blake3((self.root / path).read_bytes()).digest()
        return tree

    def change(self, edits):
        for edit in edits:
            self.stamp += 1
            apply(self.root, *edit, self.stamp)

    def recorded(self, before):
        record, after = self.ws.log(last=1)[0], self.remember()
        assert {change.path for change in record.changes} == differing(before, after)
        self.trees[record.id] = before, after

    @rule(edits=edits)
    def action(self, edits):
        before = self.look()
        with self.ws.action("action"):
            self.change(edits)
        self.recorded(before)
        with self.ws.store.reading() as reader:
            read = Contents(reader.database).read
            known = {
                path: hashlib.sha256(read(state.data)).hexdigest() if state.kind is Kind.FILE else None
                for path, state in reader.tracker.index.under(ROOT)
            }
        assert known == {
            path: data if mode[0] == "-" else None for path, (mode, data) in walk(self.root).items()
        }

    @rule(path=paths)
    def file_tool(self, path):
        before = self.look()
        self.stamp += 1
        try:
            self.ws.write(path, numbered(12).encode() + b"%d\n" % self.stamp)
        except OpendotError:
            assert walk(self.root) == before
            self.ws.catch_up()
        else:
            self.recorded(before)

    @rule(edits=edits)
    def outside_edit(self, edits):
        type(self).steps += 1
        self.change(edits)

    def move(self, call, **selectors):
        """The trees around an undo or redo, which must have been what its preview said, or None."""
        before = self.look()
        try:
            preview = self.ws.preview(redo=call == self.ws.redo, **selectors)
        except OpendotError:
            preview = None
        assert walk(self.root) == before
        try:
            done = call(**selectors)
        except OpendotError as error:
            assert isinstance(error, Conflict) or error.message.startswith(("Nothing to", "Action"))
            assert not (isinstance(error, Conflict) and (selectors.get("force") or selectors.get("exact")))
            assert isinstance(error, Conflict) == bool(preview and preview.conflicts)
            assert walk(self.root) == before
            self.ws.catch_up()
            return None
        after = self.remember()
        assert {change.path for change in done.changes} == differing(before, after)
        assert {diff.path for diff in preview.diffs} == differing(before, after)
        self.restored.append((max(self.trees), min(done.actions, default=max(self.trees))))
        return before, after, done

    @precondition(lambda self: self.trees)
    @rule(
        pick=st.none() | st.integers(0, 5), how=st.sampled_from(["", "", "only", "force"]), back=st.booleans()
    )
    def undo(self, pick, how, back):
        id = None if pick is None else max(1, max(self.trees) - pick)
        applied = {record.id for record in self.ws.log() if record.state == "applied"}
        forced_redo = any(record.pinned and record.kind == "redo" for record in self.ws.log(all=True))
        if not (moved := self.move(self.ws.undo, id=id, **({how: True} if how else {}))):
            return
        before, after, done = moved
        if len(done.actions) == 1 and done.actions[0] in applied and not forced_redo:
            then, made = self.trees[done.actions[0]]
            touched = differing(then, made)
            if before == made:
                assert after == then
            for path in differing(before, after) - touched:
                linked = any(before.get(path) == before.get(other) for other in touched)
                assert linked or how == "force" or any(other.startswith(f"{path}/") for other in touched)
        if back:
            assert self.move(self.ws.redo)[1] == before

    @precondition(lambda self: self.trees)
    @rule(pick=st.integers(0, 5), back=st.booleans())
    def undo_exactly(self, pick, back):
        id = max(1, max(self.trees) - pick)
        earlier_moved = any(last >= id > first for last, first in self.restored)
        if moved := self.move(self.ws.undo, id=id, exact=True):
            assert earlier_moved or moved[1] == self.trees[id][0]
            if back:
                assert self.move(self.ws.redo)[1] == moved[0]

    @precondition(lambda self: self.restored)
    @rule(pick=st.none() | st.integers(0, 5), force=st.booleans())
    def redo(self, pick, force):
        self.move(self.ws.redo, id=None if pick is None else max(1, max(self.trees) - pick), force=force)

    @precondition(lambda self: self.trees)
    @rule(restart=st.booleans())
    def gc_or_restart(self, restart):
        type(self).steps += 1
        if restart:
            self.ws.close()
            self.ws = Workspace(self.root, watch=self.watch)
        else:
            upkeep.gc(self.ws)


@pytest.mark.timeout(max(300, STEPS))
@pytest.mark.parametrize("watch", [True, False], ids=["watcher", "scan"])
def test_restores_are_exact_and_no_content_is_ever_lost(watch):
    machine = type("Machine", (Machine,), {"watch": watch, "steps": 0})
    options = settings(
        max_examples=10,
        stateful_step_count=50,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    for number in range(STEPS):
        run_state_machine_as_test(seed(number * 2 + watch)(machine), settings=options)
        if machine.steps >= STEPS // 2:
            break
    print(f"{machine.steps} steps")
