"""Times each built-in tool on a small and a ten times larger input, and grep and glob beside ripgrep.

    python -m benchmarks.tools [--tree SMALL --tree LARGE] [--index] [--without-rg]

Calls go through `invoke` and a real workspace, so verdicts, snapshots and masking are included. The trees are
only read. web_search is left out, since its time is that of a hosted service.
"""

import argparse
import asyncio
import os
import sqlite3
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from unittest.mock import patch

from opendot.settings import load
from opendot.tools import builtin, memory
from opendot.tools.invoke import invoke
from opendot.tools.registry import Registry
from opendot.tools.search.index import FILE_NAME, update_index
from opendot.tools.tool import Context
from opendot.workspace import Workspace
from opendot.workspace.caller import Caller

SEARCHES = (
    ("grep", "no_such_name_anywhere", ["-n", "no_such_name_anywhere"]),
    ("grep", r"\w+_unlikely_\w+\(", ["-n", r"\w+_unlikely_\w+\("]),
    ("grep", "(?i)fixme.*race", ["-n", "(?i)fixme.*race"]),
    ("grep", "return", ["-n", "return"]),
    ("glob", "**/*.rs", ["--files", "-g", "*.rs"]),
    ("glob", "**/*.{c,py}", ["--files", "-g", "*.{c,py}"]),
)


class Tools:
    def __init__(self, workspace: Workspace, runner: asyncio.Runner) -> None:
        self.workspace = workspace
        self._runner = runner
        registry = Registry()
        builtin.register(registry)
        self._context = Context(workspace=workspace, caller=Caller(by_model=True), registry=registry)

    def __call__(self, tool: str, /, **arguments: object) -> str:
        result = self._runner.run(invoke(self._context.registry.tools[tool], self._context, arguments))
        assert not result.error, result.text
        return result.text


@contextmanager
def tools_in(root: Path) -> Iterator[Tools]:
    with Workspace(root, load(root, yes=True)) as workspace, asyncio.Runner() as runner:
        yield Tools(workspace, runner)


def milliseconds(runs: int, *calls: Callable[[], object]) -> list[float]:
    """The median of each call, after a warm-up. They take turns, so that load falls on all alike."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(runs + 1):
        for call, taken in zip(calls, times, strict=True):
            started = time.perf_counter()
            call()
            taken.append((time.perf_counter() - started) * 1000)
    return [statistics.median(taken[1:]) for taken in times]


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def time_generated(root: Path, lines: int, runs: int) -> dict[str, float]:
    root.mkdir()
    text = "".join(f"value_{number} = compute({number})\n" for number in range(lines))
    for name in ("read.txt", "edit.txt"):
        (root / name).write_text(text + "version 0\n")
    paragraphs = "".join(f"<p>Paragraph {n} says {'something, ' * 20}</p>" for n in range(lines // 500))
    (root / "page.html").write_text(f"<html><body><article>{paragraphs}</article></body></html>")
    with closing(sqlite3.connect(root / "rows.db")) as database, database:
        database.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, name)")
        database.executemany("INSERT INTO t VALUES (?, ?)", enumerate(text.splitlines()))

    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=root))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    site = f"http://127.0.0.1:{server.server_port}"
    versions, serial = count(), count()

    def edit() -> None:
        version = next(versions)
        call("edit", path="edit.txt", old=f"version {version}\n", new=f"version {version + 1}\n")

    def job() -> None:
        report = call("shell", command=f"seq {lines}", background=True)
        while "ended" not in report:
            report = call("job", id=max(call.workspace.shell.jobs))

    def save_and_delete() -> None:
        call("delete_memory", id=call("save_memory", fact="a new fact").split()[-1].rstrip("."))

    with tools_in(root) as call, server:
        for number in range(lines // 500):
            memory.add(call.workspace.settings, f"fact {number} about deployment")
        cases: dict[str, Callable[[], object]] = {
            "read, first page": partial(call, "read", path="read.txt"),
            "read, last page": partial(call, "read", path="read.txt", offset=lines),
            "write": lambda: call("write", path="write.txt", content=f"{text}{next(serial)}"),
            "edit": edit,
            "grep, one file": partial(call, "grep", pattern="^version", path="read.txt"),
            "shell": partial(call, "shell", command=f"seq {lines}"),
            "job": job,
            "sql, read": partial(call, "sql", path="rows.db", query="SELECT max(name) FROM t"),
            "sql, write": partial(call, "sql", path="rows.db", query="INSERT INTO t (name) VALUES (1)"),
            "web_fetch": partial(call, "web_fetch", url=f"{site}/page.html"),
            "http_request": partial(call, "http_request", url=f"{site}/read.txt"),
            "search_memory": partial(call, "search_memory", query="deploying"),
            "save and delete_memory": save_and_delete,
        }
        times = {name: milliseconds(runs, case)[0] for name, case in cases.items()}
        server.shutdown()
    return times


def time_tree(root: Path, options: argparse.Namespace) -> None:
    print(f"\n{root}\n{'':32}{'opendot':>10}{'rg':>10}{'ratio':>8}{'without rg':>12}")
    with tools_in(root) as call:
        for tool, pattern, arguments in SEARCHES:
            ours = partial(call, tool, pattern=pattern)
            command = ["rg", "--hidden", "--no-require-git", *arguments, "."]
            theirs = partial(subprocess.run, command, cwd=root, stdout=subprocess.DEVNULL)
            own, rg = milliseconds(options.runs, ours, theirs)
            row = f"{tool + ' ' + pattern:32}{own:10.1f}{rg:10.1f}{own / rg:8.2f}"
            if options.without_rg:
                expected, started = ours(), time.perf_counter()
                with patch.dict(os.environ, PATH=""):
                    assert ours() == expected
                row += f"{(time.perf_counter() - started) * 1000:12.1f}"
            print(row, flush=True)
        if options.index:
            started = time.perf_counter()
            files = update_index(call.workspace).files
            size = (call.workspace.settings.data / "cache" / FILE_NAME).stat().st_size
            print(f"index of {files:,} files: {time.perf_counter() - started:.1f} s, {size / 1e6:.1f} MB")
            (search,) = milliseconds(options.runs, partial(call, "codebase_search", query="parse header"))
            print(f"{'codebase_search':32}{search:10.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tree", type=Path, action="append", default=[], help="a source tree to search")
    parser.add_argument("--lines", type=int, default=10_000, help="the small input's size; 0 skips that part")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--index", action="store_true", help="also build and query each tree's index")
    parser.add_argument(
        "--without-rg", action="store_true", help="also search without rg, and compare results"
    )
    options = parser.parse_args()
    print("Median milliseconds")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder).resolve()
        os.environ["OPENDOT_HOME"] = str(scratch / "home")
        if options.lines:
            small = time_generated(scratch / "small", options.lines, options.runs)
            large = time_generated(scratch / "large", options.lines * 10, options.runs)
            print(f"{'lines':32}{options.lines:10,}{options.lines * 10:10,}{'ratio':>8}")
            for name in small:
                print(f"{name:32}{small[name]:10.1f}{large[name]:10.1f}{large[name] / small[name]:8.1f}")
        for tree in options.tree:
            time_tree(tree.resolve(), options)


if __name__ == "__main__":
    main()
