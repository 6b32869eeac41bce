"""Every feature through every interface that offers it, on a small workspace and a large one, as Markdown tables.

The model is the scripted one, on loopback. A figure is the wall time that the caller waits, as the median of up to
nine runs; what takes over a quarter of a second is run once. The command line's include the start of a process, and its
turns the import of LiteLLM. Python's first turn does not.
"""

import argparse
import asyncio
import os
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

from benchmarks.drivers import DRIVERS
from benchmarks.shapes import spread
from opendot import Agent
from opendot.agent.messages import AssistantMessage
from opendot.agent.model import ModelInfo, Reply
from tests.scripted import ScriptedServer, call, closed_port_url
from tests.servers.serving import order

SMALL = 10
RUNS, ENOUGH_SECONDS = 9, 0.25
LOG_PAGE = 50


class Parrot:
    """A model that costs nothing, to fill sessions with."""

    info = ModelInfo("parrot")

    async def stream(self, request):
        yield Reply(AssistantMessage("That is noted, and nothing had to change. " * 5))


class Case:
    """A workspace with `size` files under `wide/` and `size` actions, a session of a tenth as many turns, and a
    fiftieth as many other sessions."""

    def __init__(self, folder, size, model):
        self.folder, self.size, self.model = folder, size, model
        self.turns, self.sessions = max(2, size // 10), max(2, size // 50)

    async def fill(self, tree):
        if tree:
            shutil.copytree(tree, self.folder / "tree", symlinks=True)
        spread(self.folder / "wide", self.size)
        async with Agent(self.folder, model=Parrot()) as agent:
            agent.workspace.run("true")
            for number in range(1, self.size):
                agent.workspace.write("count.txt", b"%d\n" % number)
            for turns in [*[1] * self.sessions, self.turns]:
                agent.new_session()
                for number in range(turns):
                    await agent.run(f"Take note of point {number}.")
            self.long_session = agent.session.id

    def reader(self):
        return Agent(self.folder, model=Parrot(), preload=False)

    def last_action(self):
        with self.reader() as agent:
            return agent.workspace.here()

    def turn_the_page(self):
        """So that the next interface's `log` does not show this one's wide action."""
        with self.reader() as agent:
            for number in range(LOG_PAGE):
                agent.workspace.write("count.txt", b"%d\n" % number)


async def measure(case, driver):
    """Milliseconds by feature."""
    times, size = {}, case.size

    async def timed(*steps, runs=RUNS):
        """Each step is a row, a method and its arguments. They take turns."""
        if not all(hasattr(driver, method) for _, method, *_ in steps):
            return
        found, deadline = {row: [] for row, *_ in steps}, time.perf_counter() + ENOUGH_SECONDS
        for _ in range(runs):
            for row, method, *arguments in steps:
                arguments = [each() if callable(each) else each for each in arguments]
                started = time.perf_counter()
                await getattr(driver, method)(*arguments)
                found[row].append((time.perf_counter() - started) * 1000)
            if time.perf_counter() > deadline:
                break
        times.update({row: statistics.median(each) for row, each in found.items()})

    async def ledger(prefix, witness):
        """On the last action, which changed `witness`."""
        after = witness.read_text()

        def undone():
            assert not witness.exists() or witness.read_text() != after
            return "redo"

        await timed((f"{prefix}log", "log", LOG_PAGE))
        await timed((f"{prefix}show", "ledger", "show", case.last_action()))
        await timed((f"{prefix}diff", "ledger", "diff"))
        await timed((f"{prefix}undo", "ledger", "undo"), (f"{prefix}redo", "ledger", undone))
        assert witness.read_text() == after

    async def command(row, text, **options):
        """With no model where the interface can do that, and else in a turn."""

        def scripted():
            case.model.add(call("shell", command=text), "Done.")
            return "Run it."

        await timed((row, "shell", text) if hasattr(driver, "shell") else (row, "turn", scripted), **options)

    def fresh():
        return f"notes/{time.time_ns()}.txt"

    def a_write():
        written.append(fresh())
        return order("write", path=written[-1], content="hello\n")

    def many_chunks():
        case.model.add(" ".join(f"word{number}" for number in range(size // 2)))
        return "Talk."

    written = []
    async with AsyncExitStack() as stack:
        started = time.perf_counter()
        await stack.enter_async_context(driver.started())
        await driver.log(1)
        times["Start, to the first answer"] = (time.perf_counter() - started) * 1000
        await timed(("First turn, with a command", "turn", "$ true"), runs=1)
        await timed(("Turn with a write", "turn", a_write))
        await ledger("", case.folder / written[-1])
        await timed((f"log of {size:,} actions", "log", size))
        await command("Shell command*", "true")
        await timed(("write", "write", fresh, "hello\n"))
        await timed(("read", "read", "count.txt"))
        await timed(("grep", "grep", "value = 7;"))
        await timed(("explain", "explain", "git status && rm -r build"))
        await timed(("status", "status"))
        await command(f"Command that prints {size * 100:,} lines*", f"seq {size * 100}")
        await timed((f"Reply of {size // 2:,} chunks", "turn", many_chunks))
        await command(
            f"Command that changes {size:,} files*", "for f in wide/*/*/*; do echo >> $f; done", runs=1
        )
        await ledger("… its ", case.folder / "wide/d0/d0/f0.js")
        await timed((f"List {case.sessions:,}+ sessions", "sessions"))
        if hasattr(driver, "resume"):
            started = time.perf_counter()
            await driver.resume(case.long_session)
            await driver.turn("Go on.")
            times[f"Resume {case.turns:,} turns, and take one more"] = (time.perf_counter() - started) * 1000
        await timed(("… replay them", "replay"))
    case.turn_the_page()
    return times


def table(title, times):
    rows = []
    for found in times.values():  # merged so that each interface's order holds
        at = 0
        for row in found:
            if row not in rows:
                rows.insert(at, row)
            at = rows.index(row) + 1

    def cell(ms):
        return "" if ms is None else f"{ms:.1f}" if ms < 10 else f"{ms:,.0f}"

    lines = [[f"{title}, ms", *times], ["---"] + ["--:"] * len(times)]
    lines += [[row, *(cell(found.get(row)) for found in times.values())] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


async def run(scratch, given):
    with ScriptedServer() as model:
        (scratch / "warm").mkdir()
        async with Agent(scratch / "warm", **model.options()) as agent:
            await agent.run("Load LiteLLM, so that Python's first turn is alike in both cases.")
        for title, size, tree in [("Small", SMALL, None), ("Large", given.size, given.tree)]:
            if title.lower() in given.cases:
                case, times = Case(scratch / title, size, model), {}
                await case.fill(tree)
                for name in given.only:
                    print(f"{title}: {name}", file=sys.stderr)
                    times[name] = await measure(case, DRIVERS[name](case.folder, model))
                    model.requests.clear()
                print(table(title, times), end="\n\n", flush=True)
    print(
        "\\* In a turn for ACP, HTTP and AG-UI. An empty cell is a feature that the interface does not offer."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", nargs="?", type=Path, help="copied into the large workspace")
    parser.add_argument(
        "--size", type=int, default=2_000, help="the large case's actions, and files in one action"
    )
    parser.add_argument("--only", nargs="+", choices=list(DRIVERS), default=list(DRIVERS))
    parser.add_argument("--cases", nargs="+", choices=["small", "large"], default=["small", "large"])
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(HOME=f"{scratch}/home", OPENDOT_HOME=f"{scratch}/home/.opendot")
        os.environ.update(dict.fromkeys(["OLLAMA_API_BASE", "LM_STUDIO_API_BASE"], closed_port_url()))
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        asyncio.run(run(Path(scratch).resolve(), given))


if __name__ == "__main__":
    main()
