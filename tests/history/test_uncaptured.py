import os

import pytest

from opendot import Workspace
from opendot.errors import Conflict, OpendotError, Refused
from opendot.settings import load
from opendot.workspace import upkeep
from tests.trees import act, make, stored_bytes, walk


def skipping(project, patterns):
    make(project, {"OPENDOT.md": f"```opendot\n{patterns}\n```\n"})
    return Workspace(project)


@pytest.mark.parametrize("script", ["mv a.csv a.bak", "mv data data2", "mkdir d; mv a.csv d/a"])
def test_something_skipped_that_was_moved_goes_back(project, script):
    make(project, {"a.csv": "only copy", "data/deep/x": "only copy"})
    with skipping(project, "skip: *.csv, data") as ws:
        before = walk(project)
        assert act(ws, script).reversible
        ws.undo()
    assert walk(project) == before


def test_what_may_be_the_remains_of_a_skipped_file_is_not_removed_lightly(project):
    make(project, {"a.csv": "only copy"})
    with skipping(project, "skip: *.csv") as ws:
        act(ws, "gzip a.csv", targets=["a.csv"])
        with pytest.raises(Conflict, match=r"all that is left of a\.csv"):
            ws.undo()
        assert ws.undo(force=True).record.pinned


def test_snapshot_rules_win_over_skip_rules_and_dependency_folders(project):
    make(project, {"data/keep/a": "a", "data/other": "b", "node_modules/x": "x", "keep.log": "k"})
    with skipping(project, "skip: data, *.log\nsnapshot: data/keep, node_modules, keep.log") as ws:
        before = walk(project)
        assert act(ws, "rm data/keep/a node_modules/x keep.log").reversible
        ws.undo()
        assert walk(project) == before and not act(ws, "rm data/other").reversible


def test_force_saves_an_oversized_file_only_where_it_has_to_overwrite_it(project):
    make(project, {"a": "small"})
    with Workspace(project, load(project, store_limit=2_000_000)) as ws:
        act(ws, "head -c 3000000 /dev/urandom > a; head -c 3000000 /dev/urandom > added")
        after = walk(project)
        with pytest.raises(Conflict, match="past its limit"):
            ws.undo()
        ws.undo(force=True)
        assert (project / "a").read_text() == "small" and (project / "added").exists()
        ws.redo()
    assert walk(project) == after


def test_commands_run_beside_thousands_of_uncaptured_files_and_the_limit_holds(project):
    make(project, {f"d{number % 7}/f{number}": os.urandom(3000) for number in range(4000)})
    with Workspace(project, load(project, store_limit=3_000_000)) as ws:
        assert ws.run("ls").status == 0
        assert upkeep.status(ws).stored.size <= 3_000_000
        with pytest.raises(Refused):
            ws.run("python3 script.py")


def test_a_file_is_captured_once_the_limit_is_raised(project, opendot):
    make(project, {"big": os.urandom(5_000_000)})
    before = walk(project)
    opendot("run", "rm big", env={"OPENDOT_STORE_LIMIT": "4MB"}, status=3)
    opendot("run", "rm big")
    opendot("undo")
    assert walk(project) == before


def test_a_skip_rule_brings_a_tree_that_was_too_big_within_reach(project, monkeypatch):
    monkeypatch.setattr("opendot.history.snapshot.MOST_ENTRIES", 10)
    make(project, {"a": "a", **{f"junk/{number}": "x" for number in range(11)}})
    with Workspace(project) as ws, pytest.raises(Refused):
        ws.run("rm a")
    with skipping(project, "skip: junk") as ws:
        assert ws.run("rm a").action.reversible


def test_no_snapshot_forgets_a_file_that_is_skipped_by_now_and_the_commands_that_spell_it(
    project, home, opendot
):
    opendot("run", "echo TOPSECRET > k")
    opendot("run", "--deny", "echo", "echo TOPSECRET >> k", status=3)
    make(project, {"OPENDOT.md": "```opendot\nskip: k\n```\n"})
    opendot("run", "--yes", "OPENDOT_NO_SNAPSHOT=1 sed -i s/TOPSECRET/x/ k")
    assert b"TOPSECRET" not in stored_bytes(home)
    assert "sed -i … k" in opendot("log").stdout


def test_a_path_too_long_to_reach_blocks_neither_undo_nor_later_actions(ws):
    make(ws.root, {"a": "a"})
    with pytest.raises(OSError, match="too long"), ws.editing("e/" + "y" * 300) as path:
        path.parent.mkdir()
        path.write_text("x")
    act(ws, "rm a; for n in $(seq 30); do mkdir " + "d" * 200 + "; cd d*; done")
    ws.undo()
    assert (ws.root / "a").read_text() == "a"
    act(ws, "rm -rf d*")


def test_half_a_character_gets_a_clear_error_or_is_spelled_out(ws):
    for attempt in (lambda: ws.write("a\ud83d", b"1"), lambda: ws.run("echo \ud83d")):
        with pytest.raises(OpendotError):
            attempt()
    assert ws.write("b", b"1", summary="x\ud83d").summary == "x\\ud83d"


def test_a_skipped_file_that_was_rotated_is_never_removed_for_good(project):
    make(project, {"a.csv": "only copy"})
    with skipping(project, "skip: *.csv") as ws:
        act(ws, "mv a.csv a.bak; echo new > a.csv")
        assert ws.undo().record.pinned
