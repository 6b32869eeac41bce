import errno
import json
import os
import sqlite3
import stat
import subprocess
import sys
import threading
import time
from contextlib import closing

import pytest

from opendot import Workspace
from opendot.errors import Cancelled, OpendotError, Refused
from opendot.history import durable
from opendot.history.database import Database
from opendot.history.packing import Packer
from opendot.settings import load
from opendot.workspace import Caller, upkeep
from tests.conftest import PROGRAM
from tests.trees import act, make, sh, stored_bytes, walk

DAY = 86400


def size_on_disk(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def limited(project, limit):
    return Workspace(project, load(project, store_limit=limit))


def fill(disk):
    with open(disk / "filler", "wb", buffering=0) as file, pytest.raises(OSError):
        while True:
            file.write(b"x" * 4096)


def flip_a_byte(pack):
    data = bytearray(pack.read_bytes())
    data[len(data) // 2] ^= 1
    pack.write_bytes(data)


@pytest.mark.parametrize("damage", [os.unlink, flip_a_byte, lambda pack: os.truncate(pack, 10)])
def test_damaged_content_is_refused_before_anything_is_touched(project, home, opendot, damage):
    make(project, {"big": os.urandom(400_000)})
    opendot("run", "rm big; echo new > added")
    for pack in home.glob(".opendot/workspaces/*/history/packs/*"):
        damage(pack)
    before = walk(project)
    assert "big is missing or corrupt" in opendot("undo", status=1).stderr
    assert walk(project) == before
    assert "action 000001: big" in opendot("check", status=1).stdout
    assert "damaged" in opendot("gc", status=1).stderr
    opendot("forget", "big", "--yes")
    opendot("check")


def test_a_lost_pack_is_stored_again_before_an_action_relies_on_it(project, home, opendot):
    make(project, {"big": os.urandom(400_000)})
    before = walk(project)
    opendot("run", "true")
    sh(home, "rm .opendot/workspaces/*/history/packs/*")
    opendot("run", "rm big")
    opendot("undo")
    assert walk(project) == before


@pytest.mark.parametrize("size", [400_000, 9_000_000])
def test_undo_does_not_count_on_a_corrupt_copy_of_what_it_overwrites(ws, size):
    data = os.urandom(size)
    ws.write("big", data)
    flip_a_byte(next((ws.store.folder / "packs").iterdir()))
    ws.undo()
    ws.redo()
    assert (ws.root / "big").read_bytes() == data


def test_one_damaged_block_among_many_stops_the_undo_and_is_named(ws):
    make(ws.root, {f"d/{number}": os.urandom(60_000) for number in range(150)} | {"d/copy": "", "d/same": ""})
    before = walk(ws.root)
    act(ws, "rm -r d")
    [pack] = (ws.store.folder / "packs").iterdir()
    flip_a_byte(pack)
    with pytest.raises(OpendotError, match=r"d/\d+ is missing or corrupt"):
        ws.undo()
    assert walk(ws.root) == {}
    assert 1 <= len(upkeep.check(ws).records["action 000001"]) < 10  # one file, or all of its block
    flip_a_byte(pack)
    ws.undo()
    assert walk(ws.root) == before


def test_a_write_error_that_an_early_flush_meets_stops_the_undo(ws, monkeypatch):
    if sys.platform != "linux":
        pytest.skip("needs syncfs")
    make(ws.root, {"a": "one"})
    act(ws, "echo two > a")
    before, failed, write = walk(ws.root), threading.Event(), durable.write_stream

    def fail(folders):
        failed.set()
        raise OSError(errno.EIO, "Input/output error", ws.root)

    monkeypatch.setattr(durable, "_WORTH_FLUSHING", 0)
    monkeypatch.setattr(durable, "_sync_file_systems", fail)
    monkeypatch.setattr(durable, "write_stream", lambda *given: (failed.wait(60), write(*given)))
    with pytest.raises(OpendotError, match=r"Input/output error\. Nothing was changed"):
        ws.undo()
    assert walk(ws.root) == before


def test_repair_stores_damaged_files_again(ws):
    make(ws.root, {"big": os.urandom(3_000_000)})
    act(ws, "true")
    flip_a_byte(next((ws.store.folder / "packs").iterdir()))
    assert upkeep.check(ws).current == ["big"]
    assert upkeep.check(ws, repair=True).sound


def test_an_action_does_not_run_while_the_stores_disk_is_full(project, small_disk, opendot):
    env = {"OPENDOT_HOME": str(small_disk / "home")}
    make(project, {"a": "a"})
    opendot("run", "true", env=env)
    fill(small_disk)
    assert "disk" in opendot("run", "rm a", env=env, status=1).stderr
    assert (project / "a").exists()
    (small_disk / "filler").unlink()
    opendot("run", "rm a", env=env)
    opendot("undo", env=env)
    assert (project / "a").read_text() == "a"


def test_an_action_that_fills_the_stores_disk_is_recorded_once_there_is_room(
    project, small_disk, monkeypatch
):
    monkeypatch.setenv("OPENDOT_HOME", str(small_disk / "home"))
    make(project, {"a": "a"})
    with Workspace(project) as ws:
        with pytest.raises(OpendotError, match="The action ran"), ws.action("fill"):
            (project / "a").unlink()
            fill(small_disk)
        (small_disk / "filler").unlink()
        ws.undo()
    assert (project / "a").read_text() == "a"


def test_a_full_workspace_disk_leaves_the_originals_whole(small_disk):
    root = small_disk / "project"
    make(root, {"a": "a" * 50_000, "b": "b" * 50_000})
    original = walk(root)
    with Workspace(root) as ws:
        act(ws, "echo x > a; rm b")
        before = walk(root)
        fill(small_disk)
        for attempt in (ws.undo, lambda: ws.write("a", b"y" * 50_000)):
            with pytest.raises(OpendotError, match="No space"):
                attempt()
            assert walk(root) == before
        (small_disk / "filler").unlink()
        ws.undo()
    assert walk(root) == original


def test_the_limit_holds_over_many_days_and_the_newest_actions_restore(project, monkeypatch):
    now, versions = time.time() - 101 * DAY, []
    monkeypatch.setattr(time, "time", lambda: now)
    with limited(project, 4_000_000) as ws:
        for number in range(1000):
            now += DAY / 10
            versions.append(os.urandom(40_000))
            if number % 2:
                ws.write("binary", versions[-1])
            else:
                with ws.action("change"):
                    (project / "binary").write_bytes(versions[-1])
            assert size_on_disk(ws.store.folder) <= 4_000_000
        log = ws.log()
        live = [record for record in log if record.state == "applied"]
        assert len(log) == 1000 and log[0].state == "expired" and len(live) > 30
        assert all(record.reversible for record in log)
        with pytest.raises(OpendotError, match="expired"):
            ws.undo(1)
        for record in reversed(live):
            ws.undo()
            assert (project / "binary").read_bytes() == versions[record.id - 2]
        assert upkeep.check(ws).sound


def test_todays_deleted_files_never_make_room_and_what_does_not_fit_asks(project):
    precious = os.urandom(2_500_000)
    make(project, {"precious": precious})
    with limited(project, 4_000_000) as ws:
        act(ws, "rm precious")
        assert not act(ws, "head -c 2500000 /dev/urandom > late").reversible
        with pytest.raises(Refused):
            ws.run("rm late")
        with pytest.raises(Refused):
            ws.write("late", b"")
        ws.undo(1)
    assert (project / "precious").read_bytes() == precious and (project / "late").stat().st_size == 2_500_000


def test_the_largest_files_are_the_ones_left_out(project):
    make(project, {"a-large": os.urandom(1_900_000), **{f"small{n}": os.urandom(200_000) for n in range(8)}})
    with limited(project, 3_000_000) as ws:
        notices = []
        for _ in range(2):
            act(ws, "true", caller=Caller(on_notice=notices.append))
        assert list(upkeep.status(ws).left_out.values()) == [["a-large"]]
        assert len(notices) == 1 and "a-large" in notices[0]


def test_the_store_takes_at_most_half_of_the_free_space(project, small_disk, monkeypatch):
    monkeypatch.setenv("OPENDOT_HOME", str(small_disk / "home"))
    make(project, {f"f{number}": os.urandom(500_000) for number in range(12)})
    with Workspace(project) as ws:
        act(ws, "true")
    assert 2_000_000 < size_on_disk(small_disk) <= 4 * 2**20


def test_a_version_that_force_replaced_never_expires(ws):
    ws.write("a", b"agent")
    make(ws.root, {"a": "mine"})
    ws.undo(force=True)
    assert upkeep.gc(ws, older_than=0).expired == 1
    ws.redo()
    assert (ws.root / "a").read_text() == "mine"


def test_one_byte_inserted_in_a_large_file_adds_little(ws):
    data = os.urandom(60_000_000)
    make(ws.root, {"large": data})
    act(ws, "true")
    before = size_on_disk(ws.store.folder)
    with ws.action("insert"):
        make(ws.root, {"large": data[:30_000_000] + b"!" + data[30_000_000:]})
    assert size_on_disk(ws.store.folder) - before < 8_000_000
    ws.undo()
    assert (ws.root / "large").read_bytes() == data


def test_an_edit_to_a_file_that_would_not_fit_twice_is_captured(project):
    data = os.urandom(20_000_000)
    make(project, {"large": data})
    with limited(project, 36_000_000) as ws:
        assert act(ws, "printf xy | dd of=large bs=1 seek=9999999 conv=notrunc").reversible
        edited = (project / "large").read_bytes()
        ws.undo()
        assert (project / "large").read_bytes() == data
        ws.redo()
        assert (project / "large").read_bytes() == edited
        assert not act(ws, "head -c 20000000 /dev/urandom > large").reversible


def test_a_large_file_that_changes_while_room_is_found_for_it_is_stored_as_it_then_is(tmp_path):
    file, later = tmp_path / "large", os.urandom(3_000_000)
    file.write_bytes(os.urandom(3_000_000))
    with closing(Database(tmp_path / "store")) as database, closing(Packer(database)) as packer:
        with file.open("rb") as opened:
            digest, _ = packer.put_large(opened.fileno(), lambda size: bool(file.write_bytes(later)))
        packer.flush()
        assert packer.contents.read(digest) == later


def test_gc_gives_space_back_and_keeps_what_is_live(project, home, opendot):
    make(project, {"old": os.urandom(3_000_000), "kept": os.urandom(300_000)})
    opendot("run", "rm old")
    before = size_on_disk(home)
    assert "expire 1 action" in opendot("gc", "--older-than", "0s", "--dry-run").stdout
    assert "0 actions" in opendot("gc", "--older-than", "1d").stdout
    assert size_on_disk(home) > before - 100_000
    opendot("gc", "--older-than", "0s")
    assert size_on_disk(home) < before - 2_900_000
    assert json.loads(opendot("log", "--json").stdout)[0]["state"] == "expired"
    assert "expired" in opendot("undo", status=1).stderr
    opendot("run", "rm kept")
    opendot("undo")
    opendot("check")


def test_the_home_folder_is_not_captured_but_file_tools_are_undoable(home):
    make(home, {"videos/big": os.urandom(5_000_000), "note": "old"})
    with Workspace(home) as ws:
        ws.prepare()
        ws.write("note", b"new")
        assert ws.run("ls").action.reversible
        with pytest.raises(Refused):
            ws.run("rm note")
        ws.undo()
    assert (home / "note").read_text() == "old" and size_on_disk(home / ".opendot") < 500_000


def test_a_store_inside_the_workspace_never_snapshots_itself(project, monkeypatch):
    monkeypatch.setenv("OPENDOT_HOME", str(project / "state/opendot"))
    with Workspace(project) as ws:
        for _ in range(3):
            assert [change.path for change in act(ws, "date +%N > a").changes] == ["a"]
        assert len(ws.log(all=True)) == 3


def test_a_tree_with_too_many_entries_is_not_captured(project, monkeypatch):
    monkeypatch.setattr("opendot.history.snapshot.MOST_ENTRIES", 10)
    make(project, {f"f{number}": "x" for number in range(11)})
    with Workspace(project) as ws, pytest.raises(Refused, match="too big"):
        ws.run("rm f1")


@pytest.mark.parametrize("command", ["shred secret", "shred -u secret"])
def test_no_snapshot_leaves_the_old_content_nowhere(project, home, opendot, command):
    make(project, {"draft": "TOPSECRET-first", "other": "keep me"})
    opendot("run", "mv draft secret")
    opendot("run", "echo TOPSECRET-second > secret; echo changed > other")
    assert b"TOPSECRET-first" in stored_bytes(home)
    opendot("run", "--yes", f"OPENDOT_NO_SNAPSHOT=1 {command}")
    assert b"TOPSECRET" not in stored_bytes(home)
    assert not json.loads(opendot("log", "--json").stdout)[-1]["reversible"]
    opendot("undo", "1", "--force")
    assert b"TOPSECRET" not in stored_bytes(project) and (project / "other").read_text() == "keep me"
    opendot("check")


def test_forget_leaves_no_bytes_even_while_another_process_has_the_store_open(ws, home, opendot):
    make(
        ws.root, {"keys/a": "TOPSECRET-0", "filler": os.urandom(300_000), "twin": "same", "keys/twin": "same"}
    )
    act(ws, "echo TOPSECRET-1 > keys/a")
    act(ws, "rm -r keys twin")
    assert "--yes" in opendot("forget", "keys", status=2).stderr
    assert "still stored for twin" in opendot("forget", "keys", "--yes").stderr
    assert b"TOPSECRET" not in stored_bytes(home)
    assert "forgotten" in " ".join(ws.undo().notes)
    assert (ws.root / "twin").read_text() == "same" and upkeep.check(ws).sound


def test_two_processes_never_mix_their_changes(project):
    script = "for n in 1 2 3; do echo $n > {0}; sleep 0.01; done"
    runs = [subprocess.Popen([PROGRAM, "run", script.format(f"f{n}")], cwd=project) for n in range(6)]
    assert [run.wait() for run in runs] == [0] * 6
    with Workspace(project) as ws:
        log = ws.log(all=True)
    assert [record.id for record in log] == [1, 2, 3, 4, 5, 6]
    assert all(len(record.changes) == 1 and record.changes[0].path in record.summary for record in log)


def test_a_waiter_is_told_who_holds_the_lock_and_can_give_up(project):
    cancel, notices, outcome = threading.Event(), [], []

    def wait():
        with Workspace(project) as other, pytest.raises(Cancelled) as error:
            other.write(
                "a",
                b"x",
                caller=Caller(cancel=cancel, on_notice=lambda text: (notices.append(text), cancel.set())),
            )
        outcome.append(error.value)

    with Workspace(project) as ws, ws.action("a long reformat"):
        (thread := threading.Thread(target=wait)).start()
        thread.join()
    assert outcome and "a long reformat" in notices[0] and walk(project) == {}


def test_a_nested_call_fails_at_once_but_log_works(ws, opendot):
    ws.write("a", b"x")
    with ws.action("outer"):
        with pytest.raises(OpendotError, match="inside another action"):
            ws.undo()
        assert "inside another action" in opendot("undo", status=1).stderr
        assert len(json.loads(opendot("log", "--json").stdout)) == len(ws.log()) == 1
        opendot("diff")


def test_a_file_tool_does_not_wait_for_the_first_snapshot(project):
    make(project, {"large": os.urandom(5_000_000), "a": "old", "z/b": "old"})
    reading, written = threading.Event(), threading.Event()
    with Workspace(project) as ws:
        ws.prepare(lambda done, total: (reading.set(), written.wait()))
        reading.wait()
        ws.write("a", b"new")
        ws.write("z/new/c", b"new")
        written.set()
        act(ws, "true")
        assert [record.kind for record in ws.log(all=True)] == ["write", "write", "tool"]


def test_a_newer_format_is_refused_untouched(project, home, opendot):
    opendot("run", "touch a")
    file = next(home.rglob("history.sqlite"))
    with closing(sqlite3.connect(file)) as connection:
        connection.execute("PRAGMA user_version = 99")
    before = walk(home)
    for command in (["log"], ["undo"], ["run", "rm a"], ["gc"]):
        assert "Upgrade opendot" in opendot(*command, status=1).stderr
    assert walk(home) == before and (project / "a").exists()


def test_the_store_is_private(ws, home):
    ws.write("a", os.urandom(400_000))
    for path in [home / ".opendot", *(home / ".opendot").rglob("*")]:
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path


def test_a_corrupt_database_gets_a_clear_error(project, home, opendot):
    opendot("run", "touch a")
    next(home.rglob("history.sqlite")).write_bytes(b"not a database" * 500)
    assert "is damaged" in opendot("run", "rm a", status=1).stderr
    assert (project / "a").exists()
