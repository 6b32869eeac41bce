import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from opendot import Workspace
from opendot.errors import Conflict, OpendotError, UsageError
from opendot.workspace import Caller
from tests.trees import act, make, numbered, sh, walk


def text(ws, name):
    return (ws.root / name).read_text()


def states(ws):
    return [record.state for record in ws.log()]


def test_undo_keeps_files_the_user_added_and_edited(ws):
    make(ws.root, {"a": "a", "b": "b"})
    act(ws, "printf 1 > a")
    act(ws, "printf 2 > a")
    make(ws.root, {"b": "mine", "new": "mine"})
    for move, expected in [(ws.undo, "1"), (lambda: ws.undo(1), "a"), (ws.redo, "1"), (ws.redo, "2")]:
        move()
        assert (text(ws, "a"), text(ws, "b"), text(ws, "new")) == (expected, "mine", "mine")
    assert "--exact" in " ".join(ws.undo().notes)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_edits_to_separate_parts_of_a_text_are_merged(ws, ending):
    original = numbered(60).replace("\n", ending).encode()
    make(ws.root, {"a": original})
    ws.write("a", original.replace(b"line 1" + ending.encode(), b"agent" + ending.encode()))
    sh(ws.root, "sed -i 's/line 50/user/' a")
    both = (ws.root / "a").read_bytes()
    assert "Merged" in ws.undo().notes[0]
    assert (ws.root / "a").read_bytes() == original.replace(b"line 50", b"user")
    ws.redo()
    assert (ws.root / "a").read_bytes() == both


@pytest.mark.parametrize("prefix", [b"", b"\0"])
def test_a_conflict_changes_nothing_and_force_can_be_taken_back(ws, prefix):
    make(ws.root, {"a": prefix + b"base\n", "b": "b"})
    with ws.action("edit"):
        make(ws.root, {"a": prefix + b"agent\n", "b": "agent"})
    make(ws.root, {"a": prefix + b"user\n"})
    before = walk(ws.root)
    with pytest.raises(Conflict) as conflict:
        ws.undo()
    assert list(conflict.value.paths) == ["a"] and walk(ws.root) == before
    ws.undo(force=True)
    assert (ws.root / "a").read_bytes() == prefix + b"base\n"
    ws.redo()
    assert walk(ws.root) == before


@pytest.mark.parametrize(
    ("agent", "user"),
    [
        ("echo new > n", "echo mine >> n"),
        ("rm a", "echo mine > a"),
        ("echo new > a", "rm a"),
        ("echo new > a", "rm a; mkdir a; echo mine > a/x"),
        ("rm a; mkdir a", "echo mine > a/x"),
        ("rm d/f", "rmdir d; echo mine > d"),
        ("chmod 600 a", "chmod 755 a"),
        ("ln -s a l", "ln -sf d l"),
    ],
)
def test_every_kind_of_collision_is_a_conflict_that_force_and_redo_settle(ws, agent, user):
    make(ws.root, {"a": "a\n", "d/f": "f\n"})
    original = walk(ws.root)
    act(ws, agent)
    sh(ws.root, user)
    theirs = walk(ws.root)
    with pytest.raises(Conflict):
        ws.undo()
    assert walk(ws.root) == theirs
    ws.undo(force=True)
    assert walk(ws.root) == original
    ws.redo()
    assert walk(ws.root) == theirs


def test_a_folder_stays_for_the_users_file_in_it(ws):
    act(ws, "mkdir -p d/e d/g; touch d/e/agent d/g/agent")
    make(ws.root, {"d/e/user": "mine"})
    ws.undo()
    assert sorted(walk(ws.root)) == ["d", "d/e", "d/e/user"]


def test_an_edit_made_after_an_undo_survives_redo_even_by_force(ws):
    make(ws.root, {"a": "base"})
    ws.write("a", b"agent")
    ws.undo()
    make(ws.root, {"a": "user"})
    with pytest.raises(Conflict):
        ws.redo()
    ws.redo(force=True)
    assert text(ws, "a") == "agent"
    ws.undo()
    assert text(ws, "a") == "user" and states(ws) == ["undone"]
    ws.redo()
    assert text(ws, "a") == "agent" and states(ws) == ["applied"]


def test_undone_actions_stay_reachable_after_a_new_one(ws):
    for name in "abc":
        ws.write(name, b"x")
    ws.undo(1)
    assert ws.here() == 0
    ws.write("d", b"x")
    ws.undo()
    with pytest.raises(OpendotError, match="Nothing to undo"):
        ws.undo()
    ws.redo()
    ws.redo(2)
    assert sorted(walk(ws.root)) == list("abcd") and states(ws) == ["applied"] * 4 and ws.here() == 4


