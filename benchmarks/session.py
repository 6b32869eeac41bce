"""What the agent adds to a model's own time as a session, a reply, an input or the set of tools grows.

The scripted model runs in a process of its own, so CPU times are opendot's, with LiteLLM's. The yardstick is a bare
`litellm.acompletion` of the same request, read to its end on the caller's own loop.
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from opendot import Agent
from opendot.agent.events import ModelCall, Usage
from opendot.agent.messages import AssistantMessage, ToolCall, ToolMessage, UserMessage
from opendot.agent.model import ModelInfo, Reply, Request
from opendot.agent.saved import sessions_folder
from opendot.agent.session import Session
from opendot.agent.session_file import Called
from opendot.agent.wire import chat_messages, mark_for_caching, tool_schemas
from opendot.cli.piped import LIMIT
from opendot.connectors import Server
from opendot.settings import load
from opendot.tools import llm
from tests.scripted import Say, ScriptedServer, obey

PROGRAM = Path(sys.executable).with_name("opendot")
MCP_SERVER = Path(__file__).parents[1] / "tests/connectors/mcp_server.py"
SOURCE = "".join(f"{number}\t    total += price_of(item, count={number})\n" for number in range(45))
READ = 'call read {"path": "source.py"}'


def script(request):
    order, _, number = request.prompt.rpartition("\n")[2].partition(" ")
    if order == "stream":
        return Say("some more " * (int(number) // 2), usage=(1, 1))
    if order == "weigh":  # the true count, by which a compaction sizes its pieces
        return Say("Done.")
    if request.results or len(request.prompt) > 10_000:
        return Say("Done.", usage=(1, 1))  # a small count, so that no length sets off a compaction
    step = obey(request)
    return replace(Say(step) if isinstance(step, str) else step, usage=(1, 1))


def serve(format, pipe):
    with ScriptedServer(script, format=format) as server:
        pipe.send(server.options())
        while not threading.Event().wait(1):
            server.requests.clear()


@contextmanager
def scripted_model(format):
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.Process(target=serve, args=(format, theirs), daemon=True)
    process.start()
    try:
        yield ours.recv()
    finally:
        process.terminate()


class Instant:
    """A model object, which shows the costs without LiteLLM and HTTP. Told a number, it reads that often."""

    info = ModelInfo("instant")

    async def stream(self, request):
        said = request.messages[-1].text
        calls = (ToolCall("", "read", '{"path": "source.py"}'),) * (int(said) if said.isdecimal() else 0)
        yield Reply(AssistantMessage("Done.", calls), Usage(1, 1))


class Bare:
    """The request that the agent would send next, made ready beforehand."""

    def __init__(self, agent, model, text):
        request = Request("", (*agent.session.context(), UserMessage(text)))
        self.messages = chat_messages(request, ModelInfo(model["model"]))
        self.messages[0]["content"] = "Be brief."
        if model["model"].startswith("anthropic/"):
            mark_for_caching(self.messages)
        self.options = {**model, "api_key": "unused", "tools": tool_schemas(t for t in agent.tools if t.core)}

    async def __call__(self):
        litellm = llm.load()
        response = await litellm.acompletion(
            **self.options, messages=self.messages, stream=True, stream_options={"include_usage": True}
        )
        async for chunk in response:
            if getattr(chunk, "usage", None):  # what would follow is only for LiteLLM's log
                break
        await response.aclose()


def grow(session, messages):
    """Turns of four messages, one of them a result of 2 kB."""
    for _ in range(0, messages, 4):
        turn = session.begin_turn("Look at the source again")
        call = ToolCall(f"old_{turn}", "read", '{"path": "source.py"}')
        traced = ModelCall(
            model="scripted", purpose="step", turn=turn, started=0, seconds=0, usage=Usage(1, 1), priced=False
        )
        for entry in (
            UserMessage("Look at the source again"),
            Called(traced),
            AssistantMessage("Reading it.", (call,)),
            ToolMessage(call.id, "read", SOURCE),
            Called(traced),
            AssistantMessage("It adds up the prices."),
        ):
            session.add(entry)


async def cpu(work, runs=1):
    """The median CPU time in milliseconds, with what other threads go on doing just after."""
    times = []
    for _ in range(runs):
        started = time.process_time()
        if asyncio.iscoroutine(outcome := work()):
            outcome = await outcome
        assert getattr(outcome, "stop_reason", "done") == "done", outcome
        await asyncio.sleep(0.02)
        times.append((time.process_time() - started) * 1000)
    return statistics.median(times)


def process(*arguments, input=b"", status=0):
    """A whole process's CPU time in milliseconds."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run([PROGRAM, *arguments], input=input, capture_output=True)
    assert done.returncode == status, done.stderr
    return (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before) * 1000


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def show(label, *figures):
    print(f"{label:52}", *(f"{figure:10,.1f}" for figure in figures), flush=True)


