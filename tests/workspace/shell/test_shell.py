import os
import pty
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from opendot.errors import UsageError
from opendot.guard.secrets import MASK
from tests.workspace.shell.watching import Lifeline, eventually

linux = pytest.mark.skipif(sys.platform != "linux", reason="other systems cannot follow a new session")
KEY = "sk-test-0123456789abcdef"

HOST = """
import sys
from pathlib import Path
from opendot.settings.values import Settings
from opendot.workspace.shell import Shell

fence, command, terminal = sys.argv[1:]
shell = Shell(Settings(root=Path.cwd(), home=Path.home() / ".opendot", data=Path.home(), fence=fence))
status = shell.run(command, fenced=True, cwd=Path.cwd(), terminal=bool(terminal)).status
shell.close()
sys.exit(status)
"""


def test_output_keeps_its_order_and_the_status_is_the_commands(shell):
    outcome = shell.run("echo one; echo two >&2; [[ a == a ]] && echo three; exit 7")
    assert (outcome.status, outcome.output) == (7, "one\ntwo\nthree\n")
    assert not (outcome.timed_out or outcome.cancelled or outcome.hit_fence)


def test_an_argument_list_is_not_read_by_a_shell(shell):
    assert shell.run(["echo", "$HOME; *"]).output == "$HOME; *\n"
    missing = shell.run(["no-such-program"])
    assert missing.status == 127
    assert "no-such-program" in missing.output


def test_a_missing_folder_is_named_and_nothing_runs(shell, project):
    outcome = shell.run("echo ran", cwd=project / "gone")
    assert outcome.status == 126
    assert "gone" in outcome.output
    assert "ran\n" not in outcome.output


def test_death_by_a_signal_reads_as_in_a_shell(shell):
    assert shell.run("kill -9 $$").status == 137
    assert shell.run("yes | head -1; echo ${PIPESTATUS[0]}").output == "y\n141\n"


def test_a_command_longer_than_an_argument_runs(shell, project):
    text = "é line\n" * 100_000
    assert shell.run(f"cat > big <<'END'\n{text}END").status == 0
    assert (project / "big").read_text() == text


@pytest.mark.parametrize("command", ["echo \0", "echo \ud800", []])
def test_a_command_that_no_process_could_take_is_refused(make_shell, command):
    with pytest.raises(UsageError):
        make_shell().run(command)


def test_a_command_inherits_no_descriptor_of_the_keeper(shell):
    listing = "import os; print([n for n in range(3, 64) if os.path.exists(f'/dev/fd/{n}')])"
    assert shell.run([sys.executable, "-c", listing]).output == "[]\n"


def test_what_a_command_leaves_behind_lives_until_it_is_stopped(shell, project):
    lifeline = Lifeline(project)
    assert not shell.busy()
    assert shell.run(lifeline.HOLD + "sleep 600 & echo ok").output == "ok\n"
    assert shell.busy()
    assert lifeline.held()
    shell.stop_all()
    assert not shell.busy()
    assert not lifeline.held()
    assert shell.run("echo again").output == "again\n"


def test_what_was_left_behind_can_go_on_printing_and_then_is_not_busy(shell, project):
    shell.run("(until [ -e go ]; do sleep 0.01; done; seq 200000 && touch done) &")
    (project / "go").touch()
    eventually(lambda: not shell.busy())
    assert (project / "done").exists()


@linux
def test_a_daemon_counts_as_busy_and_ends_on_close(shell, project):
    lifeline = Lifeline(project)
    shell.run(lifeline.HOLD + "(trap '' TERM; setsid sleep 600 >/dev/null 2>&1 &)")
    assert shell.busy()
    scratch = shell.scratch
    shell.close()
    assert not lifeline.held()
    assert not scratch.parent.exists()


def test_a_command_that_timed_out_never_counts_as_a_success(shell):
    outcome = shell.run("trap 'exit 0' TERM; sleep 600 & wait", timeout=0.3)
    assert outcome.timed_out and outcome.status == 143


def test_a_timeout_ends_an_endless_pipeline(shell, project):
    lifeline = Lifeline(project)
    outcome = shell.run(lifeline.HOLD + "sleep 600 | cat | cat", timeout=0.2)
    assert outcome.timed_out
    assert outcome.status != 0
    assert not lifeline.held()


@linux
def test_cancel_keeps_the_output_and_ends_all_of_that_command_but_no_other(shell, project):
    lifeline, cancel = Lifeline(project), threading.Event()
    other = shell.start("sleep 600")
    stubborn = "set -m; sleep 600 & (trap '' TERM; exec setsid -w sh -c 'echo so far; sleep 600') & wait"
    outcome = shell.run(lifeline.HOLD + stubborn, cancel=cancel, on_output=lambda _: cancel.set())
    assert outcome.cancelled
    assert outcome.output.startswith("so far\n")
    assert not lifeline.held()
    assert other.status is None


def test_an_error_in_the_listener_ends_the_command(shell, project):
    def interrupt(_):
        raise KeyboardInterrupt

    lifeline = Lifeline(project)
    with pytest.raises(KeyboardInterrupt):
        shell.run(lifeline.HOLD + "echo go; sleep 600", on_output=interrupt)
    assert not lifeline.held()


@linux
@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_nothing_survives_when_opendot_is_killed(shell, back_end, project, tmp_path, kill):
    lifeline = Lifeline(project)
    command = lifeline.HOLD + "(setsid sleep 600 &); touch started; sleep 600"
    with subprocess.Popen(
        [sys.executable, "-c", HOST, back_end, command, ""],
        cwd=project,
        start_new_session=True,
    ) as host:
        eventually((project / "started").exists)
        kill(host.pid, signal.SIGKILL)
    eventually(lambda: not lifeline.held())


