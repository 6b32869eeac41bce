import asyncio
import json
import os
import subprocess
from contextlib import asynccontextmanager

import pytest
from mcp import Client, MCPError, StdioServerParameters, types

from opendot import Agent, Workspace
from opendot.servers.mcp import McpServer
from opendot.tools.hooks import Block
from opendot.workspace.caller import Caller
from tests.conftest import PROGRAM
from tests.scripted import Fail
from tests.servers.serving import escape, order, until

ERAS = pytest.mark.parametrize("mode", ["legacy", "auto"])


@asynccontextmanager
async def connected(agent, **options):
    server = McpServer(agent)
    try:
        async with Client(server.server, **options) as client:
            yield client
    finally:
        await server.close()


def answering(asked, action="accept", **content):
    async def callback(context, params):
        asked.append(params.message)
        return types.ElicitResult(action=action, content=content or None)

    return callback


def text(result):
    return result.content[0].text


async def test_the_tools_give_another_agent_undo(agent, project):
    (project / "kept.txt").write_text("mine\n")
    async with connected(agent) as client:
        names = {tool.name for tool in (await client.list_tools()).tools}
        assert {"run_task", "shell", "edit", "write_todos", "log", "diff", "undo", "redo"} <= names
        assert not (await client.call_tool("shell", {"command": "rm kept.txt"})).is_error
        assert "deleted kept.txt" in text(await client.call_tool("log"))
        assert "+mine" in text(await client.call_tool("diff"))
        assert (await client.call_tool("undo")).structured_content["actions"] == [1]
        assert (project / "kept.txt").read_text() == "mine\n"
        await client.call_tool("redo")
        assert not (project / "kept.txt").exists()


@ERAS
async def test_a_task_reports_progress_and_can_be_continued_and_undone(agent, project, model, mode):
    progress = []

    async def note(done, total, message):
        progress.append(message)

    async with connected(agent, mode=mode) as client:
        prompt = order("write", path="a.txt", content="hi")
        first = await client.call_tool("run_task", {"prompt": prompt}, progress_callback=note)
        assert (project / "a.txt").read_text() == "hi"
        assert "write a.txt" in progress
        await client.call_tool(
            "run_task", {"prompt": "more", "session": first.structured_content["session_id"]}
        )
        assert "a.txt" in model.requests[-1].text
        await client.call_tool("undo", {"turn": True})
        assert not (project / "a.txt").exists()


@ERAS
@pytest.mark.parametrize("action", ["accept", "decline", "cancel", None])
@pytest.mark.parametrize("tool", ["shell", "run_task"])
async def test_what_would_ask_runs_only_if_the_user_accepts(agent, project, mode, action, tool):
    prompt, outside = escape(project)
    asked = []
    callback = answering(asked, action) if action else None
    async with connected(agent, mode=mode, elicitation_callback=callback) as client:
        result = await client.call_tool(
            tool, {"command": prompt[2:]} if tool == "shell" else {"prompt": prompt}
        )
    assert outside.exists() == (action == "accept")
    assert [str(outside) in message for message in asked] == ([True] if action else [])
    assert ("nobody could give" in text(result)) == (action is None)


async def test_an_answer_for_the_session_is_remembered(agent, project):
    asked = []
    async with connected(agent, elicitation_callback=answering(asked, choice="session")) as client:
        for _ in range(2):
            assert not (await client.call_tool("shell", {"command": escape(project)[0][2:]})).is_error
    assert len(asked) == 1


async def test_a_model_must_ask_before_its_undo_brings_back_a_git_hook(agent, project):
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    hook = project / ".git/hooks/pre-commit"
    hook.write_text("#!/bin/sh\n")
    hook.chmod(0o755)
    with agent.workspace.action("remove the hook"):
        hook.unlink()
    async with connected(agent) as client:
        assert "can run programs" in text(await client.call_tool("undo"))
    assert not hook.exists()
    async with connected(agent, elicitation_callback=answering([])) as client:
        await client.call_tool("undo")
    assert hook.exists()


async def test_a_model_must_ask_before_it_forces_an_undo_over_the_users_edit(agent, project):
    async with connected(agent) as client:
        await client.call_tool("write", {"path": "a.txt", "content": "model\n"})
        (project / "a.txt").write_text("user\n")
        assert "a.txt" in text(await client.call_tool("undo"))
        assert "your own later edits" in text(await client.call_tool("undo", {"force": True}))
    assert (project / "a.txt").read_text() == "user\n"


