"""The fence as the model meets it: with the verdict before it, and history after it."""

import sys

import pytest

from opendot.errors import Refused
from opendot.settings import load
from opendot.workspace import Answer, Caller, Workspace
from tests.workspace.shell.watching import eventually

MODEL = Caller(by_model=True, tool="shell")


@pytest.fixture
def open_workspace(shell, back_end, project):
    return lambda **flags: Workspace(project, load(project, fence=back_end, **flags))


def attempt(workspace, command):
    """What ran, or None if it had to ask."""
    try:
        return workspace.run(command, caller=MODEL)
    except Refused:
        return None


def test_a_script_that_deletes_outside_needs_an_approval_and_is_then_marked(open_workspace, project):
    (outside := project.parent / "outside").touch()
    (project / "tidy.py").write_text("import os; os.remove('../outside')")
    command = f"{sys.executable} tidy.py"
    with open_workspace() as workspace:
        ran = attempt(workspace, command)
        assert ran.hit_fence if workspace.shell.holds else ran is None
        with pytest.raises(Refused):
            workspace.run(command, unfenced=True, caller=MODEL)
        assert outside.exists()
        approving = Caller(by_model=True, approve=lambda _: Answer("once"))
        assert not workspace.run(command, unfenced=True, caller=approving).action.reversible
    assert not outside.exists()


def test_a_script_cannot_empty_a_skipped_folder_but_a_new_log_is_just_written(open_workspace, project):
    (project / "data").mkdir()
    (project / "data/set").touch()
    (project / "tidy.py").write_text("import os; os.remove('data/set')")
    with open_workspace(skip=("data", "*.log")) as workspace:
        ran = attempt(workspace, f"{sys.executable} tidy.py")
        assert ran is None or ran.hit_fence
        holds = workspace.shell.holds
        logger = f"{sys.executable} -V" if holds and holds.read_only else "echo Python"
        assert workspace.run(f"{logger} > out.log", caller=MODEL).status == 0
    assert (project / "data/set").exists()
    assert (project / "out.log").read_text().startswith("Python")


def test_no_key_reaches_the_model(open_workspace, home, project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-SECRET-1")
    for name, text in ((".ssh/id", "SECRET"), (".opendot/keys.json", '{"XAI_API_KEY": "xai-SECRET-2"}')):
        (home / name).parent.mkdir(0o700, exist_ok=True)
        (home / name).write_text(text)
    (project / "peek").write_text("cat ~/.ssh/id ~/.opendot/keys.json")
    (project / "leaked").write_text("sk-SECRET-1 xai-SECRET-2")
    with open_workspace() as workspace:
        for command in ("printenv", "cat ~/.ssh/id", "cat ~/.opendot/keys.json", "sh peek", "cat leaked"):
            ran = attempt(workspace, command)
            assert ran is None or "SECRET" not in ran.output
        assert "hidden" in ran.output


def test_what_a_command_left_behind_deletes_is_undone(open_workspace, project):
    (project / "src").mkdir()
    (project / "src/main.py").write_text("work")
    with open_workspace(yes=True) as workspace:
        workspace.run('(until [ -e "$TMPDIR/go" ]; do sleep 0.01; done; rm -rf src) &', caller=MODEL)
        (workspace.shell.scratch / "go").touch()
        eventually(lambda: not workspace.shell.busy())
        assert not (project / "src").exists()
        workspace.undo()
    assert (project / "src/main.py").read_text() == "work"


def test_commands_and_file_tools_share_scratch_space(open_workspace):
    with open_workspace() as workspace:
        holds, scratch = workspace.shell.holds, workspace.shell.scratch
        path = f"/tmp/{scratch.parent.name}-note" if holds and holds.private else f"{scratch}/note"
        workspace.write(path, b"tool\n", caller=Caller(by_model=True, tool="write"))
        assert workspace.run(f"cat {path}; echo command >> {path}", caller=MODEL).output == "tool\n"
        assert workspace.readable(path).read_text() == "tool\ncommand\n"
