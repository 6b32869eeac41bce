import threading

from opendot import tool
from opendot.agent import events as e
from tests.agent.watching import events_of, only
from tests.scripted import Say, call


async def test_sub_agents_run_at_once_in_fresh_contexts_on_the_parents_ledger(either, make, project):
    meeting = threading.Barrier(2)

    @tool(effect="read")
    def meet():
        meeting.wait(60)

    tasks = [f'call meet\ncall write {{"path": "{name}", "content": "x"}}' for name in "ab"]
    either.add(Say(calls=[call("delegate", task=task) for task in tasks]))
    agent = make(tools=[meet])
    events = await events_of(agent, "the parent's secret")

    assert not meeting.broken
    assert ["secret" in request.text for request in either.requests] == [True, *[False] * 4, True]
    assert all(result.startswith("Done:") for result in either.requests[-1].results)
    calls = {event.call_id for event in only(e.ToolStarted, events)}
    assert {event.call_id for event in only(e.ActionRecorded, events) + only(e.Delegated, events)} == calls
    agent.workspace.undo(turn=True)
    assert not list(project.iterdir())


async def test_sub_agents_share_rules_and_approvals(server, make, project):
    asked = []

    def post():
        return "Posted."

    server.add(call("delegate", task='call write {"path": "a.env", "content": "x"}\ncall post'))
    outcome = await make(tools=[post], deny=["*.env"], approve=lambda q: asked.append(q.tool) or True).run(
        "go"
    )
    assert asked == ["post"] and "Posted." in outcome.response
    assert not (project / "a.env").exists()


async def test_nesting_ends(server, make):
    server.add(*[call("delegate", task="deeper")] * 3)
    outcome = await make().run("go")
    assert ["delegate" in request.tools for request in server.requests[:3]] == [True, True, False]
    assert "There is no tool 'delegate'" in outcome.response


async def test_an_interrupt_reaches_a_sub_agent(server, make):
    server.add(call("delegate", task="dig"), Say("Digging", hold=threading.Event()))
    agent = make()
    events = await events_of(agent, "go", {e.Delegated: agent.cancel})
    assert events[-1].stop_reason == "interrupted"
    assert only(e.ToolFinished, events)[0].error


async def test_a_sub_agent_cannot_change_files_in_plan_mode(server, make, project):
    server.add(call("delegate", task='call write {"path": "a", "content": "x"}'))
    await make(plan=True).run("go")
    assert not list(project.iterdir())
