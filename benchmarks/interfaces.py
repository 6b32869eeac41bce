"""What each interface adds to a turn and to an undo, over the Python API.

A turn is two calls of the scripted model around one `write`. Servers are started once and warmed, and are
driven over real pipes and sockets. `-p` and its undo start a process each time, so they include start-up.
"""

import argparse
import asyncio
import os
import statistics
import subprocess
import tempfile
import time
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import acp
import mcp
from acp import schema

from opendot import Agent
from opendot.client import AguiThread, Client, run_once
from tests.conftest import PROGRAM
from tests.scripted import ScriptedServer, closed_port_url
from tests.servers.serving import TOKEN, order, program

WARM_UP = 2


@asynccontextmanager
async def python(folder, model):
    async def undo():
        agent.workspace.undo()

    async with Agent(folder, **model.options()) as agent:
        yield agent.run, undo


@asynccontextmanager
async def one_shot(folder, model):
    async def turn(text):
        run_once(text, folder, args=model.flags(), program=PROGRAM)

    async def undo():
        subprocess.run([PROGRAM, "undo"], cwd=folder, check=True, capture_output=True)

    yield turn, undo


@asynccontextmanager
async def over_mcp(folder, model):
    args = ["serve", "mcp", *model.flags()]
    server = mcp.StdioServerParameters(command=str(PROGRAM), args=args, cwd=folder, env={**os.environ})
    session = None

    async def turn(text):
        nonlocal session
        result = await client.call_tool("run_task", {"prompt": text, "session": session})
        session = result.structured_content["session_id"]

    async with mcp.Client(server) as client:
        yield turn, lambda: client.call_tool("undo")


class Editor:
    async def session_update(self, **_):
        pass


@asynccontextmanager
async def over_acp(folder, model):
    def turn(text):
        return agent.prompt(session_id=session.session_id, prompt=[schema.TextContentBlock(text=text)])

    command = [str(PROGRAM), "serve", "acp", *model.flags()]
    async with acp.spawn_agent_process(Editor(), *command, env={**os.environ}) as (agent, _):
        await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        session = await agent.new_session(cwd=str(folder))
        yield turn, lambda: turn("/undo")


@asynccontextmanager
async def over_http(folder, model):
    with program(folder, *model.flags()) as (_, url):
        async with Client.connect(url, TOKEN) as client:
            session = await client.create()
            yield session.ask, session.undo


@asynccontextmanager
async def over_agui(folder, model):
    with program(folder, "--agui", *model.flags()) as (_, url):
        async with AguiThread(url, TOKEN) as thread:
            yield thread.ask, lambda: thread.ask("/undo")


INTERFACES = {
    "Python": python,
    "-p": one_shot,
    "MCP": over_mcp,
    "ACP": over_acp,
    "HTTP": over_http,
    "AG-UI": over_agui,
}


async def timed(work):
    started = time.perf_counter()
    await work
    return (time.perf_counter() - started) * 1000


async def measure(scratch, names, runs):
    """Milliseconds by interface. They take turns, so that a busy moment on the machine falls on all alike."""
    times = {name: [] for name in names}
    with ScriptedServer() as model:
        async with AsyncExitStack() as stack:
            drivers = {}
            for name in names:
                (scratch / name).mkdir()
                drivers[name] = await stack.enter_async_context(INTERFACES[name](scratch / name, model))
            for run in range(WARM_UP + runs):
                for name, (turn, undo) in drivers.items():
                    written = scratch / name / f"{run}.txt"
                    turning = await timed(turn(order("write", path=written.name, content="hello")))
                    assert written.exists(), name
                    times[name].append((turning, await timed(undo())))
                    assert not written.exists(), name
    return {
        name: [*map(statistics.median, zip(*pairs[WARM_UP:], strict=True))] for name, pairs in times.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=15)
    parser.add_argument("--servers-only", action="store_true", help="leave out -p, which takes seconds a run")
    given = parser.parse_args()
    names = [name for name in INTERFACES if name != "-p" or not given.servers_only]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(HOME=f"{scratch}/home", OPENDOT_HOME=f"{scratch}/home/.opendot")
        os.environ.update(dict.fromkeys(["OLLAMA_API_BASE", "LM_STUDIO_API_BASE"], closed_port_url()))
        medians = asyncio.run(measure(Path(scratch).resolve(), names, given.runs))
    print(f"{'median ms':10}{'turn':>9}{'added':>9}{'undo':>9}{'added':>9}")
    bare_turn, bare_undo = medians["Python"]
    for name, (turn, undo) in medians.items():
        print(f"{name:10}{turn:9.1f}{turn - bare_turn:+9.1f}{undo:9.1f}{undo - bare_undo:+9.1f}")


if __name__ == "__main__":
    main()
