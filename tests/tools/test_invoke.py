import asyncio
import re
import sys
import threading
from pathlib import Path

import pytest

from opendot.tools.tool import Context, tool

KEY = "sk-test-0123456789abcdefghijklmnop"


def test_a_changing_tool_is_one_undoable_action(model, project):
    @tool(effect="change")
    def scaffold(name: str):
        (project / name).write_text("a")
        (project / "other").write_text("b")

    model.registry.add_tool(scaffold)
    assert model.ok("scaffold", name="one") == "Done."
    assert [record.summary for record in model.workspace.log()] == ["scaffold(name='one')"]
    model.workspace.undo()
    assert list(project.iterdir()) == []


def test_an_external_tool_runs_only_once_approved(model):
    sent = []

    def notify(text: str):
        sent.append(text)
        return {"sent": True}

    model.registry.add_tool(notify)
    model.fails("notify", text="first")
    model.answers.append("once")
    assert model.ok("notify", text="second") == '{"sent":true}'
    assert sent == ["second"]


def test_a_deny_rule_stops_a_reading_tool(model_with):
    model = model_with(deny=("peek",))
    model.registry.add_tool(tool(name="peek", effect="read")(lambda: "seen"))
    assert "seen" not in model.fails("peek")


@pytest.mark.parametrize("failure", [lambda: 1 / 0, lambda: sys.exit(3)])
def test_a_tool_that_crashes_gives_an_error_result(model, failure):
    model.registry.add_tool(tool(name="broken", effect="read")(failure))
    assert re.search("ZeroDivisionError|SystemExit", model.fails("broken"))


def test_output_is_masked_and_capped_with_the_rest_in_a_file(model_with):
    model = model_with(max_tool_output=1000, keys={"OPENAI_API_KEY": KEY})
    text = f"head {KEY}\n" + "filler\n" * 2000 + "middle\n" + "filler\n" * 2000 + "tail \udce9"
    model.registry.add_tool(tool(name="talk", effect="read")(lambda: text))
    shown = model.ok("talk")
    assert len(shown) < 1500 and shown.startswith("head") and shown.endswith("tail \\udce9")
    rest = re.search(r"/[\w/.-]*\w", shown)[0]
    assert "middle" in model.ok("read", path=rest, offset=2002, limit=1)
    assert KEY not in shown + Path(rest).read_text()


async def test_cancelling_waits_until_a_change_is_complete(model, project):
    started = threading.Event()

    @tool(effect="change")
    def slow(context: Context):
        (project / "first").touch()
        started.set()
        context.caller.cancel.wait()
        (project / "second").touch()

    model.registry.add_tool(slow)
    task = asyncio.create_task(model.start("slow"))
    await asyncio.to_thread(started.wait)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert sorted(change.path for change in model.workspace.log()[0].changes) == ["first", "second"]


async def test_an_async_tool_runs_on_the_callers_loop_and_can_be_interrupted(model):
    started = asyncio.Event()
    loops = []

    @tool(effect="read")
    async def hang():
        loops.append(asyncio.get_running_loop())
        started.set()
        await asyncio.Event().wait()

    model.registry.add_tool(hang)
    task = asyncio.create_task(model.start("hang"))
    await started.wait()
    model.context.caller.cancel.set()
    assert "interrupted" in (await task).text
    assert loops == [asyncio.get_running_loop()]


async def test_many_reads_run_at_once(model):
    together = threading.Barrier(50, timeout=60)
    model.registry.add_tool(tool(name="meet", effect="read")(lambda: together.wait()))
    results = await asyncio.gather(*(model.start("meet") for _ in range(50)))
    assert sorted(int(result.text) for result in results) == list(range(50))
