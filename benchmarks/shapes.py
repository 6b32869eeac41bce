"""History on trees of awkward shapes, each at two sizes, so that what grows faster than its input shows."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.peers import size_on_disk, timed
from opendot import Workspace
from opendot.settings import data_folder

PROGRAM = Path(sys.executable).with_name("opendot")


def spread(root, files, per_folder=50):
    for number in range(files):
        folder = root / f"d{number // per_folder // 100}" / f"d{number // per_folder}"
        if number % per_folder == 0:
            folder.mkdir(parents=True, exist_ok=True)
        (folder / f"f{number}.js").write_text(f"export const value = {number};\n" * 20)


def tree(root, files, per_folder):
    spread(root, files, per_folder)
    time.sleep(0.1)
    with Workspace(root) as workspace:

        def change():
            with workspace.action("change"):
                (root / "d0/d0/f0.js").write_text(str(time.time_ns()))

        figures = {"first": timed(change), "record": timed(change), "undo": timed(workspace.undo)}
    return figures | {"opendot run true": process(root, "run", "true")[0]}


def dependencies(root, files):
    spread(root / "node_modules", files)
    steps = {"run true": ("run", "true"), "run rm -rf": ("run", "rm -rf node_modules"), "undo": ("undo",)}
    return {name: process(root, *words)[0] for name, words in steps.items()}


def one_file(root, megabytes):
    with open(root / "data", "wb") as file:
        for _ in range(megabytes):
            file.write(os.urandom(10**6))
    store = data_folder(Path(os.environ["OPENDOT_HOME"]), root)
    first, size = process(root, "run", "true"), size_on_disk(store)
    change = process(root, "run", "printf x | dd of=data bs=1 seek=999999 conv=notrunc")
    added, undo = size_on_disk(store) - size, process(root, "undo")
    copy = timed(
        lambda: subprocess.run("cp data copy; sync copy; mv copy data", shell=True, cwd=root, check=True)
    )
    process(root, "run", "mv data moved")
    figures = {"first": first[0], "change a byte": change[0], "undo": undo[0], "cp, sync and mv": copy}
    figures["undo a move"] = process(root, "undo")[0]
    return figures | {"MB added": added / 1e6, "peak MB": max(first[1], change[1], undo[1])}


def process(root, *arguments):
    """Seconds, and peak memory in MB as Linux counts it."""
    started = time.perf_counter()
    child = subprocess.Popen(
        [PROGRAM, *arguments], cwd=root, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - started, usage.ru_maxrss / 1000


SHAPES = {
    "files": (lambda root, size: tree(root, size, 50), 250_000),
    "one-folder": (lambda root, size: tree(root, size, size), 100_000),
    "node_modules": (dependencies, 40_000),
    "megabytes": (one_file, 5_000),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), help=f"any of {', '.join(SHAPES)}")
    for name in parser.parse_args().shapes:
        measure, largest = SHAPES[name]
        for size in (largest // 5, largest):
            scratch = Path(tempfile.mkdtemp()).resolve()
            os.environ["OPENDOT_HOME"] = str(scratch / "home")
            (scratch / "tree").mkdir()
            figures = measure(scratch / "tree", size)
            print(
                f"{name} {size:,}:",
                ", ".join(f"{key} {value:.4g}" for key, value in figures.items()),
                flush=True,
            )
            shutil.rmtree(scratch)


if __name__ == "__main__":
    main()
