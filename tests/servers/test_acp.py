import asyncio
import base64
import io
import os
import socket
import subprocess
import threading

import acp
import pytest
from acp import RequestError, schema
from PIL import Image

from opendot import Workspace
from opendot.servers.acp import AcpServer
from opendot.settings import load
from tests.conftest import PROGRAM
from tests.connectors.servers import stdio_server
from tests.scripted import Fail, Say, call
from tests.servers.serving import busy, escape, order, until


class Editor:
    def __init__(self):
        self.updates, self.questions, self.choice = [], [], "once"

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.questions.append((tool_call, options))
        if self.choice is None:
            await asyncio.Future()
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(option_id=self.choice))

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def said(self, kind="agent_message_chunk"):
        return "".join(update.content.text for update in self.of(kind))

    async def open(self, connection, project, **options):
        self.agent = connection
        await connection.initialize(protocol_version=1)
        self.session = await connection.new_session(cwd=str(project), **options)
        self.id = self.session.session_id

    async def prompt(self, text, *blocks):
        self.updates.clear()
        reply = await self.agent.prompt(
            session_id=self.id, prompt=[schema.TextContentBlock(text=text), *blocks]
        )
        return reply.stop_reason


@pytest.fixture
async def editor(project, model):
    server, editor = AcpServer(lambda folder: load(folder or project, **model.options())), Editor()
    near, far = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
    serving = asyncio.ensure_future(acp.run_agent(server, far[1], far[0]))
    connection = acp.connect_to_agent(editor, near[1], near[0])
    await editor.open(connection, project)
    yield editor
    await connection.close()
    near[1].close()
    await serving
    far[1].close()
    await server.close()


async def test_a_turn_streams_reasoning_text_a_plan_and_a_commands_diff(editor, project, model):
    (project / "a.txt").write_text("old\n")
    todos = [{"content": "Change it", "status": "in_progress"}]
    calls = [call("write_todos", todos=todos), call("shell", command="echo new > a.txt")]
    model.add(Say("On it.", calls, reasoning="Let me see"), "Changed.")
    assert await editor.prompt("go") == "end_turn"
    assert (editor.said("agent_thought_chunk"), editor.said()) == ("Let me see", "On it.Changed.")
    assert [entry.content for entry in editor.of("plan")[-1].entries] == ["Change it"]
    assert editor.of("tool_call")[-1].kind == "execute"
    diff = editor.of("tool_call_update")[-1].content[-1]
    assert (diff.path, diff.old_text, diff.new_text) == (str(project / "a.txt"), "old\n", "new\n")


async def test_a_commands_diffs_put_the_projects_own_files_first(editor, project):
    await editor.prompt("$ mkdir node_modules; touch node_modules/{1..30}.js; echo {} > package.json")
    assert editor.of("tool_call_update")[-1].content[1].path == str(project / "package.json")


@pytest.mark.parametrize("choice", ["once", "no", "something else"])
async def test_an_escape_runs_only_with_permission(editor, project, choice):
    editor.choice, (prompt, outside) = choice, escape(project)
    await editor.prompt(prompt)
    [(asked, options)] = editor.questions
    assert asked.tool_call_id == editor.of("tool_call")[0].tool_call_id
    assert {"allow_once", "reject_once"} <= {option.kind for option in options}
    assert outside.exists() == (choice == "once")


async def test_cancel_ends_a_turn_whose_question_is_never_answered(editor, project):
    editor.choice, (prompt, outside) = None, escape(project)
    turn = asyncio.ensure_future(editor.prompt(prompt))
    await asyncio.to_thread(until, lambda: editor.questions)
    with pytest.raises(RequestError, match="A turn is running"):
        await editor.prompt("another")
    await editor.agent.cancel(session_id=editor.id)
    assert await turn == "cancelled"
    assert not outside.exists()


