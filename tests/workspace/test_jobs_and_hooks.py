"""Beside a background process, the user's hooks, git data and rules stay the user's."""

import subprocess

import pytest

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