@pytest.mark.parametrize("rules", [("", "skip: data"), ("skip: data", "")])
def test_a_folder_survives_the_undo_of_a_skip_rule(project, rules):
    before, after = (f"```opendot\n{rule}\n```\n" for rule in rules)
    make(project, {"OPENDOT.md": before, "data/old": "old"})
    with Workspace(project) as ws, ws.action("rules"):
        make(project, {"OPENDOT.md": after})
    make(project, {"data/new": "mine"})
    with Workspace(project) as ws:
        act(ws, "touch other")
        ws.undo(1)
    with Workspace(project) as ws:
        assert act(ws, "true").changes == ()
    assert sorted(walk(project)) == ["OPENDOT.md", "data", "data/new", "data/old"]


def test_undo_in_one_session_leaves_the_others_actions(project):
    with Workspace(project) as one, Workspace(project) as other:
        one.write("a", b"x", caller=Caller(session="one"))
        other.write("b", b"x", caller=Caller(session="other"))
        one.undo(session="one")
        assert sorted(walk(project)) == ["b"]
        with pytest.raises(OpendotError, match="Nothing to redo"):
            other.redo(session="other")
        one.redo(session="one")
        assert [record.id for record in other.log()] == [1, 2] and sorted(walk(project)) == ["a", "b"]


def test_what_a_command_leaves_running_is_the_agents(ws):
    make(ws.root, {"src/a": "a"})
    ws.run("(until [ -e go ]; do sleep 0.02; done; rm -rf src go) &")
    sh(ws.root, "touch go; while [ -e go ]; do sleep 0.02; done")
    ws.undo()
    assert text(ws, "src/a") == "a" and ws.log()[-1].kind == "background"


def test_exact_rolls_back_outside_edits_too_and_redo_returns_them(ws):
    make(ws.root, {"a": "a", "b": "b"})
    original = walk(ws.root)
    act(ws, "printf 1 > a")
    make(ws.root, {"a": "mine", "b": "mine", "new/c": "mine"})
    latest = walk(ws.root)
    assert {diff.path for diff in ws.diff(1, exact=True)} == {"a", "b", "new", "new/c"}
    assert ws.undo(1, exact=True).record.pinned
    assert walk(ws.root) == original
    ws.redo()
    assert walk(ws.root) == latest


def test_exact_still_works_after_a_plain_undo(ws):
    act(ws, "touch a")
    make(ws.root, {"mine": "x"})
    ws.undo()
    ws.undo(1, exact=True)
    assert walk(ws.root) == {}


def test_only_turn_and_path_select_part_of_the_history(ws):
    for turn, name in [(1, "a"), (2, "b"), (2, "c")]:
        ws.write(name, b"x", caller=Caller(session="s", turn=turn))
    act(ws, "mkdir d; touch d/e f")
    for selectors, id, gone, expected in [
        ({"only": True}, 2, {"b"}, "AUAA"),
        ({"turn": True}, None, {"b", "c"}, "AUUA"),
        ({"turn": True}, 1, {"a"}, "UAAA"),
        ({"paths": ["d"]}, None, {"d", "d/e"}, "AAAA"),
        ({"paths": [ws.root / "a"]}, None, {"a"}, "UAAA"),
    ]:
        everything = set(walk(ws.root))
        assert {diff.path for diff in ws.diff(id, **selectors)} == gone and set(walk(ws.root)) == everything
        ws.undo(id, **selectors)
        assert set(walk(ws.root)) == everything - gone
        assert "".join(state[0].upper() for state in states(ws)) == expected
        assert {diff.path for diff in ws.diff(redo=True)} == gone
        ws.redo()
    ws.undo(paths=["d"])
    assert [change.path for change in ws.undo().changes] == ["f"]
    with pytest.raises(UsageError):
        ws.undo(1, only=True, exact=True)


def test_a_file_saved_during_a_long_command_can_be_kept(ws, monkeypatch):
    monkeypatch.setattr("opendot.history.selection.A_WHILE", 0.01)
    make(ws.root, {"built": "old", "mine": "old"})
    act(ws, "sleep 0.05; printf new | tee built mine added")
    shown = []
    ws.undo(review=lambda paths: shown.extend(paths) or ["mine"])
    assert shown == ["built", "mine", "added"] and (text(ws, "built"), text(ws, "mine")) == ("old", "new")
    assert states(ws) == ["undone"]


