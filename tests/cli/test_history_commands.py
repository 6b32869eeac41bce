import json
import os
import pty
import shutil
import subprocess
import sys

import pytest
import typer.main

from opendot import Workspace
from opendot.cli import main, quick
from opendot.workspace import Answer, Caller
from tests.conftest import PROGRAM
from tests.trees import make, numbered, sh, walk


def on_a_terminal(project, arguments, prompt=None, typed="", env=None):
    """The exit status and the screen, after typing once `prompt` has appeared."""
    pid, screen = pty.fork()
    if pid == 0:
        os.chdir(project)
        os.execve(PROGRAM, [PROGRAM, *arguments], {**os.environ, "TERM": "xterm", **(env or {})})
    shown = b""
    try:
        while data := os.read(screen, 4096):
            shown += data
            if prompt and prompt.encode() in shown:
                prompt = None
                os.write(screen, typed.encode())
    except OSError:
        pass
    os.close(screen)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), shown.decode()


def test_the_log_is_a_timeline_with_marks(project, opendot):
    assert "No actions" in opendot("log").stdout
    opendot("run", "touch a")
    opendot("run", "--unfenced", "--yes", "touch b")
    opendot("run", "touch c; exit 7", status=7)
    assert "- c" in opendot("undo").stdout
    lines = opendot("log").stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["↺", "+", "✗", "+", "▸", "↺", "+"]
    assert "(undone)" in lines[5] and "(exit 7)" in lines[5] and "you are here" in lines[4]
    assert "undo 000003" in opendot("log", "--all").stdout
    assert "2 earlier" in opendot("log", "-n", "1").stdout
    assert "Not taken back from 000002" in opendot("undo", "000002").stdout


def test_the_log_of_a_large_action_names_the_users_files_first_and_counts_the_rest(project, opendot):
    make(project, {f"node_modules/{number}": "" for number in range(300)} | {"package.json": "{}"})
    opendot("run", "rm -r node_modules package.json")
    assert "- package.json  - node_modules/  - node_modules/0  and 299 more" in opendot("log").stdout
    assert len(json.loads(opendot("log", "--json").stdout)[0]["changes"]) == 302


def test_the_log_tells_a_command_that_was_stopped_from_one_that_failed(project, opendot):
    with Workspace(project) as ws:
        ws.run("sleep 60", timeout=0.1)
        caller = Caller()
        ws.run("echo begun; sleep 60", caller=caller, on_output=lambda _: caller.cancel.set())
    shown = opendot("log").stdout
    assert "(timed out)" in shown and "(cancelled)" in shown and "exit" not in shown


def test_the_audit_trail_has_refusals_approvals_and_who_was_behind_each_action(project, opendot):
    opendot("run", "--deny", "rm", "rm x", status=3)
    opendot("run", "--unfenced", "true", status=3)
    opendot("run", "--unfenced", "--yes", "touch a")
    opendot("run", "--unfenced", "--allow", "false", "false", status=1)
    with Workspace(project) as ws:
        caller = Caller(by_model=True, model="m", session="s", turn=2, approve=lambda _: Answer("once"))
        ws.run("true", unfenced=True, caller=caller)
    log = json.loads(opendot("log", "--json").stdout)
    assert [(row["id"], row["state"], row["approved_by"], row["exit_status"]) for row in log] == [
        (1, "refused", None, None),
        (2, "refused", None, None),
        (3, "applied", "--yes", 0),
        (4, "applied", "rule false", 1),
        (5, "applied", "person", 0),
    ]
    assert log[2]["changes"] == [{"path": "a", "change": "added"}] and log[2]["reversible"] is False
    assert (log[4]["model"], log[4]["session"], log[4]["turn"]) == ("m", "s", 2)
    assert "approved by  person" in opendot("show", "5").stdout


def test_a_piped_diff_is_a_patch_that_does_what_the_undo_would(project, opendot):
    if not shutil.which("patch"):
        pytest.skip("needs patch")
    files = {"long": numbered(60), "crlf": "a\r\nb\r\n", "no end": "x", "latin": b"caf\xe9\n", "gone": "g\n"}
    make(project, {**files, "empty": "", "mode": "m\n", "d/f": "f\n", "file": "f\n", 'odd"\n': "o\n"})
    sh(project, "ln -s long link")
    before = walk(project)
    opendot(
        "run",
        "sed -i '2d; 30s/$/!/; 34d' long; sed -i s/a/A/ crlf latin; echo y >> 'no end'; rm gone empty odd*; "
        "touch new-empty; echo n > new; chmod +x mode; ln -sf mode link; rm -r d; echo d > d",
    )
    patch = subprocess.check_output([PROGRAM, "diff"], cwd=project)
    assert b"\x1b" not in patch
    subprocess.run(["git", "apply"], input=patch, cwd=project, check=True)
    assert walk(project) == before
    opendot("undo")
    opendot(
        "run",
        "sed -i '2d; 30s/$/!/' long; sed -i s/a/A/ crlf latin; echo y >> 'no end'; rm gone empty; echo n > new",
    )
    subprocess.run(
        ["patch", "-p1", "--binary"],
        input=subprocess.check_output([PROGRAM, "diff"], cwd=project),
        cwd=project,
        check=True,
    )
    assert walk(project) == before


def test_a_diff_on_a_terminal_is_coloured_and_safe_unless_no_color(project, opendot):
    make(project, {"a": "old\x1b]0;title\x07\n"})
    opendot("run", "echo new > a")
    _, shown = on_a_terminal(project, ["diff"])
    assert "\x1b[31m-new" in shown and "+old\\x1b]0;title\\x07" in shown
    assert "\x1b" not in on_a_terminal(project, ["diff"], env={"NO_COLOR": "1"})[1]
    assert "~ a  +1 -1" in opendot("diff", "--stat").stdout


