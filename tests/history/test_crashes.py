"""A crash at each write step, and real kills at random moments. KILLS sets how many, for a long run by hand."""

import os
import random
import shutil
import signal
import time
import traceback
from itertools import count

import pytest

from opendot import Workspace
from opendot.history.database import Database
from opendot.workspace import upkeep
from tests.trees import make, stored_bytes, walk

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

KILLS = int(os.environ.get("KILLS", 40))
WRITES = [
    "write",
    "fsync",
    "replace",
    "unlink",
    "rmdir",
    "mkdir",
    "symlink",
    "link",
    "chmod",
    "fchmod",
    "utime",
]
CRASHED = 77
NOISE = random.Random(0).randbytes(2_600_000)


def furnish(root):
    make(
        root,
        {
            "text": "one\n",
            "large": NOISE,
            "gone/a": "a",
            "gone/b/c": "c",
            "flip": "file",
            "pair": "TOPSECRET",
        },
    )
    make(root, {"closed/inner": "i", "twin": "t", "here": "moved"})
    os.link(root / "pair", root / "gone/pair")
    os.link(root / "twin", root / "twin2")
    (root / "link").symlink_to("text")


def work(root):
    make(root, {"text": "two\n", "large": NOISE[::-1], "new/deep/file": "n", "twin": "linked" * 1000})
    make(root, {"closed/inner": "j"})
    (root / "closed").chmod(0o555)
    shutil.rmtree(root / "gone")
    (root / "here").rename(root / "new/there")
    (root / "flip").unlink()
    make(root, {"flip/inner": "folder"})
    (root / "link").unlink()
    (root / "link").symlink_to("large")
    (root / "text").chmod(0o700)


def start(function):
    if pid := os.fork():
        return pid
    try:
        function()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def crashes(step, function):
    """Runs it in a process that dies at that write step. False if it got to the end first."""
    steps = count()

    def fatal(real):
        def call(*arguments, **options):
            if next(steps) == step:
                if real is write:
                    write(arguments[0], arguments[1][: len(arguments[1]) // 2])
                os._exit(CRASHED)
            return real(*arguments, **options)

        return call

    def run():
        for name in WRITES:
            setattr(os, name, fatal(getattr(os, name)))
        Database.commit = fatal(Database.commit)
        function()

    write = os.write
    status = os.waitstatus_to_exitcode(os.waitpid(start(run), 0)[1])
    assert status in (0, CRASHED)
    return status == CRASHED


def do(root, *operations):
    with Workspace(root, watch=False) as ws:
        for operation in operations:
            operation(ws)


def action(ws):
    with ws.action("work"):
        work(ws.root)


@pytest.fixture
def at_every_step(tmp_path, request):
    """Yields a fresh workspace after each crash, with its tree at first and before the operation."""

    def run(operation, *preparation):
        for step in count():
            root = tmp_path / str(step)
            furnish(root)
            original = walk(root)
            do(root, *preparation)
            before = walk(root)
            if not crashes(step, lambda root=root: do(root, operation)):
                assert step > 2
                print(f"{request.node.name}: {step} crash points")
                return
            with Workspace(root, watch=False) as ws:
                yield ws, original, before
                assert upkeep.check(ws).sound
            shutil.rmtree(ws.settings.data)
            shutil.rmtree(root, ignore_errors=True)

    return run


def test_a_cut_off_snapshot_or_command_can_be_undone(at_every_step):
    for ws, original, _ in at_every_step(action):
        if any(record.changes for record in ws.log()):
            ws.undo()
        assert walk(ws.root) == original


def test_a_cut_off_undo_is_finished_or_never_began(at_every_step):
    for ws, original, before in at_every_step(Workspace.undo, action):
        if ws.log()[0].state == "applied":
            assert walk(ws.root) == before
            ws.undo()
        assert walk(ws.root) == original
        assert (ws.root / "twin").samefile(ws.root / "twin2")
        ws.redo()
        assert walk(ws.root) == before


def test_a_cut_off_file_write_is_whole_or_absent(at_every_step):
    def write(ws):
        ws.write("made/for/it", NOISE[:300_000])
        ws.write("twin", b"rewritten" * 100)

    for ws, original, _ in at_every_step(write):
        done = len(ws.log())
        assert (ws.root / "twin2").read_bytes() == (b"rewritten" * 100 if done == 2 else b"t")
        if done:
            assert (ws.root / "made/for/it").read_bytes() == NOISE[:300_000]
            ws.undo(1)
        assert walk(ws.root) == original


def test_a_cut_off_gc_keeps_all_that_is_live(at_every_step):
    for ws, _, before in at_every_step(lambda ws: upkeep.gc(ws, older_than=0), action):
        with ws.action("remove"):
            for name in ("large", "pair", "text"):
                (ws.root / name).unlink()
        ws.undo()
        assert walk(ws.root) == before


def test_a_cut_off_forget_is_finished_or_never_began(at_every_step):
    def forget(ws):
        upkeep.forget(ws, ".")

    for ws, _, _ in at_every_step(forget, action):
        untouched = ws.log()[0].reversible
        assert (b"TOPSECRET" in stored_bytes(ws.settings.data)) == untouched


def test_an_edit_made_after_a_cut_off_undo_is_kept(at_every_step):
    for ws, _, _ in at_every_step(Workspace.undo, action):
        make(ws.root, {"text": "mine", "twin": "mine too"})
        ws.log()
        assert ((ws.root / "text").read_text(), (ws.root / "twin").read_text()) == ("mine", "mine too")


@pytest.mark.timeout(300 + KILLS * 3)
def test_real_kills_at_random_moments_lose_nothing(tmp_path):
    chance, cut = random.Random(1), {}

    def cycle(root):
        with Workspace(root) as ws:
            while True:
                action(ws)
                for operation in (Workspace.undo, upkeep.gc, Workspace.redo, Workspace.undo):
                    operation(ws)

    for number in range(KILLS):
        root = tmp_path / str(number)
        furnish(root)
        original = walk(root)
        pid = start(lambda root=root: cycle(root))
        time.sleep(chance.uniform(0, 0.25))
        os.kill(pid, signal.SIGKILL)
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL
        with Workspace(root) as ws:
            last = ws.log(all=True, last=1)
            kind = last[0].kind if last and last[0].interrupted else "between records"
            cut[kind] = cut.get(kind, 0) + 1
            if any(record.changes and record.state == "applied" for record in ws.log()):
                ws.undo()
            assert walk(root) == original and upkeep.check(ws).sound
            assert "outside" not in [record.kind for record in ws.log(all=True)]
        shutil.rmtree(ws.settings.data)
        shutil.rmtree(root)
    print(f"{KILLS} kills; cut off: {cut}")
