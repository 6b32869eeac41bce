"""The installed program in a real terminal, which tmux provides."""

import os
import pty
import select
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from tests.conftest import PROGRAM
from tests.scripted import call

needs_tmux = pytest.mark.skipif(not shutil.which("tmux"), reason="tmux is not installed")

OWN_AGENT = '''
import sys
from opendot import Agent, tool
from opendot.tui import chat

@tool(effect="read")
def forecast(city: str) -> str:
    """The weather."""
    return f"Sleet in {city}"

with Agent(model=sys.argv[2], api_base=sys.argv[4], tools=[forecast]) as agent:
    code = chat(agent)
    print("back with", code, "after", len(agent.turns()), "turn; approver", agent.approve)
'''


class Terminal:
    def __init__(self, socket, folder):
        self._socket, self._folder = socket, folder

    def tmux(self, *arguments):
        command = ["tmux", "-u", "-f", os.devnull, "-S", self._socket, *arguments]
        return subprocess.run(command, cwd=self._folder, capture_output=True, text=True).stdout

    def start(self, *command):
        line = f'{shlex.join(map(str, command))}; echo "ended with $?"; read -r _'
        self.tmux("new-session", "-d", "-x", "80", "-y", "24", "sh", "-c", line)

    def keys(self, *keys):
        self.tmux("send-keys", *keys)

    def sees(self, *texts):
        deadline = time.monotonic() + 120
        while not all(text in (screen := self.tmux("capture-pane", "-p")) for text in texts):
            assert time.monotonic() < deadline, screen
            time.sleep(0.05)
        return screen


@pytest.fixture
def terminal(project):
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        terminal = Terminal(Path(folder, "tmux"), project)
        yield terminal
        terminal.tmux("kill-server")


@needs_tmux
def test_a_new_user_edits_undoes_leaves_and_resumes(terminal, server, project, monkeypatch):
    monkeypatch.setenv("VISUAL", """sh -c 'printf " please" >> "$1"' editor""")
    (project / "a.txt").write_text("old\n")
    server.add(call("shell", command="echo new > a.txt"), "It is **new** now.")
    chat = shlex.join([str(PROGRAM), *server.flags()])
    terminal.start("sh", "-c", f"{chat} && read -r _ && {chat} resume")
    terminal.sees("What should we work on?")
    terminal.keys("change it", "M-Enter", "now", "C-g")
    terminal.sees("now please")
    terminal.keys("Enter")
    terminal.sees("It is new now.", "1 + new", "ctrl+z takes it back")
    assert server.requests[0].prompt == "change it\nnow please"
    terminal.keys("C-z")
    terminal.sees("Undid 000001")
    assert (project / "a.txt").read_text() == "old\n"
    terminal.keys("C-d")
    terminal.sees("1 turn", "To continue: opendot resume")
    terminal.keys("Enter")
    terminal.sees("It is new now.", "000001 undone")
    terminal.keys("C-y")
    terminal.sees("Redid 000001")
    terminal.keys("/exit", "Enter")
    terminal.sees("ended with 0")
    assert (project / "a.txt").read_text() == "new\n"


@needs_tmux
def test_a_program_hands_its_own_agent_to_the_chat(terminal, server):
    terminal.start(sys.executable, "-c", OWN_AGENT, *server.flags())
    terminal.sees("What should we work on?")
    terminal.keys('call forecast {"city": "Oslo"}', "Enter")
    terminal.sees("Done: Sleet in Oslo")
    terminal.keys("C-d")
    terminal.sees("back with 0 after 1 turn; approver None")


@needs_tmux
def test_an_unknown_session_is_an_error_on_the_restored_terminal(terminal):
    terminal.start(PROGRAM, "resume", "nothing")
    assert "Traceback" not in terminal.sees("has no session 'nothing'", "ended with 1")


@needs_tmux
def test_being_terminated_during_a_command_records_it_and_restores_the_terminal(
    terminal, server, project, opendot
):
    pid = project.parent / "pid"
    terminal.start(
        "sh", "-c", f'echo $$ > {shlex.quote(str(pid))}; exec "$@"', "sh", PROGRAM, *server.flags()
    )
    terminal.sees("What should we work on?")
    terminal.keys("!touch a.txt && echo run$((1+1)) && sleep 600", "Enter")
    terminal.sees("│ run2")
    os.kill(int(pid.read_text()), signal.SIGTERM)
    terminal.sees("1 action changed 1 path", "ended with")
    assert "cut off" not in opendot("log").stdout


@needs_tmux
def test_ctrl_c_in_the_editor_keeps_the_chat_and_the_message(terminal, server, monkeypatch):
    monkeypatch.setenv("VISUAL", """sh -c 'echo editing; read -r _'""")
    terminal.start(PROGRAM, *server.flags())
    terminal.sees("What should we work on?")
    terminal.keys("my draft", "C-g")
    terminal.sees("editing")
    terminal.keys("C-c")
    terminal.sees("was interrupted", "❯ my draft")


def test_the_chat_takes_keys_typed_before_it_started_and_ends_when_its_terminal_goes(
    server, project, opendot
):
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    chat = subprocess.Popen(
        [PROGRAM, *server.flags()], cwd=project, env=os.environ | {"TERM": "xterm"}, **streams
    )
    os.close(theirs)

    def sees(text):
        shown = b""
        while text not in shown:
            assert select.select([ours], [], [], 120)[0], shown
            shown += os.read(ours, 1 << 16)

    try:
        os.write(ours, b"!touch a.txt; ")
        sees(b"ctrl+z")
        os.write(ours, b"yes run$((1+1))\r")
        sees(b"run2")
        os.close(ours)
        chat.wait(120)
    finally:
        chat.kill()
    opendot("undo")
    assert not (project / "a.txt").exists()


@pytest.mark.parametrize("arguments", [(), ("resume",)])
def test_without_a_terminal_it_points_to_p(opendot, arguments):
    assert "opendot -p" in opendot(*arguments, status=2).stderr


def test_nothing_heavy_is_imported_before_the_first_frame():
    code = "import sys, opendot.cli.chat, opendot.tui.app; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    heavy = {
        "litellm",
        "httpx",
        "markdown_it",
        "opendot.agent.agent",
        "opendot.workspace",
        "opendot.tools.tool",
    }
    assert "textual" in loaded.split() and not heavy & set(loaded.split())
