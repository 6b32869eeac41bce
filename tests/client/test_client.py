import asyncio
import logging
import os
import signal
import subprocess
import sys
import threading
from contextlib import aclosing

import pytest

from opendot import Workspace
from opendot.agent import events
from opendot.client import (
    AguiThread,
    BlockingClient,
    Client,
    ConnectionFailed,
    Decision,
    ProgramNotFound,
    ProtocolError,
    SessionError,
    TimedOut,
    find_program,
    run_once,
)
from tests.conftest import PROGRAM
from tests.scripted import Fail, Say, closed_port_url
from tests.servers.serving import TOKEN, escape, order, program, until


@pytest.fixture(params=["acp", "http"])
def client(request, project, model):
    if request.param == "acp":
        return Client.spawn(project, args=model.flags())
    return Client.connect(request.getfixturevalue("url"), TOKEN)


def script(folder, text):
    path = folder / "stand-in"
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


async def test_a_session_works_is_undone_and_is_loaded_again(client, project, model):
    async with client:
        session = await client.create(persona="organizer")
        seen = [event async for event in session.send(order("write", path="a.txt", content="one\u2028line"))]
        assert {events.ToolStarted, events.ActionRecorded, events.TextDelta} <= set(map(type, seen))
        assert seen[-1].actions[0].id == (await client.log())[0].id == 1
        assert "one\u2028line" in (await client.show(1)).files[0].text
        assert (await client.diff(paths="a.txt")).files[0].change == "deleted"
        assert (await session.undo()).changes == (events.Change("a.txt", "deleted"),)
        await session.redo()
        (project / "a.txt").write_text("the user's")
        with pytest.raises(SessionError) as raised:
            await client.undo()
        assert (raised.value.code, list(raised.value.paths)) == ("conflict", ["a.txt"])

        await session.close()
        assert [each.id for each in await client.sessions()] == [session.id]
        session = await client.load(session.id)
        await session.set_model("openai/other")
        await session.set_persona("reviewer")
        assert (await session.describe()).persona == "reviewer"
        assert "read" in [tool.name for tool in await session.tools()]
        assert "teacher" in [each.name for each in await client.personas()]
        assert "openai/scripted" in [each.name for each in await client.models()]
        assert (await session.ask("again", context="more")).endswith("again\n\nmore")
        assert model.requests[-1].body["model"] == "other"
        for wrong, code in [
            (client.load("../x"), "not_found"),
            (session.ask(" "), "usage"),
            (client.show(0), "usage"),
        ]:
            with pytest.raises(SessionError) as raised:
                await wrong
            assert raised.value.code == code
    with pytest.raises(ConnectionFailed, match="closed"):
        await client.log()


async def test_approvals_cancelling_timeouts_and_failures(client, project, model):
    prompt, outside = escape(project)
    async with client:
        session = await client.create()
        assert "nobody could give" in await session.ask(prompt)
        session.approve = lambda approval: Decision("no", f"Not {approval.tool}.")
        assert "Not shell." in await session.ask(prompt)
        assert not outside.exists()
        session.approve = lambda approval: True
        await session.ask(prompt)
        assert outside.exists()

        model.add(Say("Slowly", hold=threading.Event()))
        async for event in session.send("go"):
            if isinstance(event, events.TextDelta):
                await session.cancel()
        assert event.stop_reason == "interrupted"
        model.add(Fail(400, "No such model"))
        with pytest.raises(SessionError, match="No such model"):
            await session.ask("go")
        async with aclosing(session.send("$ echo ready; sleep 600")) as stream:
            async for event in stream:
                if isinstance(event, events.ToolOutput):
                    break
        assert not (await session.describe()).running
        model.add(Say("Slowly", hold=threading.Event()))
        with pytest.raises(TimedOut):
            await session.ask("go", timeout=0.2)


def test_the_blocking_client_interrupts_a_turn_that_is_left(client, project):
    with BlockingClient(client) as blocking:
        session = blocking.create()
        for event in session.send("$ touch begun; echo ready; sleep 600"):
            if isinstance(event, events.ToolOutput):
                break
        assert "Interrupted" in session.ask("what happened?")
        assert session.undo().actions == (1,)
    assert not os.listdir(project)


def test_ctrl_c_interrupts_the_turn_and_leaves_the_spawned_process(project, model):
    code = """if True:
        import sys
        from opendot.client import BlockingClient, Client

        with BlockingClient(Client.spawn(args=sys.argv[1:])) as client:
            session = client.create()
            try:
                session.ask("$ touch begun; sleep 600")
            except KeyboardInterrupt:
                session.ask("go on")
                session.undo()
    """
    command = [sys.executable, "-c", code, *model.flags()]
    with subprocess.Popen(command, cwd=project, start_new_session=True) as process:
        until((project / "begun").exists)
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    assert (process.returncode, os.listdir(project)) == (0, [])


