import json
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from opendot import Workspace
from opendot.errors import OpendotError
from opendot.workspace import Caller
from tests.conftest import PROGRAM
from tests.trees import act, make, sh, walk


def until(condition):
    while not condition():
        time.sleep(0.01)


def test_with_a_job_running_undo_takes_the_last_action_and_not_the_users_edits(ws):
    make(ws.root, {"mine": "old"})
    ws.start_job("while true; do date +%N; sleep 0.02; done > dev.log")
    until((ws.root / "dev.log").exists)
    ws.write("agent", b"x")
    make(ws.root, {"mine": "new", "added": "new"})
    assert [change.path for change in ws.undo().changes] == ["agent"]
    shown = []
    ws.undo(1, review=lambda paths: shown.extend(paths) or paths)
    assert {"mine", "added"} <= set(shown) and (ws.root / "mine").read_text() == "new"


def test_another_process_credits_a_running_job(ws, opendot):
    make(ws.root, {"keep": "k"})
    ws.start_job("until [ -e go ]; do sleep 0.02; done; rm keep go; sleep 60")
    sh(ws.root, "touch go; while [ -e go ]; do sleep 0.02; done")
    opendot("run", "true")
    assert [record.kind for record in ws.log(all=True)] == ["shell", "background", "shell"]


def test_edits_after_a_job_has_ended_are_the_users(ws):
    ws.start_job("until [ -e go ]; do sleep 0.02; done; mv go done")
    make(ws.root, {"go": ""})
    until(lambda: ws.log()[-1].kind == "background" and not ws.shell.busy())
    ws.catch_up()
    make(ws.root, {"mine": "x"})
    ws.undo(1)
    assert list(walk(ws.root)) == ["mine"]


@pytest.mark.parametrize("ending", [signal.SIGHUP, signal.SIGTERM, signal.SIGKILL])
def test_work_done_after_a_command_was_cut_off_stays_the_users(project, opendot, ending):
    sh(project, "git init -q; touch old; git add .; git commit -qm first")
    with subprocess.Popen([PROGRAM, "run", "rm old; mkdir d; touch d/started; sleep 60"], cwd=project) as run:
        until((project / "d/started").exists)
        run.send_signal(ending)
    time.sleep(2 if ending == signal.SIGKILL else 0)  # only the clock can tell the two apart then
    sh(project, "echo thesis > d/mine; git add d/mine; git commit -qm mine")
    opendot("undo")
    assert sorted(walk(project, without=[".git"])) == ["d", "d/mine", "old"]
    assert "mine" in sh(project, "git fsck; git log")


def test_a_hook_planted_by_a_command_that_was_cut_off_is_held_back(project, opendot):
    sh(project, "git init -q")
    plant = "echo true > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit; touch started; sleep 60"
    with subprocess.Popen([PROGRAM, "run", plant], cwd=project) as run:
        until((project / "started").exists)
        run.kill()
    assert json.loads(opendot("log", "--json").stdout)[0]["interrupted"]
    assert not (project / ".git/hooks/pre-commit").exists()


def test_exact_keeps_edits_from_before_the_action_that_were_found_after_it(project, monkeypatch):
    monkeypatch.setattr("opendot.history.tracker._SMALL_TREE", 0)
    with Workspace(project, watch=False) as ws:
        act(ws, "touch a")
        make(project, {"earlier": "mine"})
        time.sleep(0.05)
        ws.write("b", b"x")
        make(project, {"later": "mine"})
        assert {diff.path for diff in ws.diff(2, exact=True)} == {"b", "later"}
        ws.undo(2, exact=True)
    assert sorted(walk(project)) == ["a", "earlier"]


def test_undo_after_a_cut_off_undo_finishes_that_one_and_takes_no_other(ws, monkeypatch):
    ws.write("a", b"x")
    ws.write("b", b"x")
    with monkeypatch.context() as patched, pytest.raises(SystemExit):
        patched.setattr("opendot.history.journal._record", lambda *_: exit())
        ws.undo()
    assert ws.undo().actions == (2,) and list(walk(ws.root)) == ["a"]


def test_ctrl_c_does_not_stop_an_undo_half_way(ws, monkeypatch):
    act(ws, "touch a b")
    unlink = os.unlink
    with monkeypatch.context() as patched:
        patched.setattr(os, "unlink", lambda path: (unlink(path), signal.raise_signal(signal.SIGINT)))
        ws.undo()
    assert walk(ws.root) == {}


def test_a_servers_log_does_not_block_undo(ws):
    make(ws.root, {"a": "a"})
    with open(ws.root / "dev.log", "a") as log:
        server = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=log, bufsize=0)
    with server:
        for script in ("rm a", "true"):
            with ws.action(script):
                size = (ws.root / "dev.log").stat().st_size
                server.stdin.write(b"request\n")
                until(lambda size=size: (ws.root / "dev.log").stat().st_size > size)
                sh(ws.root, script)
        assert [change.path for change in ws.undo().changes] == ["a"]
    assert (ws.root / "dev.log").read_text() == "request\n" * 2


def test_a_jobs_change_to_a_file_that_it_holds_open_is_recorded(ws):
    make(ws.root, {"app.db": "rows"})
    ws.start_job("until [ -e go ]; do sleep 0.02; done; exec 3> app.db; rm go; sleep 60")
    sh(ws.root, "touch go; while [ -e go ]; do sleep 0.02; done")
    ws.write("b", b"x")
    ws.shell.stop_all()
    ws.undo(1)
    assert (ws.root / "app.db").read_text() == "rows"


@pytest.mark.parametrize("turn", [False, True])
def test_a_long_stretch_beside_a_job_is_kept_unless_it_is_named(ws, monkeypatch, turn):
    monkeypatch.setattr("opendot.history.selection.A_WHILE", 0.01)
    ws.start_job("sleep 60", caller=Caller(session="s", turn=1))
    ws.write("agent", b"x", caller=Caller(session="s", turn=2))
    make(ws.root, {f"photos/{number}": "mine" for number in range(60)})
    time.sleep(0.05)
    ws.shell.stop_all()
    assert [change.path for change in ws.undo(turn=turn).changes] == ["agent"]
    with pytest.raises(OpendotError, match="opendot undo 3 --only"):
        ws.undo()
    shown = []
    ws.undo(3, review=lambda paths: shown.extend(paths) or [ws.write("newer", b"x").summary])
    assert shown == ["photos"] and list(walk(ws.root)) == ["newer"]


def test_a_cut_off_removal_of_a_repository_is_undoable_after_the_user_saves_a_file(project, opendot):
    sh(project, "git init -q; git commit -qm first --allow-empty")
    with subprocess.Popen([PROGRAM, "run", "rm -rf .git; touch started; sleep 60"], cwd=project) as run:
        until((project / "started").exists)
        run.kill()
    time.sleep(2)
    make(project, {"notes": "mine"})
    opendot("undo")
    assert "first" in sh(project, "cat notes; git fsck; git log")


def test_closing_does_not_wait_for_another_opendots_action(project):
    ws = Workspace(project)
    ws.start_job("sleep 60")
    with Workspace(project) as other, other.action("long"), ThreadPoolExecutor() as threads:
        threads.submit(ws.close).result(timeout=30)
    assert not ws.shell.busy()