async def one_length(root, model, messages):
    async with Agent(root, **model) as agent, agent.sibling(model=Instant()) as bare:
        await agent.run(READ)
        agent.new_session()
        figures = {"saving, for each message": await cpu(lambda: grow(agent.session, messages)) / messages}
        figures["resume"] = await cpu(lambda: bare.resume(agent.session.id), 3)
        figures["replay"] = await cpu(lambda: list(bare.replay()), 3)
        figures["a model call, to a model object"] = await cpu(lambda: bare.run("hello"), 5)
        figures["a model call, through LiteLLM"] = await cpu(lambda: agent.run("hello"), 5)
        figures["  a bare LiteLLM call"] = await cpu(Bare(agent, model, "hello"), 5)
        few = await cpu(lambda: bare.run("1"), 3)
        figures["a tool call (read)"] = (await cpu(lambda: bare.run("41"), 3) - few) / 40
        await agent.run("weigh")
        figures["compaction"] = await cpu(agent.compact)
        figures["peak memory, MB"] = peak_mb()
    return figures


async def lengths(root, model):
    sizes = (10, 100, 1000, 5000)
    columns = [await one_length(root, model, size) for size in sizes]
    print(f"{'messages':52}", *(f"{size:10,}" for size in sizes))
    for label in columns[0]:
        show(label, *(column[label] for column in columns))


async def listing(root, model):
    folder = sessions_folder(load(root).data)
    grow(Session(folder), 100)
    (first,) = folder.iterdir()
    for number in range(999):
        shutil.copy(first, first.with_stem(f"{number:08x}"))
    show("`sessions`, 1,000 of 100 messages, whole process", process("-C", root, "sessions"))
    async with Agent(root, model=Instant()) as agent:
        show("resume the latest of those", await cpu(agent.resume, 3))


async def stream(root, model):
    async with Agent(root, **model) as agent:
        await agent.run("hello")
        await Bare(agent, model, "hello")()
        print(f"{'':52}", *(f"{title:>10}" for title in ("opendot", "bare", "peak MB")))
        for chunks, runs in ((500, 9), (5_000, 3), (20_000, 1)):
            agent.new_session()
            bare = await cpu(Bare(agent, model, f"stream {chunks}"), runs)
            spent = await cpu(lambda chunks=chunks: agent.run(f"stream {chunks}"), runs)
            show(f"a reply of {chunks:,} chunks", spent, bare, peak_mb())


async def piped(root, model):
    flags = ("-C", root, "--model", model["model"], "--api-base", model["api_base"], "-p", "hello")
    for size in (0, 500_000, 5_000_000, 10_000_000):
        data = (SOURCE * (size // len(SOURCE))).encode()
        refused = len(data) > LIMIT
        spent = process(*flags, input=data, status=2 if refused else 0)
        show(f"`-p` with {size / 1e6:g} MB piped in{', refused' if refused else ''}, whole process", spent)


async def extras(root, model):
    async def measure(label, **options):
        started = time.process_time()
        async with Agent(root, **model, **options) as agent:
            await asyncio.to_thread(agent.connectors.wait)
            await agent.connect()
            ready = (time.process_time() - started) * 1000
            await agent.run(READ)
            calling = await cpu(lambda: agent.run(READ), 9)
            finding = await cpu(lambda: agent.run('call find_tools {"query": "answers shelf"}'), 3)
            if label:
                show(label, ready, calling, finding)

    server = Server(name="many", command=sys.executable, args=(str(MCP_SERVER), "--tools", "200"))
    await measure("", mcp_servers=[server])  # the imports
    print(f"{'':52}", *(f"{title:>10}" for title in ("start", "turn", "find_tools")))
    await measure("no server and no skill")
    await measure("an MCP server with 200 tools", mcp_servers=[server])
    (skills := root / ".opendot/skills").mkdir(parents=True)
    for number in range(200):
        description = json.dumps(f"Does job {number} in the way that this team does it")
        (skills / f"job-{number}.md").write_text(f"---\ndescription: {description}\n---\n{SOURCE}")
    await measure("200 skills")


PARTS = {part.__name__: part for part in (lengths, listing, piped, extras, stream)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS)
    parser.add_argument("--format", choices=["openai", "anthropic"], default="openai")
    given = parser.parse_args()
    print("CPU time in ms")
    with tempfile.TemporaryDirectory() as scratch, scripted_model(given.format) as model:
        os.environ.update(HOME=scratch, OPENDOT_HOME=f"{scratch}/.opendot")
        for name in given.only or PARTS:
            (root := Path(scratch, name).resolve()).mkdir()
            (root / "source.py").write_text(SOURCE)
            print()
            asyncio.run(PARTS[name](root, model))


if __name__ == "__main__":
    main()
