"""What the fence adds to a command, and what it costs to put up."""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from opendot.errors import OpendotError
from opendot.settings import Settings
from opendot.workspace.shell import Shell
from opendot.workspace.shell.fence import BACK_ENDS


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="commands for each median")
    runs = parser.parse_args().runs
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


if __name__ == "__main__":
    main()