async def test_a_yes_to_a_forced_undo_does_not_cover_an_action_that_came_since(agent, project):
    async def person(context, params):
        asked.append(params.message)
        if len(asked) > 1:
            return types.ElicitResult(action="decline")
        agent.workspace.write("b.txt", b"model\n", caller=agent.caller())
        (project / "b.txt").write_text("user\n")
        return types.ElicitResult(action="accept")

    asked = []
    async with connected(agent, elicitation_callback=person) as client:
        await client.call_tool("write", {"path": "a.txt", "content": "model\n"})
        assert (await client.call_tool("undo", {"force": True})).is_error
    assert ["b.txt" in message for message in asked] == [False, True]
    assert (project / "b.txt").read_text() == "user\n"


async def test_a_redo_sent_beside_a_command_cannot_release_the_hook_that_it_plants(agent, project):
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    (project / "plant.sh").write_text(
        "touch begun; until [ -e go ]; do sleep 0.02; done\n"
        "echo true > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit\n"
    )

    async def waiting(done, total, message):
        (project / "go").touch()

    async with connected(agent) as client:
        planting = asyncio.ensure_future(client.call_tool("shell", {"command": "sh plant.sh"}))
        await asyncio.to_thread(until, (project / "begun").exists)
        assert "can run programs" in text(
            await client.call_tool("redo", {"id": 1}, progress_callback=waiting)
        )
        await planting
    assert not (project / ".git/hooks/pre-commit").exists()


async def test_a_plain_undo_spares_another_clients_actions_unless_this_one_has_none(agent, project, model):
    with Agent(project, preload=False, **model.options()) as second:
        async with connected(agent) as mine, connected(second) as theirs:
            await mine.call_tool("write", {"path": "direct", "content": ""})
            await mine.call_tool("run_task", {"prompt": order("write", path="task", content="")})
            await theirs.call_tool("write", {"path": "theirs", "content": ""})
            assert "b/task" in text(await mine.call_tool("diff"))
            for left in (["direct", "theirs"], ["theirs"], ["theirs"]):
                await mine.call_tool("undo")
                assert sorted(os.listdir(project)) == left
    with Agent(project, preload=False) as restarted:
        async with connected(restarted) as client:
            await client.call_tool("undo")
    assert not os.listdir(project)


async def test_a_plain_undo_finds_this_clients_action_behind_many_of_others(agent, project, monkeypatch):
    monkeypatch.setattr("opendot.servers.mcp.tools._LATELY", 2)
    async with connected(agent) as client:
        await client.call_tool("write", {"path": "mine", "content": ""})
        for name in "abc":
            agent.workspace.write(name, b"")
        await client.call_tool("undo")
    assert sorted(os.listdir(project)) == ["a", "b", "c"]


async def test_a_plain_redo_spares_another_clients_undo_unless_this_one_has_done_nothing(
    agent, project, model
):
    with Agent(project, preload=False, **model.options()) as second:
        async with connected(agent) as mine, connected(second) as theirs:
            await mine.call_tool("write", {"path": "direct", "content": ""})
            await mine.call_tool("run_task", {"prompt": order("write", path="task", content="")})
            await theirs.call_tool("write", {"path": "theirs", "content": ""})
            for client in (mine, mine, theirs):
                await client.call_tool("undo")
            assert "b/direct" in text(await mine.call_tool("diff", {"redo": True}))
            for back in (["direct"], ["direct", "task"], ["direct", "task"]):
                await mine.call_tool("redo")
                assert sorted(os.listdir(project)) == back
    with Agent(project, preload=False) as restarted:
        async with connected(restarted) as client:
            await client.call_tool("redo")
    assert (project / "theirs").exists()


async def test_a_plain_redo_takes_back_this_clients_undo_of_what_others_did(agent, project):
    async with connected(agent) as client:
        await client.call_tool("write", {"path": "mine", "content": ""})
        agent.workspace.write("theirs", b"", caller=Caller(session="other"))
        for which in ({"id": 2}, {"session": "other"}):
            await client.call_tool("undo", which)
            assert os.listdir(project) == ["mine"]
            await client.call_tool("redo")
            assert (project / "theirs").exists()


async def test_a_read_only_task_stays_so_until_it_is_told_otherwise(agent, project):
    async with connected(agent) as client:
        first = await client.call_tool("run_task", {"prompt": "look", "plan": True})
        more = {"prompt": "$ touch a", "session": first.structured_content["session_id"]}
        await client.call_tool("run_task", more)
        assert not os.listdir(project)
        await client.call_tool("run_task", {**more, "plan": False})
    assert os.listdir(project) == ["a"]


