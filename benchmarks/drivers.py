"""Each interface as its users drive it, under one set of method names. One that lacks a feature has no such method.

Servers are real processes, reached over pipes and sockets by each protocol's own SDK or by `opendot.client`.
"""

import os
import subprocess
import sys
from contextlib import asynccontextmanager

import acp
import mcp
from acp import schema

from opendot import Agent
from opendot.client import AguiThread, Client, run_once
from opendot.workspace import upkeep
from tests.conftest import PROGRAM
from tests.servers.serving import TOKEN, program


class CommandLine:
    """Every call starts a process."""

    def __init__(self, folder, model):
        self.folder, self.model, self.session = folder, model, []

    @asynccontextmanager
    async def started(self):
        yield

    def run(self, *words):
        subprocess.run([PROGRAM, *map(str, words)], cwd=self.folder, check=True, capture_output=True)

    async def turn(self, text):
        run_once(text, self.folder, args=[*self.model.flags(), *self.session], program=PROGRAM)

    async def resume(self, id):
        self.session = ["--session", id]

    async def shell(self, command):
        self.run("run", command)

    async def log(self, last):
        self.run("log", "-n", last)

    async def ledger(self, verb, *id):
        self.run(verb, *id)

    async def explain(self, command):
        self.run("explain", command)

    async def status(self):
        self.run("status")

    async def sessions(self):
        self.run("sessions")


class Python:
    def __init__(self, folder, model):
        self.folder, self.model = folder, model

    @asynccontextmanager
    async def started(self):
        """This process has its imports already, so a fresh one stands in for the start."""
        start = "import opendot; opendot.Agent(preload=False).workspace.log(last=1)"
        subprocess.run([sys.executable, "-c", start], cwd=self.folder, check=True)
        async with Agent(self.folder, **self.model.options()) as self.agent:
            self.workspace = self.agent.workspace
            yield

    async def turn(self, text):
        assert (await self.agent.run(text)).stop_reason == "done"

    async def resume(self, id):
        self.agent.resume(id)

    async def replay(self):
        list(self.agent.replay())

    async def shell(self, command):
        self.workspace.run(command)

    async def write(self, path, content):
        self.workspace.write(path, content.encode())

    async def log(self, last):
        self.workspace.log(last=last)

    async def ledger(self, verb, *id):
        getattr(self.workspace, verb)(*id)

    async def explain(self, command):
        self.workspace.explain(command)

    async def status(self):
        upkeep.status(self.workspace)

    async def sessions(self):
        self.agent.sessions()


class Mcp:
    def __init__(self, folder, model):
        args = ["serve", "mcp", *model.flags()]
        self.server = mcp.StdioServerParameters(
            command=str(PROGRAM), args=args, cwd=folder, env={**os.environ}
        )
        self.session = None

    @asynccontextmanager
    async def started(self):
        async with mcp.Client(self.server) as self.client:
            yield

    async def call(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, result.content
        return result.structured_content

    async def turn(self, text):
        self.session = (await self.call("run_task", prompt=text, session=self.session))["session_id"]

    async def resume(self, id):
        self.session = id

    async def shell(self, command):
        await self.call("shell", command=command)

    async def write(self, path, content):
        await self.call("write", path=path, content=content)

    async def read(self, path):
        await self.call("read", path=path)

    async def grep(self, pattern):
        await self.call("grep", pattern=pattern)

    async def log(self, last):
        await self.call("log", last=last)

    async def ledger(self, verb, *id):
        await self.call(verb, **({"id": id[0]} if id else {}))


class SlashCommands:
    async def log(self, last):
        await self.ledger("log", "-n", last)

    async def ledger(self, verb, *words):
        said = await self.turn(" ".join([f"/{verb}", *map(str, words)]))
        assert any(sign in said for sign in ("↺", "diff --git", "Undid", "Redid")), said


class Acp(SlashCommands):
    def __init__(self, folder, model):
        self.cwd, self.model = str(folder), model

    async def session_update(self, update, **_):
        if update.session_update == "agent_message_chunk":
            self.said = update.content.text

    @asynccontextmanager
    async def started(self):
        command = [str(PROGRAM), "serve", "acp", *self.model.flags()]
        async with acp.spawn_agent_process(self, *command, env={**os.environ}) as (self.agent, _):
            await self.agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
            self.session = (await self.agent.new_session(cwd=self.cwd)).session_id
            yield

    async def turn(self, text):
        await self.agent.prompt(session_id=self.session, prompt=[schema.TextContentBlock(text=text)])
        return self.said

    async def resume(self, id):
        await self.agent.close_session(session_id=self.session)
        await self.agent.resume_session(cwd=self.cwd, session_id=id)
        self.session = id

    async def replay(self):
        await self.agent.load_session(cwd=self.cwd, session_id=self.session, mcp_servers=[])

    async def sessions(self):
        await self.agent.list_sessions(cwd=self.cwd)


class Http:
    def __init__(self, folder, model):
        self.folder, self.model = folder, model

    @asynccontextmanager
    async def started(self):
        with program(self.folder, *self.model.flags()) as (_, url):
            async with Client.connect(url, TOKEN) as self.client:
                self.session = await self.client.create()
                yield

    async def turn(self, text):
        await self.session.ask(text)

    async def resume(self, id):
        await self.session.close()
        self.session = await self.client.load(id)

    async def replay(self):
        await self.client.link.request(object, "GET", f"/sessions/{self.session.id}/events", {})

    async def log(self, last):
        await self.client.log(last=last)

    async def ledger(self, verb, *id):
        await getattr(self.client, verb)(*id)

    async def sessions(self):
        await self.client.sessions()


class Agui(SlashCommands):
    def __init__(self, folder, model):
        self.folder, self.model = folder, model

    @asynccontextmanager
    async def started(self):
        with program(self.folder, "--agui", *self.model.flags()) as (_, url):
            async with AguiThread(url, TOKEN) as self.thread:
                yield

    async def turn(self, text):
        return await self.thread.ask(text)


DRIVERS = {"CLI": CommandLine, "Python": Python, "MCP": Mcp, "ACP": Acp, "HTTP": Http, "AG-UI": Agui}