async def test_the_debug_log_has_the_traffic_and_not_the_token(url, caplog):
    with caplog.at_level(logging.DEBUG, "opendot.client"):
        async with Client.connect(url, TOKEN) as client:
            await (await client.create()).ask("hello")
    assert "turn_finished" in caplog.text
    assert TOKEN not in caplog.text


async def test_an_answer_of_another_shape_is_a_protocol_error(url):
    async with Client.connect(url, TOKEN) as client:
        with pytest.raises(ProtocolError, match="not as expected"):
            await client.call(int, "log")


async def test_each_way_of_not_reaching_a_server_has_its_error(url, model):
    for address, token, error in [
        (closed_port_url(), TOKEN, ConnectionFailed),
        (url, "wrong", ConnectionFailed),
        ("no scheme", TOKEN, ConnectionFailed),
        (model.origin, TOKEN, ProtocolError),
    ]:
        with pytest.raises(error):
            async with Client.connect(address, token) as client:
                await client.sessions()


async def test_a_self_signed_server_is_trusted_only_with_its_ca_file(project, model, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", cert], check=True, capture_output=True)
    with program(project, *model.flags(), "--cert", cert, "--key", key) as (_, url):
        async with Client.connect(url, TOKEN) as client:
            with pytest.raises(ConnectionFailed, match="ca_file"):
                await client.log()
        async with Client.connect(url, TOKEN, ca_file=cert) as client:
            assert await client.log() == []


async def test_a_process_that_dies_or_is_silent_is_reported(project, tmp_path):
    async with Client.spawn(project, args=["--no-such-flag"]) as client:
        with pytest.raises(ConnectionFailed, match="no-such-flag"):
            await client.create()
    async with Client.spawn(project, program=script(tmp_path, "cat > /dev/null"), timeout=0.2) as client:
        with pytest.raises(TimedOut):
            await client.create()


def test_the_program_is_found_by_its_variable_or_on_the_path(monkeypatch, tmp_path):
    monkeypatch.setenv("OPENDOT_PATH", str(tmp_path / "missing"))
    with pytest.raises(ProgramNotFound, match="missing"):
        find_program()
    monkeypatch.delenv("OPENDOT_PATH")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_program() == str(PROGRAM)
    assert script(tmp_path, "").rename(tmp_path / "opendot").samefile(find_program())


def test_one_shot_gives_the_outcome_or_the_reason(project, model, tmp_path):
    outcome = run_once("--odd start\n$ touch a.txt", project, context="piped", args=model.flags())
    assert outcome.actions[0].changes[0].path == "a.txt"
    assert "piped" in model.requests[0].prompt
    with pytest.raises(SessionError, match="no-such-flag"):
        run_once("hi", project, args=["--no-such-flag"])
    with pytest.raises(ProtocolError):
        run_once("hi", project, program=script(tmp_path, "echo hello"))
    with pytest.raises(TimedOut):
        run_once("hi", project, program=script(tmp_path, "exec sleep 600"), timeout=0.1)


async def test_closing_a_spawned_client_records_the_command_that_was_running(project, model):
    async with Client.spawn(project, args=model.flags()) as client:
        turn = asyncio.ensure_future((await client.create()).ask("$ touch begun; sleep 600"))
        await asyncio.to_thread(until, (project / "begun").exists)
    with pytest.raises(ConnectionFailed):
        await turn
    with Workspace(project) as workspace:
        assert [(len(record.changes), record.interrupted) for record in workspace.log()] == [(1, False)]


async def test_an_ag_ui_thread_runs_front_end_tools_and_answers_interrupts(url, project):
    def double(number: int) -> int:
        """Twice the number."""
        return number * 2

    prompt, outside = escape(project)
    async with AguiThread(url, TOKEN, tools=[double], approve=lambda approval: True) as thread:
        assert await thread.ask(order("double", number=21)) == "Done: 42"
        assert "number" in await thread.ask(order("double", number="many"))
        assert "a\u2028b" in await thread.ask("a\u2028b")
        async with aclosing(thread.send(prompt)) as stream:
            assert [event["type"] async for event in stream].count("RUN_FINISHED") == 2
        assert thread.state["ledger"][-1]["approved_by"] == "person"
    assert outside.exists()
