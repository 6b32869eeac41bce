"""How long a verdict takes on very large commands or, given a file, how often opendot asks. Nothing is run.

Each line of the file is a JSON object whose "commands" is a list of recorded shell commands.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from opendot.guard.judge import judge
from opendot.guard.request import Ground, Holds, Policy, RunCommand
from opendot.guard.secrets import hidden_paths
from opendot.history.scope import Scope

FENCES = {
    "bubblewrap": Holds("bubblewrap", metadata=True, read_only=True, private=True),
    "landlock": Holds("landlock", metadata=False, read_only=False, private=False),
    "no fence": None,
}
DENYING = Policy(deny=("git push", "*.pem", "secrets/"))
# Each is judged at a tenth of its size and at its size. `wide` and `tree` are folders of that many files.
LARGE: dict[str, tuple[int, Callable[[int], str]]] = {
    "heredoc, bytes": (10**6, lambda n: "cat > a.py <<'E'\n" + "print('a line', x)\n" * (n // 19) + "E"),
    "expanded heredoc": (10**6, lambda n: "python - <<E\n" + "print('a line', x)\n" * (n // 19) + "E"),
    "rm, arguments": (10_000, lambda n: "rm " + _each("src/f{}.py", " ", n)),
    "git add, arguments": (10_000, lambda n: "git add " + _each("src/f{}.py", " ", n)),
    "cp, arguments": (10_000, lambda n: f"cp {_each('src/f{}.py', ' ', n)} out/"),
    "grep, options": (5_000, lambda n: f"grep {_each('-e w{}', ' ', n)} notes"),
    "mv, commands": (2_000, lambda n: _each("mv a{0} b{0}", "\n", n)),
    "assignments": (5_000, lambda n: _each("v{}=1", ";", n)),
    "pipeline, stages": (2_000, lambda n: _each("cat", " | ", n)),
    "nesting, levels": (1_000, lambda n: "echo $(" * n + ")" * n),
    "wc, glob": (100_000, lambda n: f"wc -l wide{n}/*.txt"),
    "rm, glob": (100_000, lambda n: f"rm wide{n}/*.txt"),
    "loop, glob": (100_000, lambda n: f'for f in wide{n}/*.txt; do wc -l "$f"; done'),
    "rm -rf, tree": (250_000, lambda n: f"rm -rf tree{n}"),
}


def _each(form: str, separator: str, count: int) -> str:
    return separator.join(map(form.format, range(count)))


def _fill(folder: Path, count: int, *, per_folder: int) -> None:
    """Hard links are the quickest files to make, and a verdict reads only names."""
    for number in range(count):
        name = f"{folder}/{number // per_folder if per_folder < count else ''}/{number}.txt"
        if number % per_folder == 0 or number % 50_000 == 0:
            (first := Path(name)).parent.mkdir(parents=True, exist_ok=True)
            first.touch()
        else:
            os.link(first, name)


def measure_large(ground: Ground) -> None:
    root = ground.root
    for count in (10_000, 100_000):
        _fill(root / f"wide{count}", count, per_folder=count)
    for count in (25_000, 250_000):
        _fill(root / f"tree{count}", count, per_folder=50)
    scope = Scope(str(root), ("*.log",), (), None)
    skipping = replace(ground, skipped=scope.skips)
    setups = {
        "no rules": (Policy(), ground),
        "deny rules": (DENYING, ground),
        "skip rule": (Policy(), skipping),
    }
    print("CPU ms at a tenth of the size and at the size, and the verdict\n")
    print(f"{'':<20}{'size':>9}" + "".join(f"{name:>24}" for name in setups))
    judge(RunCommand("ls a", root), DENYING, ground)
    for name, (size, command) in LARGE.items():
        row = f"{name:<20}{size:>9,}"
        for policy, where in setups.values():
            for text in (command(size // 10), command(size)):
                start = time.process_time()
                verdict = judge(RunCommand(text, root), policy, where)
                row += f"{(time.process_time() - start) * 1000:>9.1f}"
            row += f"{verdict.verdict:>6}"
        print(row, flush=True)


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
    parser.add_argument("file", type=Path, nargs="?")
    parser.add_argument("--recorded-in", default="/testbed", help="where the repository was (%(default)s)")
    parser.add_argument("--reasons", type=int, default=0, metavar="N", help="list the N commonest reasons")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        base = Path(folder).resolve()
        root = base / "repository"
        subprocess.run(["git", "init", "--quiet", root], check=True)
        ground = Ground(root, base / "scratch", hidden_paths(base / "home"), FENCES["bubblewrap"])
        if options.file is None:
            measure_large(ground)
            return
        lines = options.file.read_bytes().splitlines()
        recorded = (command for line in lines if line.strip() for command in json.loads(line)["commands"])
        commands = [command.replace(options.recorded_in, str(root)) for command in recorded]
        for name, fence in FENCES.items():
            measure(name, commands, replace(ground, fence=fence), options.reasons)


if __name__ == "__main__":
    main()
