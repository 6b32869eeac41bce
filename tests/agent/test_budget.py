import threading

import pytest

from opendot.agent import events as e
from opendot.tools.tool import Context, Spending, tool
from tests.agent.watching import events_of, only
from tests.scripted import Say, call

LOOK = Say(calls=[call("glob", pattern="*")], usage=(1000, 100))


@pytest.mark.parametrize(
    ("limit", "reason", "words"),
    [
        ({"max_steps": 3}, "step_limit", "step limit reached"),
        ({"max_tokens": 3000}, "token_limit", "token limit exceeded"),
        ({"max_usd": 0.005}, "budget_exceeded", "budget exceeded"),
    ],
)
async def test_a_limit_stops_the_run_before_the_next_call(limit, reason, words, server, make):
    server.add(*[LOOK] * 9)
    outcome = await make(model="gpt-5.1", **limit).run("go")
    assert (outcome.stop_reason, outcome.exit_code, len(server.requests)) == (reason, 4, 3)
    assert words in outcome.message
    assert outcome.usage == e.Usage(3000, 300, 0, pytest.approx(3000 * 1.25e-6 + 300 * 1e-5))


async def test_steps_start_afresh_each_turn_and_tokens_do_not(server, make):
    server.add(*[Say("Hi", usage=(60, 0))] * 3)
    agent = make(max_steps=1, max_tokens=100)
    assert [(await agent.run("hi")).stop_reason for _ in range(3)] == ["done", "done", "token_limit"]


async def test_a_spend_limit_on_an_unpriced_model_says_so_once(server, make):
    server.add(LOOK, LOOK, "Done.")
    events = await events_of(make(max_usd=0.000001), "go")
    (notice,) = only(e.Notice, events)
    assert "counts it as free" in notice.text and "--tokens" in notice.text
    assert events[-1].stop_reason == "done"


async def test_sub_agents_spend_the_parents_budget(server, make):
    server.add(Say(calls=[call("delegate", task="dig")], usage=(10, 0)), *[LOOK] * 9)
    agent = make(max_tokens=2000)
    outcome = await agent.run("go")
    assert (outcome.stop_reason, outcome.usage.tokens) == ("token_limit", 2210)
    assert [call.purpose for call in agent.trace] == ["step", "delegate", "delegate"]


async def test_compaction_spends_the_budget(server, make):
    server.add(Say("Hi", usage=(10, 0)))
    server.summary = Say("Short.", usage=(5000, 0))
    agent = make(max_tokens=2000)
    await agent.run("hello")
    await agent.compact()
    assert (await agent.run("more")).stop_reason == "token_limit"
    assert agent.usage.tokens == 5010


async def test_what_a_failed_call_reported_is_spent_and_can_stop_its_retries(server, make):
    server.format = "anthropic"
    server.add(*[Say("Half", drop="reset", usage=(1000, 50))] * 5)
    outcome = await make(max_tokens=1500).run("go")
    assert (outcome.stop_reason, outcome.usage.input_tokens, len(server.requests)) == ("token_limit", 2000, 2)
    assert outcome.usage.cost_usd > 0


async def test_what_an_interrupted_call_reported_is_spent(server, make):
    server.format = "anthropic"
    server.add(Say("Half of it", hold=threading.Event(), usage=(1000, 50)))
    agent = make()
    async for event in agent.send("go"):
        if isinstance(event, e.TextDelta):
            agent.cancel()
    assert (event.stop_reason, event.usage.input_tokens) == ("interrupted", 1000)
    assert agent.usage == event.usage


async def test_a_tools_own_model_call_is_spent(server, make):
    @tool(effect="read")
    def listen(context: Context) -> None:
        context.on_spending(Spending(model="ears", started=0, input_tokens=7, cost_usd=2))

    server.add(call("listen"))
    agent = make(tools=[listen], max_usd=1)
    assert (await agent.run("go")).stop_reason == "budget_exceeded"
    assert (agent.trace[-1].purpose, agent.trace[-1].usage) == ("tool", e.Usage(7, cost_usd=2))
