"""Many of one thing, at two sizes: skills, rules, a server's tools, repositories, jobs, sessions.

A figure is this process's CPU time, in one run. Ten times as many should take at most ten times as long.
"""

import argparse
import asyncio
import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.interfaces import Parrot
from opendot import Agent
from opendot.agent.saved import session_path, sessions_folder
from opendot.connectors import Server
from opendot.servers.ledger.operations import Log, Show
from opendot.servers.sessions import Sessions
from opendot.settings import load
from opendot.tools.invoke import invoke
from opendot.tools.tool import Context
from opendot.workspace import Caller, Workspace

SERVER = """
import json, sys
size = int(sys.argv[1])
schema = {"type": "object", "properties": {"query": {"type": "string"}}}
results = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "many", "version": "1"},
    },
    "tools/list": {
        "tools": [{"name": f"t{n}", "description": "Finds things.", "inputSchema": schema} for n in range(size)]
    },
    "tools/call": {"content": [{"type": "text", "text": ("x" * 99 + "\\n") * size * 50}]},
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = results.get(request["method"])
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "Unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


async def pages(root, size):
    for number in range(size):
        front = f'---\nname: n{number}\ndescription: "Use it: for {number}"\nlicense: MIT\n'
        put(root / f".opendot/skills/s{number}/SKILL.md", f"{front}---\n" + "Do it well.\n" * 200)
        put(root / f".opendot/personas/p{number}.md", f"{front}tools: read, grep\n---\nBe brief.\n")
    yield
    agent = Agent(root, model=Parrot(), preload=False, trust=True)
    yield "Start with N skills and N personas"
    async with agent:
        await agent.run("Hello.")
        yield
        await agent.run("Hello.")
        yield "… a turn"


async def rules(root, size):
    lines = (f"deny: private{n}/*.key\nallow: tool{n} run\n" for n in range(size))
    put(root / "OPENDOT.md", f"```opendot\n{''.join(lines)}```\n")
    yield
    settings = load(root, trust=True)
    yield "Load N allow and N deny rules"
    with Workspace(root, settings) as workspace:
        workspace.explain("cat a | grep b > c; git push")
        yield
        workspace.explain("cat a | grep b > c; git push")
        yield "… judge a command"
        workspace.may_read("a")
        yield "… judge a read"


async def server(root, size):
    many = Server(name="many", command=sys.executable, args=("-c", SERVER, str(size * 10)))
    yield
    async with Agent(root, model=Parrot(), mcp_servers=[many], yes=True) as agent:
        while f"mcp__many__t{size * 10 - 1}" not in agent.registry.tools:
            await asyncio.sleep(0.05)
        await agent.run("Hello.")
        yield "Connect to an MCP server with 10 N tools"
        await agent.run("Hello.")
        yield "… a turn"
        context = Context(workspace=agent.workspace, caller=Caller(), registry=agent.registry)
        assert not (await invoke(agent.registry.tools["mcp__many__t0"], context, {})).error
        yield "… a result of 50 N kB"
    yield "… disconnect"


async def repositories(root, size):
    with Workspace(root) as workspace:
        workspace.run("git init -q first")
        for number in range(size):
            shutil.copytree(root / "first", root / f"r{number}", ignore=shutil.ignore_patterns("*.sample"))
        workspace.run("true")
        yield
        workspace.run("echo a > a")
        yield "A command beside N repositories"
        workspace.run("mkdir all && mv r* all")
        yield "… that moves them"
        workspace.run("for r in all/*; do echo true > $r/.git/hooks/pre-push; done")
        yield "… that plants a hook in each"


async def jobs(root, size):
    with Workspace(root) as workspace:
        workspace.run("true")
        yield
        for _ in range(size // 10):
            workspace.start_job("sleep 600")
        yield "Start N / 10 jobs"
        workspace.run("true")
        yield "… a command beside them"
    yield "… stop them"


async def sessions(root, size):
    async with Agent(root, model=Parrot()) as agent:
        await agent.run("Hello.")
        folder = sessions_folder(agent.settings.data)
        saved = session_path(folder, agent.session.id).read_text()
        for number in range(size * 10):
            session_path(folder, f"s{number}").write_text(saved.replace(agent.session.id, f"s{number}"))
        held = Sessions(agent)
        yield
        await held.listed()
        yield "List 10 N sessions"
        await held.get("s1")
        yield "… load one"
        await held.close_all()


async def ledger(root, size):
    with Workspace(root) as workspace:
        workspace.run(f"mkdir -p a/b/c; for n in $(seq {size * 5}); do echo $n > a/b/c/$n; done")
        yield
        workspace.show(1)
        yield "Show 5 N files in Python"
        (await Show(id=1).perform(workspace, Caller(by_model=True))).model_dump_json()
        yield "… for a model"
        for number in range(size * 2):
            workspace.write("count", json.dumps(number).encode())
        yield
        workspace.log(last=size * 2)
        yield "Log 2 N actions in Python"
        (await Log(last=size * 2).perform(workspace, Caller())).model_dump_json()
        yield "… for a client"


CASES = {case.__name__: case for case in (pages, rules, server, repositories, jobs, sessions, ledger)}


async def measure(case, root, size):
    """A case yields a row's name after its work, and nothing after what is not to be timed."""
    root.mkdir()
    times, started = {}, time.process_time()
    async for row in case(root, size):
        if row:
            times[row] = (time.process_time() - started) * 1000
        started = time.process_time()
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1_000)
    parser.add_argument("--only", nargs="+", choices=list(CASES), default=list(CASES))
    given = parser.parse_args()
    sizes = 2, given.size // 10, given.size  # the first is for the imports
    print(f"| ms of CPU | N = {sizes[1]:,} | {sizes[2]:,} |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(HOME=f"{scratch}/home", OPENDOT_HOME=f"{scratch}/home/.opendot")
        for name in given.only:
            folders = [Path(scratch, f"{name}{size}").resolve() for size in sizes]
            _, few, many = (
                asyncio.run(measure(CASES[name], *pair)) for pair in zip(folders, sizes, strict=True)
            )
            for row in few:
                print(f"| {row} | {few[row]:,.1f} | {many[row]:,.1f} |", flush=True)


if __name__ == "__main__":
    main()
