import asyncio
import re
from dataclasses import replace

import pytest


@pytest.fixture
def model(model_with):
    return model_with(yes=True)


def test_the_result_names_the_files_that_changed(model, files):
    files({"old": "", "kept": "a"})
    text = model.ok("shell", command="echo hi; rm old; echo b >> kept; touch new")
    assert text == "hi\n[Files changed: added new; modified kept; deleted old]"
    assert model.ok("shell", command="true") == "[No output]\n[No files changed]"


def test_many_changes_and_a_repositorys_own_files_are_summed_up(model):
    text = model.ok("shell", command="git init -q; touch f{10..49}")
    assert "added .git/, f10" in text and "26 other paths" in text and "HEAD" not in text


def test_a_denied_file_is_not_named_even_in_a_folder_called_tilde(model_with, files, project):
    files({"make.sh": "mkdir './~'; touch './~/secret'"})
    text = model_with(deny=("./~/secret",), yes=True).ok("shell", command="sh make.sh")
    assert (project / "~/secret").exists() and "secret" not in text


def test_a_failure_keeps_its_output_and_status(model):
    assert model.fails("shell", command="echo oops >&2; exit 7").startswith("oops\n[Exit status 7]")


def test_a_timeout_keeps_the_output_and_says_what_to_do(model):
    text = model.fails("shell", command="echo begun; sleep 600", timeout=3)
    assert text.startswith("begun") and "Timed out after 3 s" in text


async def test_an_interrupted_command_keeps_its_output(model):
    model.context = replace(model.context, on_output=lambda text: model.context.caller.cancel.set())
    result = await asyncio.wait_for(model.start("shell", command="echo begun; sleep 600"), 100)
    assert result.text.startswith("begun") and "Interrupted" in result.text


def test_long_output_keeps_head_tail_and_status_and_the_rest_can_be_read(model_with):
    model = model_with(yes=True, max_tool_output=2000)
    text = model.fails("shell", command="seq 20000; exit 2")
    assert text.startswith("1\n2\n") and "20000\n[Exit status 2]" in text and len(text) < 2500
    rest = re.search(r"/[\w/.-]*\w", text)[0]
    assert model.ok("read", path=rest, offset=10000, limit=1).startswith("10000\t10000")


def test_hitting_the_fence_tells_the_model_how_to_ask(model_with, project):
    model = model_with()
    if model.workspace.shell.holds is None:
        pytest.skip("no fence works here")
    (project / "script.sh").write_text('touch "$HOME/made"\n')
    assert "unfenced=true" in model.fails("shell", command="sh script.sh")
    assert model.questions == []
    model.answers.append("once")
    model.ok("shell", command="sh script.sh", unfenced=True)
    assert len(model.questions) == 1


def test_a_job_can_be_read_and_stopped(model):
    text = model.ok("shell", command="echo ready; sleep 600", background=True)
    assert re.search(model.registry.tools["job"].relevant, text)
    number = int(re.search(r"job (\d+)", text)[1])
    while "ready" not in text:
        text = model.ok("job", id=number)
    assert "is running" in text
    assert "stopped" in model.ok("job", id=number, stop=True)
    assert "ended" in model.ok("job", id=number)
    assert "sleep 600" in model.fails("job", id=number + 1)
