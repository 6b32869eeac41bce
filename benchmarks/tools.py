"""Times each built-in tool on a small and a ten times larger input, and grep and glob beside ripgrep.

    python -m benchmarks.tools [--tree SMALL --tree LARGE] [--index] [--without-rg] [--awkward GIGABYTES]

Calls go through `invoke` and a real workspace, so verdicts, snapshots and masking are included. The trees are
only read. web_search is left out, since its time is that of a hosted service.
"""

import argparse
import asyncio
import os
import re
import sqlite3
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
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
from opendot.tools.tool import Context, Result
from opendot.workspace import Workspace
from opendot.workspace.caller import Caller

Calls = list[tuple[str, dict[str, object]]]
SEARCHES = (
    ("grep", "no_such_name_anywhere", ["-n", "no_such_name_anywhere"]),
    ("grep", r"\w+_unlikely_\w+\(", ["-n", r"\w+_unlikely_\w+\("]),
    ("grep", "(?i)fixme.*race", ["-n", "(?i)fixme.*race"]),
    ("grep", "return", ["-n", "return"]),
    ("glob", "**/*.rs", ["--files", "-g", "*.rs"]),
    ("glob", "**/*.{c,py}", ["--files", "-g", "*.{c,py}"]),
)
QUERIES = ("parse header", "where is the queue drained", "register device interrupt")


class Tools:
    def __init__(self, workspace: Workspace, runner: asyncio.Runner) -> None:
        self.workspace = workspace
        self._runner = runner
        registry = Registry()
        builtin.register(registry)
        self._context = Context(
            workspace=workspace, caller=Caller(by_model=True), registry=registry, vision=True
        )

    def attempt(self, tool: str, arguments: Mapping[str, object], video: bool = False) -> Result:
        context = replace(self._context, video=video)
        return self._runner.run(invoke(context.registry.tools[tool], context, arguments))

    def __call__(self, tool: str, video: bool = False, /, **arguments: object) -> str:
        result = self.attempt(tool, arguments, video)
        assert not result.error and "Without a value" not in result.text, result.text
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

    def edit_all() -> None:
        (root / "minified.txt").write_text(text.replace("\n", ";"))
        call("edit", path="minified.txt", old=";", new=";\n", all=True)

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
            "edit, every match in one line": edit_all,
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
            time_index(call, options.runs)


def time_index(call: Tools, runs: int) -> None:
    def timed(name: str, work: Callable[[], object]) -> None:
        started, cpu = time.perf_counter(), cpu_seconds()
        work()
        print(
            f"{name:32}{time.perf_counter() - started:10.1f} s ({cpu_seconds() - cpu:.1f} s of CPU)",
            flush=True,
        )

    searches = [partial(call, "codebase_search", query=query) for query in QUERIES]
    timed("codebase_search, first answer", searches[0])
    timed("the rest of the index", partial(update_index, call.workspace))
    size = (call.workspace.settings.data / "cache" / FILE_NAME).stat().st_size
    print(f"{'its size':32}{size / 1e6:10.1f} MB")
    for query, taken in zip(QUERIES, milliseconds(runs, *searches), strict=True):
        print(f"{query:32}{taken:10.1f}")


def cpu_seconds() -> float:
    """Of this process and the children that it has waited for."""
    return sum(os.times()[:4])


def peak_megabytes() -> str:
    """This process's, since the last call. Linux only."""
    with suppress(OSError):
        peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
        Path("/proc/self/clear_refs").write_text("5")
        return f"{int(peak) / 1024:.0f}"
    return ""


def huge_file(root: Path, gigabytes: float) -> Calls:
    blocks = round(gigabytes * 1000)
    with (root / "a.log").open("wb") as file:
        file.writelines([(b"request served".ljust(49) + b"\n") * 20_000] * blocks + [b"needle\n"])
    return file_calls(last_line=blocks * 20_000 + 1)


def line_of_100_megabytes(root: Path, _: float) -> Calls:
    (root / "a.log").write_bytes(b'{"served":1},' * 7_700_000 + b"\nneedle\n")
    return file_calls(last_line=2)


def file_calls(last_line: int) -> Calls:
    return [
        ("read", {"path": "a.log"}),
        ("read", {"path": "a.log", "offset": last_line}),
        ("grep", {"pattern": "served"}),
        ("grep", {"pattern": "needle"}),
        ("edit", {"path": "a.log", "old": "needle", "new": "pin"}),
        ("write", {"path": "a.log", "content": "more", "append": True}),
    ]


def folder_of_100_000_files(root: Path, _: float) -> Calls:
    for number in range(100_000):
        (root / f"photo_{number:06}.txt").touch()
    return [
        ("read", {"path": "."}),
        ("read", {"path": ".", "offset": 99_990}),
        ("read", {"path": "photo_1.txt"}),
        ("glob", {"pattern": "*.txt"}),
        ("glob", {"pattern": "*99999*"}),
        ("grep", {"pattern": "needle"}),
    ]


def project_with_node_modules(root: Path, _: float) -> Calls:
    for folder in ("src", *(f"node_modules/package{number}/lib" for number in range(400))):
        (root / folder).mkdir(parents=True)
        for number in range(100):
            (root / folder / f"part{number}.js").write_text(f"export function render{number}() {{}}\n")
    return [
        ("grep", {"pattern": "render99"}),
        ("grep", {"pattern": "render99", "path": "node_modules"}),
        ("glob", {"pattern": "*.js"}),
        ("codebase_search", {"query": "render99"}),
    ]


def gigabyte_of_output(root: Path, _: float) -> Calls:
    return [("shell", {"command": "yes 'a line of output' | head -c 1000000000", "timeout": 600})]


def time_awkward(scratch: Path, gigabytes: float) -> None:
    print(f"\n{'One run each':72}{'ms':>8}{'CPU ms':>8}{'peak MB':>9}")
    for make in AWKWARD:
        with tempfile.TemporaryDirectory(dir=scratch) as folder, tools_in(Path(folder)) as call:
            print(make.__name__.replace("_", " "))
            for tool, arguments in make(Path(folder), gigabytes):
                peak_megabytes()
                started, cpu = time.perf_counter(), cpu_seconds()
                refused = call.attempt(tool, arguments).error
                times = f"{(time.perf_counter() - started) * 1000:8.0f}{(cpu_seconds() - cpu) * 1000:8.0f}"
                name = " ".join([tool, *map(str, arguments.values()), "(refused)" * refused])
                print(f"  {name:70}{times}{peak_megabytes():>9}", flush=True)


AWKWARD = (
    huge_file,
    line_of_100_megabytes,
    folder_of_100_000_files,
    project_with_node_modules,
    gigabyte_of_output,
)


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
    parser.add_argument(
        "--awkward", type=float, default=1, help="gigabytes in the huge file; 0 skips that part"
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
        if options.awkward:
            time_awkward(scratch, options.awkward)
        for tree in options.tree:
            time_tree(tree.resolve(), options)


if __name__ == "__main__":
    main()
