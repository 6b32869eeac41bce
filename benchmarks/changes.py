"""History on large changes of many kinds, each at two sizes, so that what grows faster than the change shows."""

import argparse
import os
import tempfile
import time
from functools import partial
from pathlib import Path

from opendot import Workspace
from tests.trees import make

# Each kind is what the tree holds, and what the action does, for one of many numbers.
KINDS = {
    "edits": (["f{n}"], lambda n: write(f"f{n}")),
    "moved files": (["f{n}"], lambda n: os.renames(f"f{n}", f"sorted{n % 9}/f{n}")),
    "moved folders": (["d{n}/f"], lambda n: os.renames(f"d{n}", f"to/d{n}")),
    "moved dependencies": (["d{n}/node_modules/f", "d{n}/f"], lambda n: os.rename(f"d{n}", f"e{n}")),
    "new folders": ([], lambda n: write(f"d{n}/e/f")),
    "symlinks": ([], lambda n: os.symlink("target", f"l{n}")),
    "hard links": (["f{n}"], lambda n: (os.link(f"f{n}", f"g{n}"), write(f"f{n}"))),
    "names alike but for case": ([], lambda n: write(f"f{n}", f"F{n}")),
    "caches": (["d{n}/f.py"], lambda n: write(f"d{n}/f.py", f"d{n}/__pycache__/f.pyc")),
    "lock files": (["d{n}/package-lock.json"], lambda n: write(f"d{n}/package-lock.json")),
    "databases": (["{n}.db"], lambda n: write(f"{n}.db", f"{n}.db-wal")),
    "repositories": (["d{n}/.git/HEAD"], lambda n: write(f"d{n}/.git/index", f"d{n}/.git/refs/heads/main")),
}


def write(*names):
    make(Path(), {name: f"new {name}\n" for name in names})


def measure(held, change, size):
    """Seconds of CPU for each step."""
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["OPENDOT_HOME"] = f"{scratch}/home"
        root = Path(scratch).resolve() / "tree"
        root.mkdir()
        os.chdir(root)
        make(root, {name.format(n=n): f"{name} {n}\n" for name in held for n in range(size)})
        with Workspace(root) as workspace:

            def act(count):
                with workspace.action("change"):
                    for n in range(count):
                        change(n)

            act(0)
            steps = {"act": partial(act, size), "diff": workspace.preview, "undo": workspace.undo}
            return {name: cpu(step) for name, step in (steps | {"redo": workspace.redo}).items()}


def cpu(work):
    started = time.process_time()
    work()
    return time.process_time() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=5_000)
    size = parser.parse_args().size
    print(f"Seconds of CPU for {size:,}, and how many times as long that is as for a fifth as many")
    for kind, (held, change) in KINDS.items():
        small, large = measure(held, change, size // 5), measure(held, change, size)
        cells = [f"{step} {seconds:.2f} ({seconds / small[step]:.1f}x)" for step, seconds in large.items()]
        print(f"{kind}:", ", ".join(cells), flush=True)


if __name__ == "__main__":
    main()