def test_exit_codes(project, opendot):
    for command in (["undo"], ["redo"], ["diff"], ["show", "1"]):
        opendot(*command, status=1)
    opendot("run", "echo agent > a")
    assert "no action 000009" in opendot("undo", "9", status=1).stderr
    for command in (
        ["undo", "x"],
        ["undo", "--only", "--exact"],
        ["log", "--nope"],
        ["nope"],
        ["-C", "nowhere", "log"],
    ):
        opendot(*command, status=2)
    make(project, {"a": "user\n"})
    for command in ("undo", "diff"):
        assert "a: edited since" in opendot(command, status=5).stderr
    assert "-user" in opendot("diff", "--force").stdout


def test_run_has_the_users_stdin_and_takes_an_argument_list(project, opendot):
    assert opendot("run", "tr a-z A-Z | tee out", input="hello").stdout == "HELLO"
    opendot("run", "--", "touch", "$HOME; x", "--", "-y")
    assert sorted(walk(project)) == ["$HOME; x", "-y", "out"]
    status, _ = on_a_terminal(
        project, ["run", "test -t 0 && read -p 'name? ' x && echo $x > name"], "name? ", "me\n"
    )
    assert status == 0 and (project / "name").read_text() == "me\n"


@pytest.mark.parametrize(("typed", "status"), [("y\n", 0), ("\n", 3)])
def test_run_asks_on_the_terminal_and_the_default_is_no(project, typed, status):
    assert on_a_terminal(project, ["run", "--unfenced", "touch a"], "[y/N]", typed)[0] == status
    assert (project / "a").exists() == (status == 0)


def test_undo_of_a_long_command_lets_the_user_keep_a_file(project, opendot):
    make(project, {"a": "old", "b": "old"})
    opendot("run", "printf new | tee a b; sleep 5.1")
    assert on_a_terminal(project, ["undo"], "Numbers to keep", "2\n")[0] == 0
    assert ((project / "a").read_text(), (project / "b").read_text()) == ("old", "new")


def test_commands_in_a_subfolder_use_the_workspace_above_but_not_past_a_repository(project, opendot):
    sh(project, "mkdir sub; git init -q repository")
    opendot("run", "true")
    assert f"Workspace: {project}" in opendot("run", "touch a b", cwd=project / "sub").stderr
    opendot("undo", "--path", "a", cwd=project / "sub")
    assert os.listdir(project / "sub") == ["b"]
    assert "No actions" in opendot("log", cwd=project / "repository").stdout
    assert opendot("--json", "-C", project, "log", cwd="/").stdout == opendot("log", "--json").stdout


def test_status_says_what_is_covered_and_what_is_not(project, opendot):
    make(
        project,
        {"a": "a", "node_modules/x": "x", "data/y": "y", "OPENDOT.md": "```opendot\nskip: data\n```\n"},
    )
    opendot("run", "true")
    shown = opendot("status").stdout
    assert all(
        words in shown
        for words in ("2 files", "node_modules", "a dependency folder", "data", "skip rule", "GiB")
    )
    assert str(project) in opendot("status", "--all", cwd="/").stdout


@pytest.mark.parametrize("command", ["log", "undo", "diff", "status"])
def test_history_commands_load_no_heavy_library(project, opendot, command):
    opendot("run", "touch a")
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", PROGRAM, command], cwd=project, capture_output=True, text=True
    )
    loaded = {line.split("|")[-1].strip() for line in imports.stderr.splitlines()}
    assert imports.returncode == 0 and "sqlite3" in loaded
    assert not loaded & {
        "litellm",
        "textual",
        "mcp",
        "composio",
        "pydantic",
        "rich",
        "asyncio",
        "tree_sitter",
    }


@pytest.mark.parametrize(
    "line",
    [
        "undo",
        "undo 0004 --only --path a --path b -C .",
        "log -n 3 --all",
        "run --allow x -y -- ls -l --",
        "gc --older-than 3d",
        "forget a",
        "resume abc --model m --tokens 5",
    ],
)
def test_the_quick_reader_agrees_with_typer(line):
    name, *arguments = line.split()
    values = quick.read(main._function(name), arguments)
    command = typer.main.get_command(main.build(name)).commands[name]
    parsed = command.make_context(name, arguments).params
    assert values == {
        key: list(value) or None if isinstance(value, tuple | list) else value
        for key, value in parsed.items()
    }


def test_every_command_has_help(opendot):
    shown = opendot("--help").stdout
    for name in main.COMMANDS:
        assert name in shown and "Usage" in opendot(name, "--help").stdout


def test_run_never_takes_words_out_of_a_command(opendot):
    assert opendot("run", "-y", "echo", "a", "b").stdout == "a b\n"
    for words in (["echo", "init", "--yes"], ["echo", "checkout", "--", "f"]):
        assert "put -- before it" in opendot("run", *words, status=2).stderr


def test_undo_works_from_the_folder_that_the_action_deleted(project, opendot):
    make(project, {"sub/a": "a"})
    opendot("run", "true")
    sh(project / "sub", f"{PROGRAM} run 'rm -r ../sub'; {PROGRAM} undo")
    assert (project / "sub/a").read_text() == "a"


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_commands_work_with_a_standard_stream_closed(project, closed):
    sh(project, f"{PROGRAM} run 'echo out; echo err >&2; touch a' {closed}; test -e a")
    sh(project, f"{PROGRAM} log {closed}; {PROGRAM} undo {closed}; {PROGRAM} check {closed}")
    assert walk(project) == {}