async def test_a_cancel_right_behind_its_prompt_is_not_lost(editor, model):
    model.add(Say("Slowly", hold=threading.Event()))
    reason, _ = await asyncio.gather(editor.prompt("go"), editor.agent.cancel(session_id=editor.id))
    assert reason == "cancelled"


async def test_slash_commands_move_along_this_sessions_actions_without_the_model(editor, project, model):
    await asyncio.to_thread(until, lambda: editor.of("available_commands_update"))
    offered = {command.name for command in editor.of("available_commands_update")[0].available_commands}
    assert {"log", "diff", "undo", "redo", "review"} <= offered
    await editor.prompt(order("write", path="a b.txt", content="```\n"))
    with Workspace(project) as other:
        other.write("theirs.txt", b"")
    requests = len(model.requests)
    for command, expected, names in [
        ("/log", "added a b.txt", 2),
        ("/diff", "````diff", 2),
        ("/log -n 1", "theirs.txt", 2),
        ("/show", "Usage: /show", 2),
        ("/undo --pth x", "Usage: /undo", 2),
        ("/undo --paths --path x", "Usage: /undo", 2),
        ("/undo 0", "Usage: /undo", 2),
        ("/undo that's all", "Usage: /undo", 2),
        ("/diff --path='a b.txt'", "````diff", 2),
        ("/undo --path 'a b.txt'", "Undid 000001", 1),
        ("/undo", "Nothing to undo", 1),
        ("/redo", "Redid 000001", 2),
        ("/clear", "empty", 2),
    ]:
        assert await editor.prompt(command) == "end_turn"
        assert expected in editor.said()
        assert len(os.listdir(project)) == names
    assert len(model.requests) == requests


async def test_a_number_leaves_other_sessions_alone_unless_it_is_theirs_and_redo_follows(editor, project):
    await editor.prompt(order("write", path="mine.txt", content=""))
    with Workspace(project) as other:
        other.write("theirs.txt", b"")
    for command, names in [
        ("/undo 1", ["theirs.txt"]),
        ("/undo 2", []),
        ("/redo", ["theirs.txt"]),
        ("/redo", ["mine.txt", "theirs.txt"]),
    ]:
        await editor.prompt(command)
        assert sorted(os.listdir(project)) == names


async def test_an_undo_that_waits_says_for_whom_and_can_be_cancelled(editor, project):
    await editor.prompt(order("write", path="a.txt", content=""))
    with busy(project):
        undo = asyncio.ensure_future(editor.prompt("/undo"))
        await asyncio.to_thread(until, lambda: "a long one" in editor.said())
        with pytest.raises(RequestError, match="A turn is running"):
            await editor.prompt("meanwhile")
        await editor.agent.cancel(session_id=editor.id)
        assert await undo == "cancelled"
    assert (project / "a.txt").exists()


async def test_a_questions_title_and_the_log_hide_no_line(editor, project, model):
    editor.choice = "no"
    model.add(call("shell", command=f"ls\n{escape(project)[0][2:]}"), "Declined.")
    await editor.prompt("go")
    assert editor.questions[0][0].title.startswith(r"ls\necho out")
    await editor.prompt(order("write", path="a\n\x1b[2Jb", content=""))
    await editor.prompt("/log")
    assert (r"added a\n\x1b[2Jb" in editor.said(), "\x1b" in editor.said()) == (True, False)


async def test_a_closed_session_is_listed_and_loads_with_its_story(editor, project):
    await editor.prompt(order("write", path="a.txt", content="hi"))
    await editor.agent.close_session(session_id=editor.id)
    with pytest.raises(RequestError, match="Load it first"):
        await editor.prompt("hello")
    [listed] = (await editor.agent.list_sessions(cwd=str(project))).sessions
    assert (listed.session_id, listed.title[:10]) == (editor.id, "call write")
    await editor.agent.load_session(cwd=str(project), session_id=editor.id, mcp_servers=[])
    assert editor.said("user_message_chunk").startswith("call write")
    assert editor.of("tool_call_update")[0].content[-1].new_text == "hi"
    assert await editor.prompt("hello") == "end_turn"


