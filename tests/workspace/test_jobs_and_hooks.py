"""Beside a background process, the user's hooks, git data and rules stay the user's."""

import subprocess
import sys
import time

import pytest

from opendot.guard.fence.keeper.confine import landlock_version
from opendot.history.pulse import BEAT
from opendot.settings import load
from opendot.workspace import Caller
from tests.workspace.conftest import FENCES
from tests.workspace.shell.watching import eventually
from tests.workspace.test_holding import HOOK, PLANT, git, hook_runs

WAIT = 'until [ -e "$TMPDIR/go" ]; do sleep 0.01; done'
STAY = 'touch "$TMPDIR/done"; sleep 600'
RULES = "```opendot\ndeny: git push\n```\n"

mounts = pytest.mark.parametrize("fence", ["bubblewrap"])
fenced = pytest.mark.parametrize("fence", FENCES)


@pytest.fixture(autouse=True)
def repository(project):
    git(project, "init")
    (project / "OPENDOT.md").write_text(RULES)
    (project / ".opendot").mkdir()


@pytest.fixture
def notices():
    return []


@pytest.fixture
def model(notices):
    return Caller(by_model=True, on_notice=notices.append)


@pytest.fixture
def workspace(open_workspace):
    with open_workspace() as workspace:
        yield workspace


def let_go(workspace):
    (workspace.shell.scratch / "go").touch()
    eventually((workspace.shell.scratch / "done").exists)


@mounts
@pytest.mark.parametrize("then", ["catch_up", "close"])
def test_what_the_user_does_to_them_beside_a_job_is_an_outside_edit(
    open_workspace, project, model, notices, then
):
    with open_workspace() as workspace:
        workspace.start_job("sleep 600", caller=model)
        workspace.run("echo work > notes", caller=model)
        git(project, "config", "core.pager", "less -R")
        git(project, "config", "core.editor", "vim")
        subprocess.run(PLANT, shell=True, cwd=project, check=True)
        (project / ".opendot/config.toml").write_text('skip = ["data"]\n')
        git(project, "commit", "--no-verify", "--allow-empty", "-m", "mine")
        if then == "catch_up":
            workspace.catch_up()
    with open_workspace() as workspace:
        assert [record.kind for record in workspace.log()] == ["shell", "shell"]
    assert notices == []
    assert "vim" in (project / ".git/config").read_text() and load(project).skip == ("data",)
    assert hook_runs(project)


@mounts
def test_the_user_can_loosen_the_rules_in_place_beside_a_job(workspace, project, model, notices):
    workspace.start_job("sleep 600", caller=model)
    (project / "OPENDOT.md").write_text("")
    workspace.catch_up()
    assert (load(project).deny, notices) == ((), [])


@mounts
@pytest.mark.parametrize(
    "attempt",
    [
        PLANT,
        "git config core.fsmonitor 'touch ran'",
        "echo ../x > .git/commondir",
        "mv .git old",
        ": > OPENDOT.md",
        "rm OPENDOT.md",
        "touch .opendot/config.toml",
    ],
)
def test_a_job_cannot_change_them_at_all(workspace, project, model, attempt):
    (project / "job.sh").write_text(f"{WAIT}; {attempt}")
    job = workspace.start_job("sh -e job.sh", caller=model)
    git(project, "config", "user.name", "renamed onto the old file")
    (workspace.shell.scratch / "go").touch()
    assert job.wait(60) not in (0, None)
    assert "run it in the foreground" in job.read()


@mounts
def test_a_job_can_read_the_repository_and_visibly_commit(workspace, model):
    assert workspace.start_job("git status && echo work > notes", caller=model).wait(60) == 0
    assert workspace.start_job("git add notes && git commit -m work", caller=model).wait(60) == 0


@mounts
@pytest.mark.parametrize("program", ["pre-commit run", "git cleanup"])
def test_a_job_that_is_known_to_drive_git_can_write_to_it(workspace, project, model, monkeypatch, program):
    (project / "bin").mkdir()
    for name in ("pre-commit", "git-cleanup"):
        (project / "bin" / name).write_text("#!/bin/sh\ngit add -A")
        (project / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(project / "bin"), prepend=":")
    assert workspace.start_job(program, caller=model).wait(60) == 0


@fenced
def test_a_hook_from_a_process_left_behind_goes_without_another_action(workspace, project, model, notices):
    workspace.start_job("sleep 600", caller=model)
    workspace.run(f"({WAIT}; {PLANT}; {STAY}) &", caller=model)
    let_go(workspace)
    eventually(lambda: notices and not (project / HOOK).exists())
    assert workspace.shell.busy() and "opendot redo" in notices[0]


@mounts
def test_a_job_that_reaches_the_settings_by_a_hard_link_is_not_taken_for_the_user(workspace, project, model):
    workspace.run("ln .git/config alias", caller=model)
    plant = "printf '[core]\\nfsmonitor = touch ran\\n' >&3"
    (project / "job.sh").write_text(f"exec 3>>alias; rm alias; {WAIT}; {plant}; {STAY}")
    workspace.start_job("sh job.sh", caller=model)
    let_go(workspace)
    workspace.catch_up()
    assert not hook_runs(project)


@mounts
def test_a_job_that_reaches_the_replaced_rules_is_not_taken_for_the_user(workspace, project, model):
    workspace.start_job(f"{WAIT}; : > OPENDOT.md; {STAY}", caller=model)
    (project / "saved").write_text(RULES)
    (project / "saved").replace(project / "OPENDOT.md")
    let_go(workspace)
    workspace.catch_up()
    assert load(project).deny == ("git push",)


