"""How often opendot asks on recorded agent commands, and how long a verdict takes. Nothing is run.

Each line of the file is a JSON object whose "commands" is a list of shell commands.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from opendot.guard.judge import judge
from opendot.guard.request import Ground, Holds, Policy, RunCommand
from opendot.guard.secrets import hidden_paths

FENCES = {
    "bubblewrap": Holds("bubblewrap", metadata=True, read_only=True, private=True),
    "landlock": Holds("landlock", metadata=False, read_only=False, private=False),
    "no fence": None,
}


def measure(name: str, commands: list[str], ground: Ground, top: int) -> None:
    stopped, seconds = Counter[str](), []
    for command in commands:
        start = time.perf_counter()
        verdict = judge(RunCommand(command, ground.root), Policy(), ground)
        seconds.append(time.perf_counter() - start)
        if verdict.verdict != "run":
            stopped[verdict.reasons[0].partition(";")[0]] += 1
    median, slow = (statistics.quantiles(seconds, n=100)[at] * 1000 for at in (49, 98))
    print(
        f"{name:<11} asks on {stopped.total()} of {len(commands)} ({stopped.total() / len(commands):.2%}); "
        f"a verdict takes {median:.2f} ms (median), {slow:.2f} ms (99th percentile)"
    )
    for reason, count in stopped.most_common(top):
        print(f"{count:>9}  {reason}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--recorded-in", default="/testbed", help="where the repository was (%(default)s)")
    parser.add_argument("--reasons", type=int, default=0, metavar="N", help="list the N commonest reasons")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, options.file.open() as lines:
        base = Path(folder).resolve()
        root = base / "repository"
        subprocess.run(["git", "init", "--quiet", root], check=True)
        recorded = (command for line in lines if line.strip() for command in json.loads(line)["commands"])
        commands = [command.replace(options.recorded_in, str(root)) for command in recorded]
        for name, fence in FENCES.items():
            ground = Ground(root, base / "scratch", hidden_paths(base / "home"), fence)
            measure(name, commands, ground, options.reasons)


if __name__ == "__main__":
    main()
