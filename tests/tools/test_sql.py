import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest


def make(path, journal_mode="delete"):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            f"PRAGMA journal_mode = {journal_mode}; CREATE TABLE t (id INTEGER PRIMARY KEY, name);"
            "INSERT INTO t VALUES (1, 'Ada'), (2, NULL), (3, x'0001');"
        )


def state(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


def in_another_process(path, script, then):
    code = (
        f"import os, sqlite3; c = sqlite3.connect({str(path)!r}, isolation_level=None);"
        f"c.executescript({script!r}); print(flush=True); {then}"
    )
    process = subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdout.readline()
    return process


@pytest.mark.parametrize(
    ("query", "changed"),
    [
        ("BEGIN; DELETE FROM t; ROLLBACK", "0 rows"),
        ("DELETE FROM t WHERE id = 1; COMMIT; DELETE FROM t; ROLLBACK; DELETE FROM t WHERE id = 2", "2 rows"),
    ],
)
def test_rows_that_were_rolled_back_are_not_reported_as_changed(model, project, query, changed):
    make(project / "a.db")
    assert model.ok("sql", path="a.db", query=query) == f"Done. {changed} changed."


@pytest.mark.parametrize("journal_mode", ["delete", "wal"])
def test_a_read_leaves_no_trace(model, project, journal_mode):
    make(project / "a?#%.db", journal_mode)
    before = state(project)
    assert model.ok("sql", path="a?#%.db", query="SELECT * FROM t") == (
        '["id", "name"]\n[1, "Ada"]\n[2, null]\n[3, {"blob_bytes": 2}]\n(3 rows)'
    )
    assert '"name"' in model.ok("sql", path="a?#%.db", query="PRAGMA table_info(t)")
    assert state(project) == before
    assert model.workspace.log() == []


@pytest.mark.parametrize("writer", ["running", "dead", "dead, and its -shm gone"])
def test_a_read_sees_rows_that_are_still_in_the_wal(model, project, writer):
    make(project / "a.db", "wal")
    with in_another_process(
        project / "a.db", "INSERT INTO t VALUES (4, 'x')", "input(); os._exit(0)"
    ) as other:
        if writer != "running":
            other.communicate(b"\n")
        if "gone" in writer:
            (project / "a.db-shm").unlink()
        before = state(project)
        assert "[4]" in model.ok("sql", path="a.db", query="SELECT count(*) FROM t")
        assert state(project) == before
        other.kill()


def test_a_read_after_a_crashed_write_sees_the_committed_rows_and_repairs_nothing(model, project):
    make(project / "a.db")
    script = "PRAGMA cache_size = 1; BEGIN; INSERT INTO t VALUES (4, zeroblob(999999)), (5, zeroblob(999999))"
    in_another_process(project / "a.db", script, "os._exit(0)").communicate()
    before = state(project)
    assert "a.db-journal" in before
    assert "[3]" in model.ok("sql", path="a.db", query="SELECT count(*) FROM t")
    assert state(project) == before


@pytest.mark.parametrize("journal_mode", ["delete", "wal"])
@pytest.mark.parametrize(
    "query",
    [
        "UPDATE t SET name = 'a;b'",
        "WITH gone AS (SELECT 1) DELETE FROM t RETURNING id",
        "SELECT 1; -- it's a comment;\nDROP TABLE t",
        "BEGIN; DELETE FROM t; COMMIT; VACUUM",
        "PRAGMA user_version = 5",
        "CREATE TRIGGER x AFTER INSERT ON t BEGIN SELECT 1; SELECT 2; END; INSERT INTO t VALUES (9, 9)",
    ],
)
def test_a_write_is_one_undoable_action(model, project, journal_mode, query):
    make(project / "a.db", journal_mode)
    before = (project / "a.db").read_bytes()
    model.ok("sql", path="a.db", query=query)
    assert (project / "a.db").read_bytes() != before
    assert len(model.workspace.log()) == 1
    model.workspace.undo()
    assert {name: data for name, (data, _) in state(project).items()} == {"a.db": before}


def test_a_script_that_fails_changes_nothing(model, project):
    make(project / "a.db")
    error = model.fails("sql", path="a.db", query="DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (1, 1)")
    assert "statement 2" in error and "Nothing was changed" in error
    assert "[3]" in model.ok("sql", path="a.db", query="SELECT count(*) FROM t")


@pytest.mark.parametrize("first", ["", "DELETE FROM t;"])
@pytest.mark.parametrize(
    "query", ["ATTACH '{0}' AS o", "ATTACH '{0}' || '' AS o", "VACUUM INTO '{0}'", "VACUUM INTO '' || '{0}'"]
)
def test_no_statement_reaches_another_file(model, project, first, query):
    make(project / "a.db")
    outside = project.parent / "outside.db"
    assert "one file" in model.fails("sql", path="a.db", query=first + query.format(outside))
    assert not outside.exists()


def test_parameters_stay_values(model, project):
    make(project / "a.db")
    values = ["'); DROP TABLE t; --", "007", 7, 1.5, None]
    text = model.ok("sql", path="a.db", query="SELECT ?, ?, ?, ?, ?", parameters=values)
    assert """["'); DROP TABLE t; --", "007", 7, 1.5, null]""" in text


def test_only_create_makes_a_database(model, project):
    assert "does not exist" in model.fails("sql", path="a.db", query="SELECT 1")
    assert state(project) == {}
    model.ok("sql", path="data/a.db", query="CREATE TABLE t (a)")
    model.workspace.undo()
    assert state(project) == {}


def test_another_kind_of_file_is_left_alone(model, project):
    (project / "a.db").write_text("x")
    assert "not a SQLite database" in model.fails("sql", path="a.db", query="CREATE TABLE t (a)")
    assert (project / "a.db").read_text() == "x"


def test_endless_queries_end(model_with, project):
    make(project / "a.db")
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"
    assert "more than 200 rows" in model_with().ok("sql", path="a.db", query=endless.format("i"))
    hasty = model_with(shell_timeout=0.1)
    assert "over 0.1 s" in hasty.fails("sql", path="a.db", query=endless.format("max(i)"))


def test_plan_mode_reads_but_does_not_write(model_with, project):
    make(project / "a.db")
    model = model_with(plan=True)
    model.fails("sql", path="a.db", query="DELETE FROM t")
    assert "[3]" in model.ok("sql", path="a.db", query="SELECT count(*) FROM t")


def test_a_failed_create_leaves_no_empty_database_behind(model, project):
    assert "Nothing was changed" in model.fails("sql", path="new/a.db", query="CREATE TABEL t (a)")
    assert not list(project.iterdir())