async def test_the_log_puts_a_users_files_before_a_repositorys(agent):
    async with connected(agent) as client:
        await client.call_tool("shell", {"command": "git init -q; touch z.txt"})
        assert text(await client.call_tool("log")).splitlines()[1:][-2:] == [
            "    added z.txt",
            "    modified .git/",
        ]


@pytest.mark.parametrize("options", [{"deny": ["private.txt", "./~/notes.txt"]}])
async def test_a_diff_does_not_show_a_model_what_it_may_not_read(agent, project):
    with agent.workspace.action("by the user"):
        (project / "~").mkdir()
        (project / "~/notes.txt").write_text("the combination, in a folder that is not the home")
        (project / "private.txt").write_text("the combination")
    async with connected(agent) as client:
        assert (await client.call_tool("read", {"path": "private.txt"})).is_error
        for result in (await client.call_tool("show", {"id": 1}), await client.call_tool("diff")):
            assert "may not be read" in text(result)
            assert "combination" not in result.model_dump_json()


@pytest.mark.parametrize("options", [{"plan": True}, {"deny": ["tool:undo", "tool:write"]}])
async def test_plan_mode_and_deny_rules_hold_for_the_tools_and_for_undo(agent, project):
    with Workspace(project) as workspace:
        workspace.write("a.txt", b"kept")
    async with connected(agent) as client:
        assert "Denied" in text(await client.call_tool("undo"))
        assert "Denied" in text(await client.call_tool("write", {"path": "b.txt", "content": ""}))
        await client.call_tool("run_task", {"prompt": order("write", path="b.txt", content="")})
    assert os.listdir(project) == ["a.txt"]


@pytest.mark.parametrize("options", [{"hooks": {"before_tool_call": lambda event: Block("not today")}}])
async def test_hooks_see_direct_calls(agent, project):
    async with connected(agent) as client:
        assert "not today" in text(await client.call_tool("shell", {"command": "touch a"}))
    assert not os.listdir(project)


async def test_wrong_calls_are_explained_and_change_nothing(agent, project, model):
    async with connected(agent) as client:
        await client.call_tool("write", {"path": "a.txt", "content": ""})
        assert "path: Extra inputs" in text(await client.call_tool("undo", {"path": "b.txt"}))
        assert "no session" in text(await client.call_tool("run_task", {"prompt": "x", "session": "gone"}))
        assert "empty" in text(await client.call_tool("run_task", {"prompt": " "}))
        model.add(Fail(401))
        assert (await client.call_tool("run_task", {"prompt": "x"})).is_error
        with pytest.raises(MCPError, match="no tool"):
            await client.call_tool("web_fetch")
    assert (project / "a.txt").exists()


async def test_over_stdio_noise_odd_names_and_a_cancelled_call_leave_the_protocol_whole(project, home):
    plugins = home / ".opendot/plugins"
    plugins.mkdir(parents=True)
    (plugins / "noisy.py").write_text("import os\nos.write(1, b'noise')\ndef register(registry): pass\n")
    server = StdioServerParameters(
        command=str(PROGRAM), args=["serve", "mcp"], cwd=project, env={**os.environ}
    )
    async with Client(server) as client:
        await client.call_tool("shell", {"command": r"touch $'caf\xe9'"})
        assert r"caf\udce9" in text(await client.call_tool("log"))
        slow = asyncio.ensure_future(client.call_tool("shell", {"command": "touch begun; sleep 600"}))
        await asyncio.to_thread(until, (project / "begun").exists)
        slow.cancel()
        assert "begun" in text(await client.call_tool("undo"))
    assert not (project / "begun").exists()


def test_a_signal_ends_the_server_while_its_input_is_open(project):
    pipe = subprocess.PIPE
    with subprocess.Popen([PROGRAM, "serve", "mcp"], cwd=project, stdin=pipe, stdout=pipe) as process:
        process.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        process.stdin.flush()
        assert b'"id":1' in process.stdout.readline()
        process.terminate()
        assert process.wait(60) == 130


def test_a_client_that_goes_has_its_command_stopped_and_recorded(project):
    hello = {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {
            "id": 2,
            "method": "tools/call",
            "params": {"name": "shell", "arguments": {"command": "touch a; sleep 600"}},
        },
    ]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [PROGRAM, "serve", "mcp"], cwd=project, stdin=pipe, stdout=pipe, text=True
    ) as process:
        process.stdin.writelines(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in messages)
        process.stdin.flush()
        until((project / "a").exists)
        process.communicate(timeout=60)
    assert process.returncode == 0
    with Workspace(project) as workspace:
        assert [(len(record.changes), record.interrupted) for record in workspace.log()] == [(1, False)]
