import asyncio
import os
import subprocess
import sys
import threading

import pytest

from opendot import Agent, OpendotError, Workspace, run_agent, tool
from opendot.agent import Answer
from opendot.agent import events as e
from opendot.agent.messages import AssistantMessage
from opendot.agent.model import ModelInfo, Reply
from opendot.errors import UsageError
from opendot.tools import memory
from opendot.tools.hooks import EVENTS, Block
from opendot.tools.todos import MemoryTodos, Todo
from tests.agent.watching import events_of, only
from tests.scripted import Fail, Say, call


def send_mail(to: str) -> str:
    """Send a mail."""
    return f"Sent to {to}."


MAIL = 'call send_mail {"to": "ann"}'


def test_run_agent_answers_and_leaves_sessions_and_memory_alone(server, make, project):
    agent = make()
    memory.add(agent.settings, "The cat is called Mog")
    server.add(call("save_memory", text="x"), "Forty-two.")
    assert run_agent("remember?", cwd=project, temperature=0.5, **server.options()) == "Forty-two."
    assert server.requests[0].body["temperature"] == 0.5
    assert "Mog" not in server.requests[0].system
    assert (agent.sessions(), len(memory.memories(agent.settings))) == ([], 1)
    list(agent.send_sync("hi"))
    assert "Mog" in server.requests[-1].system


async def test_run_agent_raises_on_failure_and_works_under_a_running_loop(server, project):
    server.add(Fail(401))
    with pytest.raises(OpendotError, match="OPENAI_API_KEY"):
        run_agent("hi", cwd=project, **server.options())


def test_leaving_the_sync_stream_interrupts_the_turn(server, make):
    server.add(Say("Hm", hold=threading.Event()))
    agent = make()
    for event in agent.send_sync("go"):
        if isinstance(event, e.TextDelta):
            break
    assert not agent.running
    assert list(agent.send_sync("again"))[-1].stop_reason == "done"


