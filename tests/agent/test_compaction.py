from dataclasses import replace

import pytest

from opendot import OpendotError
from opendot.agent import events as e
from opendot.agent.litellm_model import LiteLLMModel
from opendot.settings import load
from tests.agent.watching import events_of, only
from tests.scripted import Fail, Say, call

READS = Say(calls=[call("read", path="a.txt"), call("read", path="b.txt")])


@pytest.fixture(autouse=True)
def files(project):
    for name in ("a.txt", "b.txt"):
        (project / name).write_text("some words on a line\n" * 100)


async def test_it_compacts_near_the_window_again_and_again_among_parallel_calls(either, make, project):
    either.window = 9000
    model = LiteLLMModel(load(project, **either.options()))
    model.info = replace(model.info, window=either.window)
    either.add(call("write_todos", todos=[{"content": "Polish the brass"}]), *[READS] * 16, "Done.")
    agent = make(model=model)
    events = await events_of(agent, "Read on, in French")

    assert events[-1].response == "Done."
    assert len(only(e.Compacted, events)) >= 2
    assert max(request.tokens for request in either.requests) <= either.window
    last = either.requests[-1]
    assert all(kept in last.messages[0].text for kept in ("story so far", "Polish the brass", "in French"))
    assert len(last.results) == 2
    resumed = make(session=agent.session.id)
    assert len(only(e.ToolFinished, resumed.replay())) == 33
    assert resumed.session.context() == agent.session.context()


async def test_a_conversation_far_larger_than_the_window_is_summarised_in_pieces(either, make):
    agent = make()
    for number in range(6):
        either.add("Noted.")
        await agent.run(f"fact-{number} " + "filler " * 3000)
    either.window, before = 4000, len(either.requests)
    either.add("Still here.")
    assert (await agent.run("the last question")).response == "Still here."

    read = "".join(r.text for r in either.requests[before:] if r.is_compaction and r.tokens <= either.window)
    assert all(f"fact-{number}" in read for number in range(6))
    assert "the last question" in either.requests[-1].text


async def test_one_message_larger_than_the_window_still_gets_an_answer(server, make):
    server.window = 4000
    server.add("Read it.")
    assert (await make().run("What is this?", context="log line\n" * 10_000)).response == "Read it."
    assert "What is this?" in server.requests[-1].text


async def test_a_window_too_small_for_the_prompt_is_an_error_and_no_endless_loop(server, make):
    server.window = 300
    outcome = await make().run("hello")
    assert outcome.stop_reason == "error"
    assert "larger window" in outcome.hint


@pytest.mark.parametrize("summary", ["", Fail(400)])
async def test_a_failed_summary_leaves_the_context_as_it_was(summary, server, make):
    server.summary = summary
    agent = make()
    await agent.run("hello")
    before = agent.session.context()
    with pytest.raises(OpendotError):
        await agent.compact()
    assert agent.session.context() == before
    assert not agent.running


async def test_steering_is_not_swallowed_by_a_compaction(server, make):
    agent, taken = make(), []
    server.summary = lambda _: taken.append(agent.steer("wait")) or "Short."
    await agent.run("hello")
    await agent.compact()
    assert taken == [False]


async def test_compacting_by_hand_takes_a_focus_and_keeps_plan_mode_known(server, make):
    agent = make(plan=True)
    await agent.run("words " * 2000)
    used, _ = agent.context_used
    await agent.compact("the dates")
    assert "the dates" in server.requests[-1].system
    assert agent.context_used[0] < used - 2000
    await agent.run("next")
    assert "Plan mode is on" in server.requests[-1].text
