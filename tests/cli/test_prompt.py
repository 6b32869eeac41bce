import json
import os
import re
import shlex
import signal
import subprocess
import threading

import pytest

from tests.conftest import PROGRAM
from tests.scripted import Fail, Say, ScriptedServer, call

WRITE = call("write", path="a.txt", content="hi\n")


@pytest.fixture
def server():
    with ScriptedServer() as server:
        yield server


@pytest.fixture
def ask(opendot, server):
    return lambda *arguments, **options: opendot(*server.flags(), "-p", *arguments, **options)


@pytest.fixture
def start(server, project):
    started = []

    def start(*arguments, stdin=subprocess.DEVNULL):
        command = [PROGRAM, *server.flags(), "-p", *arguments]
        pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, cwd=project, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def test_the_answer_goes_to_stdout_and_the_summary_names_the_undo(ask, opendot, server, project):
    server.add(Say("Writing.", [WRITE]), Say("It is", drop="reset"), "It is done.")
    done = ask("go")
    assert done.stdout == "Writing.\n\nIt is done.\n"
    assert all(part in done.stderr for part in ("write a.txt", "tokens", "1 action"))
    opendot(*shlex.split(re.search(r"opendot (undo.*)", done.stderr)[1]))
    assert not list(project.iterdir())


def test_a_retry_that_says_something_else_is_printed_whole(ask, server):
    server.add(Say("It is", drop="reset"), Say("It is not", drop="reset"), "It was done.")
    assert ask("go").stdout == "It is not\n\nIt was done.\n"


def test_json_holds_the_public_fields_and_its_session_can_be_continued(ask, opendot, server):
    server.format = "anthropic"
    server.add(Say(calls=[WRITE], usage=(1000, 10)), Say("Done.", usage=(2000, 20)))
    result = json.loads(ask("first", "--json").stdout)
    assert (result["response"], result["stop_reason"]) == ("Done.", "done")
    assert (result["usage"]["input_tokens"], result["usage"]["output_tokens"]) == (3000, 30)
    assert result["usage"]["cost_usd"] > 0
    (action,), (logged,) = result["actions"], json.loads(opendot("log", "--json").stdout)
    assert all(action[key] == logged[key] for key in ("id", "kind", "summary", "time", "state", "changes"))

    lines = ask("second", "--stream-json", "--session", result["session_id"]).stdout.splitlines()
    events = [json.loads(line) for line in lines]
    assert (events[0]["type"], events[-1]["type"], events[-1]["turn"]) == ("turn_started", "turn_finished", 2)
    assert server.requests[-1].messages[0].text == "first"
    assert json.loads(opendot("sessions", "--json").stdout)[0]["turns"] == 2
    assert re.search(f"{result['session_id']} .* first", opendot("sessions").stdout)


def test_an_approval_that_nobody_can_give_is_exit_3_and_a_denial_is_not(ask, server):
    done = ask("$ pytest && git push", "--allow", "pytest", status=3)
    assert "git push" in done.stderr and "git push" in server.requests[-1].results[0]
    ask("$ git push", "--deny", "git push")


def test_what_cannot_be_undone_is_named(ask, tmp_path):
    done = ask(f"$ touch {tmp_path}/outside", "--yes")
    assert re.search(r"annot be undone.*outside", done.stderr)


def test_a_limit_is_exit_4_and_a_failure_exit_1_even_after_a_declined_action(ask, server):
    assert "step limit reached" in ask("$ git push", "--max-steps", "1", status=4).stderr
    server.add(call("shell", command="git push"), Fail(401))
    done = ask("go", "--json", status=1)
    assert json.loads(done.stdout)["stop_reason"] == "error"
    assert "OPENAI_API_KEY" in done.stderr


def test_a_bad_limit_variable_is_ignored_with_a_notice(ask):
    assert "OPENDOT_MAX_STEPS" in ask("hi", env={"OPENDOT_MAX_STEPS": "-1"}).stderr