@pytest.mark.parametrize("others", [0, 1_100])
def test_a_file_open_for_writing_is_a_conflict(ws, others):
    if sys.platform != "linux":
        pytest.skip("needs /proc")
    make(ws.root, {"log": "one"})
    with ws.action("many"):
        make(ws.root, {"log": "two", **{f"other{number}": "" for number in range(others)}})
    with open(ws.root / "log", "a") as file, subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file):
        file.close()
        with pytest.raises(Conflict, match=r"in 1 path.*\n  log: cat .* has it open"):
            ws.undo()
    ws.undo()


def test_a_sqlite_database_and_its_log_are_one_unit(ws):
    def insert_and_crash(value):
        script = (
            "import os, sqlite3, sys; (c := sqlite3.connect('db')).executescript(sys.argv[1]); os._exit(0)"
        )
        subprocess.run(
            [sys.executable, "-c", script, f"INSERT INTO t VALUES ({value})"], cwd=ws.root, check=True
        )

    with closing(sqlite3.connect(ws.root / "db")) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (x)")
    with ws.action("insert"), closing(sqlite3.connect(ws.root / "db")) as connection, connection:
        connection.execute("INSERT INTO t VALUES (1)")
    insert_and_crash(2)  # it changes only the log, which belongs to the agent's version of the file
    with pytest.raises(Conflict, match="database"):
        ws.undo()
    ws.undo(force=True)
    assert not (ws.root / "db-wal").exists()
    ws.redo()
    with closing(sqlite3.connect(ws.root / "db")) as connection:
        assert connection.execute("SELECT x FROM t").fetchall() == [(1,), (2,)]


def test_a_save_in_the_middle_of_an_undo_is_not_overwritten(ws, monkeypatch):
    from opendot.history.restore import Restore

    make(ws.root, {"a": "base", "b": "base"})
    act(ws, "printf agent | tee a b")
    stage = Restore.stage
    monkeypatch.setattr(Restore, "stage", lambda *given: (stage(*given), make(ws.root, {"a": "just saved"})))
    with pytest.raises(OpendotError, match="that very moment"):
        ws.undo()
    assert walk(ws.root).keys() == {"a", "b"} and (text(ws, "a"), text(ws, "b")) == ("just saved", "base")


@pytest.mark.parametrize(
    "save",
    [
        "printf mine > b",
        "printf mine > t; mv t b",
        "sleep 0.05; cp -p b ../t; printf mine > b; touch -r ../t b",
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_save_while_a_file_is_being_moved_back_is_kept(ws, monkeypatch, save, order):
    from opendot.history.restore import Restore

    make(ws.root, {"a": "base"})
    act(ws, "mv a b")
    both = [Restore.stage, lambda *_: sh(ws.root, save)][::order]
    monkeypatch.setattr(Restore, "stage", lambda *given: [each(*given) for each in both])
    with pytest.raises(OpendotError, match="that very moment"):
        ws.undo()
    assert walk(ws.root).keys() == {"b"} and text(ws, "b") == "mine"
    monkeypatch.setattr(Restore, "stage", both[::order][0])
    ws.undo(force=True)
    assert walk(ws.root).keys() == {"a"} and text(ws, "a") == "base"


def test_a_path_comes_back_into_its_private_folder_and_takes_no_namesake_along(ws):
    make(ws.root, {"private/a": "a", "private/b": "b", "work/a": "1", "work-journal": "1"})
    (ws.root / "private").chmod(0o700)
    act(ws, "rm -r private; printf 2 | tee work/a work-journal")
    ws.undo(paths=["private/a", "work-journal"])
    assert walk(ws.root)["private"][0] == "drwx------" and not (ws.root / "private/b").exists()
    assert (text(ws, "work/a"), text(ws, "work-journal")) == ("2", "1")


def test_an_action_that_a_later_one_reversed_is_not_marked_undone_alone(ws):
    ws.write("tmp", b"x")
    act(ws, "rm tmp")
    with pytest.raises(Conflict, match="action 000002"):
        ws.undo(1, only=True)
    assert states(ws) == ["applied", "applied"]


def test_undo_by_id_after_a_forced_redo_returns_to_the_users_version(ws):
    make(ws.root, {"a": "base"})
    ws.write("a", b"agent")
    ws.undo()
    make(ws.root, {"a": "user"})
    ws.redo(force=True)
    ws.undo(1)
    assert text(ws, "a") == "user"
    with pytest.raises(OpendotError, match="Nothing to undo"):
        ws.undo()