async def test_the_editor_picks_the_model_the_persona_and_the_mode(editor, project, model):
    assert [option.id for option in editor.session.config_options] == ["mode", "model", "persona"]
    for name, value in [("model", "openai/other"), ("persona", "teacher")]:
        reply = await editor.agent.set_config_option(config_id=name, session_id=editor.id, value=value)
        assert {option.id: option.current_value for option in reply.config_options}[name] == value
    await editor.agent.set_session_mode(session_id=editor.id, mode_id="plan")
    await editor.prompt(order("write", path="a.txt", content=""))
    assert model.requests[-1].body["model"] == "other"
    assert not os.listdir(project)
    with pytest.raises(RequestError, match="nobody"):
        await editor.agent.set_config_option(config_id="persona", session_id=editor.id, value="nobody")


async def test_linked_and_embedded_files_and_images_reach_the_model(editor, project, model):
    (project / "my notes.txt").write_text("on disk")
    Image.new("RGB", (2, 2)).save(picture := io.BytesIO(), "png")
    await editor.prompt(
        "look",
        schema.ResourceContentBlock(name="notes", uri=(project / "my notes.txt").as_uri()),
        schema.EmbeddedResourceContentBlock(
            resource=schema.TextResourceContents(uri="file:///b", text="unsaved")
        ),
        schema.ImageContentBlock(mime_type="image/png", data=base64.b64encode(picture.getvalue()).decode()),
    )
    assert "on disk" in model.requests[-1].text
    assert "unsaved" in model.requests[-1].text


async def test_the_editors_mcp_servers_join_the_session(editor, project, model):
    server = stdio_server("theirs")
    env = [schema.EnvVariable(name=name, value=value) for name, value in server.env.items()]
    given = schema.McpServerStdio(name="theirs", command=server.command, args=list(server.args), env=env)
    await editor.open(editor.agent, project, mcp_servers=[given])
    for _ in range(10):  # each search waits only so long for a server that is starting
        await editor.prompt(order("find_tools", query="theirs"))
        if "No tool matches" not in model.requests[-1].results[0]:
            break
    assert "mcp__theirs__" in model.requests[-1].results[0]


async def test_failures_are_errors_that_say_why(editor, model, tmp_path):
    model.add(Fail(400, "No such model"))
    with pytest.raises(RequestError, match="No such model"):
        await editor.prompt("go")
    with pytest.raises(RequestError, match="absolute path of a folder"):
        await editor.agent.new_session(cwd=str(tmp_path / "missing"))


async def test_the_program_records_a_running_command_when_the_editor_goes(project, model, home):
    plugins = home / ".opendot/plugins"
    plugins.mkdir(parents=True)
    (plugins / "noisy.py").write_text("import os\nos.write(1, b'noise')\ndef register(registry): pass\n")
    editor, command = Editor(), [str(PROGRAM), "serve", "acp", *model.flags()]
    options = {"env": {**os.environ}, "transport_kwargs": {"shutdown_timeout": 60}}
    async with acp.spawn_agent_process(editor, *command, **options) as (connection, process):
        await editor.open(connection, project)
        turn = asyncio.ensure_future(editor.prompt("$ touch begun; sleep 600"))
        await asyncio.to_thread(until, (project / "begun").exists)
    await asyncio.gather(turn, return_exceptions=True)
    assert process.returncode == 0
    with Workspace(project) as workspace:
        [action] = workspace.log()
    assert ([change.path for change in action.changes], action.interrupted) == (["begun"], False)


def test_the_program_refuses_input_that_is_no_pipe(project):
    done = subprocess.run(
        [PROGRAM, "serve", "acp"], cwd=project, stdin=subprocess.DEVNULL, capture_output=True
    )
    assert (done.returncode, b"needs pipes" in done.stderr) == (2, True)