@linux
def test_the_shell_recovers_when_a_command_kills_its_parent(shell):
    shell.run("kill -9 $PPID; sleep 0.2")
    assert shell.run("echo fine").output == "fine\n"


def test_editors_and_prompts_fail_at_once(shell, monkeypatch):
    monkeypatch.setenv("GIT_EDITOR", "sleep 600")
    for command in (
        "git init -q && git commit --allow-empty",
        "read -r answer",
        "read -rs password </dev/tty",
        "printf 'protocol=https\\nhost=example.invalid\\n' | git credential fill",
    ):
        outcome = shell.run(command)
        assert outcome.status != 0
        assert not outcome.timed_out


def test_a_flood_is_cut_to_its_head_and_tail(make_shell):
    shell, live = make_shell(max_tool_output=1000), []
    flood = "echo first; yes 0123456789 | head -c 200000000; echo; echo last; exit 3"
    outcome = shell.run(flood, on_output=lambda text: live.append(len(text)))
    assert outcome.status == 3
    assert outcome.output.startswith("first\n")
    assert outcome.output.endswith("\nlast\n")
    assert len(outcome.output) < 1200
    (saved,) = shell.scratch.glob("output-*")
    assert str(saved) in outcome.output
    assert saved.stat().st_size == 32 * 2**20
    assert sum(live) < 100_000_000


def test_binary_output_becomes_text(make_shell):
    assert make_shell().run(r"printf 'a\377[/]\303'; sleep 0.1; printf '\251'").output == "a\ufffd[/]é"


def test_a_fenced_command_gets_no_keys(shell, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("PLAIN", "kept")
    output = shell.run("printenv OPENAI_API_KEY PLAIN").output
    assert output == "kept\n"
    assert shell.run("printenv OPENAI_API_KEY", fenced=False).output == f"{MASK}\n"


def test_a_key_is_masked_across_pieces_live_and_in_the_saved_output(make_shell):
    shell, live = make_shell(keys={"OPENAI_API_KEY": KEY}, max_tool_output=200), []
    split = f"printf {KEY[:9]}; sleep 0.1; echo {KEY[9:]}"
    outcome = shell.run(f"seq 200; {split}; seq 200; {split}", on_output=live.append)
    (saved,) = shell.scratch.glob("output-*")
    assert outcome.output.endswith(f"{MASK}\n")
    assert saved.read_text() == "".join(live)
    assert saved.read_text().count(MASK) == 2


def test_commands_get_the_users_own_values_of_variables_that_opendot_set(make_shell, monkeypatch):
    monkeypatch.setenv("ONE", "opendot's")
    monkeypatch.setenv("TWO", "opendot's")
    monkeypatch.setenv("OPENDOT_USER_ENV", '{"ONE": null, "TWO": "mine"}')
    assert make_shell().run("printenv ONE TWO OPENDOT_USER_ENV").output == "mine\n"


def test_a_job_gives_each_piece_of_output_once(shell, project):
    job = shell.start("echo first; until [ -e go ]; do sleep 0.01; done; echo second; exit 4")
    assert eventually(job.read) == "first\n"
    assert job.status is None
    assert shell.busy()
    assert shell.jobs == {1: job}
    (project / "go").touch()
    assert job.wait(60) == 4
    assert (job.read(), job.read()) == ("second\n", "")


def test_stopping_a_job_ends_its_children_even_after_its_shell_exited(shell, project):
    lifeline = Lifeline(project)
    job = shell.start(lifeline.HOLD + "sleep 600 &")
    assert job.wait(60) == 0
    job.stop()
    assert not lifeline.held()


def test_commands_run_side_by_side(shell):
    with ThreadPoolExecutor(8) as pool:
        outputs = list(pool.map(lambda n: shell.run(f"echo {n}").output, range(40)))
    assert outputs == [f"{n}\n" for n in range(40)]


def test_on_a_terminal_the_command_has_the_keyboard_and_gets_ctrl_c_once(shell, back_end, project):
    command = (
        "trap 'echo x >> interrupts' INT; [ -t 0 -a -t 1 ] && read -r word </dev/tty; echo $word > typed; "
        "until [ -e interrupts ]; do sleep 0.02; done; sleep 0.3; exit 9"
    )
    take_terminal = "import os; os.login_tty(0)\n"
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-c", take_terminal + HOST, back_end, command, "yes"], cwd=project, stdin=terminal
    ) as host:
        os.write(keyboard, b"hello\n")
        eventually(lambda: (project / "typed").exists() and (project / "typed").read_text())
        os.write(keyboard, b"\x03")
    os.close(keyboard)
    os.close(terminal)
    assert host.returncode == 9
    assert (project / "typed").read_text() == "hello\n"
    assert (project / "interrupts").read_text() == "x\n"


def test_an_interrupt_sent_to_opendot_alone_reaches_a_command_on_the_terminal(shell, back_end, project):
    # One process says so and waits: bash forgets an interrupt that comes just as a child such as touch ends.
    command = """sleep 0.2; exec awk 'BEGIN { printf "" > "started"; close("started"); while (1); }'"""
    with subprocess.Popen([sys.executable, "-c", HOST, back_end, command, "yes"], cwd=project) as host:
        eventually((project / "started").exists)
        host.send_signal(signal.SIGINT)
    assert host.returncode == 130