def test_wrong_input_is_explained_before_any_call(ask, opendot, server):
    assert "No model" in opendot("-p", "hi", status=1).stderr
    assert "no session" in ask("hi", "--session", "nope", status=1).stderr
    assert "no persona" in ask("hi", "--persona", "nope", status=2).stderr
    assert "empty" in ask(" ", status=2).stderr
    assert "binary" in ask("hi", input="a\0b", status=2).stderr
    assert "5 MB" in ask("hi", input="x" * 6_000_000, status=2).stderr
    assert not server.requests


def test_escapes_from_the_model_do_not_reach_the_terminal(ask, server):
    server.add(call("read", path="\x1b[2Jx"), "[/] \x1b]0;title\x07")
    done = ask("go")
    assert "\x1b" not in done.stderr and "[/]" in done.stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_stops_the_command_and_leaves_it_undoable(number, start, opendot, project):
    process = start("$ touch made; echo started; sleep 600", "--stream-json")
    next(line for line in process.stdout if '"tool_output"' in line)
    process.send_signal(number)
    last = json.loads(process.stdout.readlines()[-1])
    assert (process.wait(), last["stop_reason"]) == (130, "interrupted")
    opendot("undo")
    assert not list(project.iterdir())


def test_a_killed_run_can_be_continued(start, ask, server):
    process = start("$ echo started; sleep 3", "--stream-json")
    session = json.loads(process.stdout.readline())["session_id"]
    next(line for line in process.stdout if '"tool_output"' in line)
    process.kill()
    ask("go on", "--session", session)
    assert "Interrupted" in server.requests[-1].results[0]


def test_a_reader_that_leaves_ends_the_run_quietly(start, server):
    server.add(Say("word " * 2000, delay=0.01, hold=threading.Event()))
    process = start("go")
    process.stdout.read(4)
    process.stdout.close()
    assert "Error" not in process.stderr.read()
    assert process.wait() == 130


def test_piped_input_arrives_as_it_is(ask, server, project):
    (project / "a.txt").write_text("not to be attached")
    ask("-", input="\ufeff/review @a.txt é")
    assert server.requests[0].prompt.endswith("<stdin>\n/review @a.txt é\n</stdin>")


@pytest.mark.parametrize("written", ["", "early words"])
def test_a_pipe_that_nobody_closes_does_not_hold_up_the_run(written, start, server):
    reading, writing = os.pipe()
    os.write(writing, written.encode())
    assert start("hi", stdin=reading).wait() == 0
    assert written in server.requests[0].prompt
    os.close(reading), os.close(writing)


def test_a_slow_pipeline_is_read_to_its_end(start, server):
    with subprocess.Popen("echo first; sleep 3; echo last", shell=True, stdout=subprocess.PIPE) as producer:
        assert start("hi", stdin=producer.stdout).wait() == 0
    assert "first\nlast" in server.requests[0].prompt


def test_input_that_comes_late_joins_the_turn(start, server):
    hold = threading.Event()
    server.add(Say("Thinking", hold=hold))
    process = start("hi", stdin=subprocess.PIPE)
    os.write(process.stdin.fileno(), "é".encode()[:1])
    process.stdout.read(1)
    os.write(process.stdin.fileno(), "é late words".encode()[1:])
    process.stdin.close()
    next(line for line in process.stderr if "late" in line)
    hold.set()
    assert process.wait() == 0
    assert "é late words" in server.requests[-1].prompt


def test_a_failure_is_shown_with_its_call_and_a_commands_last_words(ask, server):
    reads = [call("read", path="first"), call("read", path="second")]
    server.add(
        Say(calls=[*reads, call("shell", command="seq 500; echo the $((1+1))nd cause; exit 3")]), "Oh."
    )
    shown = ask("go").stderr
    assert "! read first: first does not exist" in shown and "the 2nd cause [Exit status 3]" in shown


def test_a_server_that_reports_no_tokens_still_meets_the_token_limit(ask, server):
    server.add(*[Say(calls=[call("glob", pattern="*")], usage=(0, 0))] * 3)
    usage = json.loads(ask("go", "--tokens", "1500", "--json", status=4).stdout)["usage"]
    assert len(server.requests) == 2
    assert usage["input_tokens"] == pytest.approx(sum(each.tokens for each in server.requests), rel=0.2)
    assert usage["output_tokens"] > 0