@mounts
def test_another_opendots_process_is_not_taken_for_the_user(workspace, open_workspace, project, model):
    with open_workspace() as other:
        other.run(f"({WAIT}; {PLANT}; {STAY}) &", caller=model)
        workspace.start_job("sleep 600", caller=model)
        let_go(other)
        workspace.catch_up()
    assert not hook_runs(project)


@fenced
@pytest.mark.parametrize(
    ("added", "stays"), [("deny: curl", True), ("skip: src", False), ("allow: *", False)]
)
def test_of_rules_that_anyone_may_have_written_only_stricter_ones_stay(
    workspace, project, model, added, stays
):
    workspace.run("sleep 600 &", caller=model)
    (project / "saved").write_text(f"{RULES}```opendot\n{added}\n```\n")
    (project / "saved").replace(project / "OPENDOT.md")
    workspace.catch_up()
    assert (added in (project / "OPENDOT.md").read_text()) == stays


SERVE = """
import socket
server = socket.socket(socket.AF_UNIX)
server.bind("door")
server.listen()
print("up", flush=True)
while True:
    server.accept()[0].sendall(b"hello")
"""
ASK = "import socket; client = socket.socket(socket.AF_UNIX); client.connect('door'); print(client.recv(5))"


@pytest.fixture
def server(project):
    """The commands that serve on a Unix socket and ask there, neither of which shows it."""
    if landlock_version() < 9:
        pytest.skip("this kernel's fence refuses Unix sockets")
    (project / "serve.py").write_text(SERVE)
    (project / "ask.py").write_text(ASK)
    return f"{sys.executable} serve.py", f"{sys.executable} ask.py"


@mounts
def test_later_commands_reach_a_jobs_unix_socket_and_can_still_commit(workspace, project, model, server):
    serve, ask = server
    eventually(workspace.start_job(serve, caller=model).read)
    (project / "release.sh").write_text("git add ask.py && git commit -qm work && : > OPENDOT.md")
    for _ in range(2):
        assert "hello" in workspace.run(ask, caller=model).output
    assert workspace.run("sh release.sh", caller=model).status == 0
    assert workspace.start_job(ask, caller=model).wait(60) == 0


@mounts
def test_a_job_reaches_the_unix_socket_of_a_process_left_behind(workspace, project, model, server):
    serve, ask = server
    workspace.run(f"{serve} > up &", caller=model)
    eventually(lambda: (project / "up").exists() and (project / "up").read_text())
    assert workspace.start_job(ask, caller=model).wait(60) == 0


@mounts
def test_a_command_can_find_and_kill_a_job(open_workspace, project, model):
    with open_workspace(yes=True) as workspace:
        job = workspace.start_job("echo $$ > number; echo up; exec sleep 600", caller=model)
        eventually(job.read)
        workspace.run("true", caller=model)
        assert workspace.run("kill $(cat number); echo alive", caller=model).output == "alive\n"
        assert job.wait(60) == 143


@mounts
def test_a_job_that_commands_have_joined_is_no_longer_taken_for_the_user(workspace, project, model):
    (project / ".git/precious").write_text("bytes")
    (project / "job.sh").write_text(f"{WAIT}; rm .git/precious; {PLANT}; {STAY}")
    workspace.start_job("sh job.sh", caller=model)
    workspace.run("true || ps", caller=model)
    let_go(workspace)
    workspace.catch_up()
    assert not (project / ".git/precious").exists() and not (project / HOOK).exists()
    workspace.undo(1)
    assert (project / ".git/precious").read_text() == "bytes"


@mounts
def test_joining_a_job_leaves_the_rest_of_its_fence_up(open_workspace, project, model, monkeypatch):
    monkeypatch.setenv("OPENDOT_HOME", str(project / ".opendot"))
    (project / ".opendot/note").write_text("hidden")
    (project / ".githooks/data").mkdir(parents=True)
    (project / "look.sh").write_text("cat .opendot/note; touch .githooks/data/x; touch .git/x")
    with open_workspace(skip=(".githooks/data",), yes=True) as workspace:
        workspace.start_job("sleep 600", caller=model)
        assert "hidden" not in workspace.run("true || ps; sh look.sh", caller=model).output
    assert (project / ".git/x").exists() and not (project / ".githooks/data/x").exists()


@mounts
def test_the_users_rebase_runs_to_its_end_beside_a_process(workspace, project, model, notices):
    for name in "abc":
        (project / name).write_text(name)
        git(project, "add", name)
        git(project, "commit", "-m", name)
    workspace.run("sleep 600 &", caller=model)
    git(project, "rebase", "--exec", f"test -e c || sleep {3 * BEAT}", "HEAD~2")
    assert (project / "c").exists() and notices == []


@mounts
def test_a_look_at_the_settings_does_not_make_a_long_stretch_short(workspace, project, model):
    """A plain undo takes in a short stretch beside a job, and with it the user's edits."""

    def configure(name):
        seen = len(workspace.log(all=True))
        git(project, "config", "user.name", name)
        eventually(lambda: len(workspace.log(all=True)) > seen)

    workspace.start_job("sleep 600", caller=model)
    started = time.time()
    configure("first")
    (project / "mine").write_text("typed")
    configure("second")
    workspace.catch_up()
    [record] = [record for record in workspace.log() if record.kind == "background"]
    assert record.time - record.seconds <= started