def test_litellm_is_never_imported_on_the_callers_thread(server, project):
    code = f"""
import sys, threading
class Spy:
    def find_spec(self, name, *_):
        if name == "litellm._logging":
            print(threading.current_thread() is threading.main_thread())
sys.meta_path.insert(0, Spy())
import asyncio, opendot
with opendot.Agent({str(project)!r}, **{server.options()}) as agent:
    asyncio.run(agent.run("hi"))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("False\n", "")


async def test_a_model_object_of_ones_own_needs_no_provider(project):
    class Parrot:
        info = ModelInfo("parrot")

        async def stream(self, request):
            yield Reply(AssistantMessage(request.messages[-1].text.upper()))

    async with Agent(project, model=Parrot()) as agent:
        events = await events_of(agent, "hello")
    assert only(e.TextDelta, events) == [e.TextDelta("HELLO")]
    assert agent.model == "parrot"


async def test_with_nobody_to_ask_an_external_tool_is_declined(server, make):
    outcome = await make(tools=[send_mail]).run(MAIL)
    assert (outcome.exit_code, len(outcome.unanswered)) == (3, 1)
    assert "Sent" not in server.requests[-1].results[0]


async def test_the_approver_is_asked_after_the_call_was_shown(server, make):
    shown, asked = [], []

    async def approve(approval):
        asked.append((approval.tool, approval.call_id == shown[-1].call_id))
        return True

    async for event in make(approve=approve).send(MAIL, tools=[send_mail]):
        await asyncio.sleep(0.02)
        shown.append(event)
    assert asked == [("send_mail", True)]
    assert server.requests[-1].results == ["Sent to ann."]
    assert not shown[-1].actions[0].reversible


async def test_a_no_carries_the_users_words_to_the_model(server, make):
    outcome = await make(tools=[send_mail], approve=lambda _: Answer("no", "Ask Bob instead")).run(MAIL)
    assert "Ask Bob instead" in server.requests[-1].results[0]
    assert outcome.exit_code == 0


@pytest.mark.parametrize("approve", [lambda _: 1 / 0, lambda _: "no", lambda _: False])
async def test_anything_but_a_clear_yes_declines(approve, server, make):
    await make(tools=[send_mail], approve=approve).run(MAIL)
    assert "Sent" not in server.requests[-1].results[0]


async def test_an_interrupt_ends_an_open_question(make):
    async def approve(_):
        agent.cancel()
        await asyncio.Event().wait()

    agent = make(tools=[send_mail], approve=approve)
    assert (await agent.run(MAIL)).stop_reason == "interrupted"


async def test_tools_for_one_turn_are_gone_in_the_next(server, make):
    agent = make()
    await agent.run("hi", tools=[send_mail])
    await agent.run("hi")
    assert ["send_mail" in request.tools for request in server.requests] == [True, False]


async def test_hooks_hear_everything_in_order(make):
    heard = []
    hooks = {name: lambda event, name=name: heard.append(name) for name in EVENTS}
    await make(hooks=hooks).run('call glob {"pattern": "*"}')
    model = ["before_model_call", "after_model_call"]
    assert heard == ["before_turn", *model, "before_tool_call", "after_tool_call", *model, "after_turn"]


@pytest.mark.parametrize("hook", ["before_turn", "before_model_call", "before_tool_call"])
async def test_a_hook_can_block(hook, make, project):
    outcome = await make(hooks={hook: lambda _: Block("not today")}).run(
        'call write {"path": "a", "content": "x"}'
    )
    assert "not today" in outcome.message + outcome.response
    assert not (project / "a").exists()


async def test_plan_mode_refuses_changes_until_it_is_switched_off(server, make, project):
    agent, write = make(plan=True), 'call write {"path": "a", "content": "x"}'
    await agent.run(write)
    assert "Plan mode is on" in server.requests[0].prompt
    assert not (project / "a").exists()
    agent.plan = False
    await agent.run(write)
    assert (project / "a").exists()


async def test_skills_personas_plugins_and_project_instructions_reach_the_model(server, make, home, project):
    for name, text in {
        "skills/greet.md": "# Greet\nSay hello to {{args}}.",
        "personas/poet.md": "---\nmodel: openai/bard\ntools: [read, rhyme]\n---\nSpeak in verse.",
        "plugins/rhyme.py": "from opendot import tool\n@tool(effect='read')\ndef rhyme(): return 'moon'\n",
    }.items():
        (home / ".opendot" / name).parent.mkdir(parents=True, exist_ok=True)
        (home / ".opendot" / name).write_text(text)
    (project / "OPENDOT.md").write_text("Use tabs.")
    agent = make()
    agent.set_persona("poet")
    server.add(
        Say(calls=[call("glob", pattern="*")]), Say(calls=[call("read", path=".")]), call("rhyme"), "Done"
    )
    await agent.run("/greet Ann")
    first = server.requests[0]
    assert "Say hello to Ann." in first.prompt
    assert "Speak in verse." in first.system and "Use tabs." in first.system
    assert first.body["model"] == "bard" and "shell" not in first.tools
    assert "There is no tool" in server.requests[1].results[0]
    assert server.requests[-1].results == ["moon"]
    agent.set_persona(None)
    assert agent.model == "openai/scripted"
    assert make(persona="poet").model == "openai/scripted"


async def test_a_todo_store_of_ones_own_is_shown_and_written(server, make):
    store = MemoryTodos([Todo("Feed the cat")])
    server.add(call("write_todos", todos=[{"content": "Feed the cat", "status": "completed"}]))
    events = await events_of(make(todos=store), "go")
    assert "[ ] Feed the cat" in server.requests[0].text
    assert store.read() == only(e.TodosChanged, events)[-1].todos == (Todo("Feed the cat", "completed"),)


async def test_mentions_attach_files_and_images_but_not_what_is_denied(server, make, project):
    from PIL import Image

    (project / "my notes.txt").write_text("buy milk")
    (project / "a.env").write_text("hunter2")
    Image.new("RGB", (4, 4)).save(project / "dot.png")
    text = 'See @"my notes.txt", (@dot.png) and @a.env. Mail me@dot.png about @property'
    events = await events_of(make(deny=["*.env"]), text, context="@a.env")
    (message,) = server.requests[0].messages
    assert "buy milk" in message.text and "hunter2" not in message.text
    assert message.images == 1
    assert [notice.text.split()[0] for notice in only(e.Notice, events)] == ["@a.env"]


async def test_a_note_goes_with_the_next_turn(server, make):
    agent = make()
    agent.tell("The user ran `ls`.")
    await agent.run("well?")
    assert server.requests[0].prompt == "<note>The user ran `ls`.</note>\n\nwell?"


async def test_many_siblings_share_one_ledger_and_more_threads_than_a_pool_has(server, make, project):
    count = 40
    meeting = threading.Barrier(count)

    @tool(effect="read")
    def meet():
        meeting.wait(120)

    first = make(tools=[meet])
    agents = [first.sibling() for _ in range(count)]
    outcomes = await asyncio.gather(
        *(a.run(f'call meet\ncall write {{"path": "{a.session.id}", "content": "x"}}') for a in agents)
    )
    assert not meeting.broken
    assert sorted(outcome.actions[0].id for outcome in outcomes) == list(range(1, count + 1))
    assert all(record.changes[0].path == record.session for record in first.workspace.log())
    agents[0].close()
    assert (await first.run("$ true")).stop_reason == "done"
    assert len(os.listdir(project)) == count


def test_rules_for_a_shared_workspace_are_refused_rather_than_ignored(project):
    with Workspace(project) as workspace, pytest.raises(UsageError, match="deny"):
        Agent(workspace=workspace, deny=["rm"])
