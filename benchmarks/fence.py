"""What the fence and the sandbox add to a command, what they cost to put up, and whether they rest."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from opendot.errors import OpendotError
from opendot.settings import Settings, load
from opendot.workspace import Caller, Workspace
from opendot.workspace.sandbox import sandboxed
from opendot.workspace.shell import Shell
from opendot.workspace.shell.fence import BACK_ENDS
from tests.workspace.sandbox.podman import IMAGE, NEEDED, own_podman


def median_ms(work: Callable[[], object], runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def measure(settings: Settings, runs: int) -> tuple[float, float, float]:
    """The time of one command, of `busy`, and of a whole shell that runs one command."""

    def run(shell: Shell) -> None:
        assert shell.run("true", fenced=True, cwd=settings.root).status == 0

    def whole() -> None:
        shell = Shell(settings)
        try:
            run(shell)
        finally:
            shell.close()

    cold = median_ms(whole, max(1, runs // 10))
    shell = Shell(settings)
    try:
        run(shell)
        return median_ms(lambda: run(shell), runs), median_ms(shell.busy, runs), cold
    finally:
        shell.close()


def wakings(pid: int) -> int:
    """How often the threads of a process, and of all below it, have gone to sleep."""
    total = 0
    for task in Path(f"/proc/{pid}/task").iterdir():
        total += int((task / "status").read_text().partition("\nvoluntary_ctxt_switches:")[2].split()[0])
        total += sum(wakings(int(child)) for child in (task / "children").read_text().split())
    return total


def measure_rest(root: Path, seconds: float = 5) -> None:
    with Workspace(root) as workspace:
        for name, start in (("after a command", workspace.run), ("beside a job", workspace.start_job)):
            start("true" if start == workspace.run else "sleep 600")
            time.sleep(2)
            before, cpu = wakings(os.getpid()), time.process_time()
            time.sleep(seconds)
            share, count = (time.process_time() - cpu) / seconds, wakings(os.getpid()) - before - 1
            print(f"idle {name}: {count / seconds:.1f} wakings a second, {share:.2%} of a core")


def measure_programs(root: Path) -> None:
    for arguments in (["--version"], ["explain", "pytest && git push"], ["doctor"]):
        argv = [sys.executable, "-m", "opendot", *arguments]
        took = median_ms(lambda argv=argv: subprocess.run(argv, cwd=root, capture_output=True, check=True), 5)
        print(f"opendot {arguments[0]}: {took:.0f} ms")


@contextmanager
def timed(name: str) -> Iterator[None]:
    wall, before = time.perf_counter(), os.times()
    yield
    after = os.times()
    cpu = f"{after.user - before.user:.2f} user, {after.system - before.system:.2f} system"
    print(f"  {name:<28}{time.perf_counter() - wall:>7.2f} s  (opendot's CPU: {cpu})", flush=True)


def measure_sandbox(tree: Path, root: Path) -> None:
    """The workspace is a copy of `tree` that already has its first snapshot."""
    print(f"\n--sandbox on {tree.name}, {sum(len(files) for _, _, files in os.walk(tree)):,} files")
    with timed("cp -a, for comparison"):
        subprocess.run(["cp", "-a", f"{tree}/.", root], check=True)
    settings = load(root)
    with Workspace(root, settings, watch=False) as workspace:
        workspace.run("true")
    install = "mkdir -p node_modules/$p; for f in $(seq 50); do echo $p.$f > node_modules/$p/$f.js; done"
    for name, command in (
        ("1 file", "date > new"),
        ("5,000 files", f"for p in $(seq 100); do {install}; done"),
    ):
        block = sandboxed(settings, IMAGE)
        with timed("copy and start"):
            box = block.__enter__()
        try:
            with timed("first command"):
                box.workspace.run("true")
            with timed(f"command that adds {name}"):
                assert box.workspace.run(command).status == 0
            with timed(f"apply {name}"):
                assert box.apply(Caller())
        finally:
            with timed("clear away"):
                block.__exit__(None, None, None)


def make_packages(folder: Path) -> Path:
    for package in range(400):
        (place := folder / f"node_modules/p{package}/lib").mkdir(parents=True)
        for number in range(50):
            (place / f"{number}.js").write_text(f"exports.f = () => [{package}, {number}];\n" * 60)
    (folder / "package.json").write_text("{}")
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="commands for each median")
    parser.add_argument(
        "trees", nargs="*", type=Path, help="for the sandbox (default: a made-up node_modules)"
    )
    options = parser.parse_args()
    runs = options.runs
    bare = median_ms(lambda: subprocess.run(["bash", "-c", "true"], capture_output=True, check=True), runs)
    print(f"`bash -c true` through subprocess: {bare:.2f} ms. Medians, in ms:\n")
    print(f"{'fence':<12}{'command':>9}{'added':>9}{'busy':>9}{'start, one command and close':>31}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        (root := folder / "project").mkdir()
        for fence in ("off", *BACK_ENDS):
            settings = Settings(root=root, home=folder / "home", data=folder / "data", fence=fence)
            try:
                command, busy, cold = measure(settings, runs)
            except OpendotError as error:
                print(f"{fence:<12}{error.message}")
            else:
                print(f"{fence:<12}{command:>9.2f}{command - bare:>9.2f}{busy:>9.2f}{cold:>31.1f}")
        os.environ["OPENDOT_HOME"] = str(folder / "home")
        subprocess.run(["git", "init", "--quiet", root], check=True)
        print()
        if sys.platform == "linux":
            measure_rest(root)
        if not all(map(shutil.which, NEEDED)):
            sys.exit(f"The rest needs {', '.join(NEEDED)}.")
        with own_podman() as variables:
            os.environ.update(variables)
            measure_programs(root)
            for number, tree in enumerate(options.trees or [make_packages(folder / "packages")]):
                measure_sandbox(tree, folder / f"copy{number}")


if __name__ == "__main__":
    main()
