"""opendot's history beside its peers, on a copy of any tree. Peers that are not on PATH are left out."""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.peers import Jujutsu, Namesake, Opendot, Restic, ShadowGit, size_on_disk, timed

PROGRAM = Path(sys.executable).with_name("opendot")
MANY, MANY_RUNS = 10_000, 7
UNITS = {"first": ("s", 1), "record": ("ms", 1e3), "undo": ("ms", 1e3), "store": ("MB", 1e-6)}
UNITS |= {"record many": ("s", 1), "undo many": ("s", 1)}


def append(paths):
    for path in paths:
        with open(path, "ab") as file:
            file.write(b"\n%d\n" % time.time_ns())


def settle():
    os.sync()
    time.sleep(1.1)  # git reads again whatever is as new as its index


def files_of(tree):
    return [path for path in sorted(tree.rglob("*")) if path.is_file() and not path.is_symlink()]


def sources(files):
    """Changes go to plain source files, which peers seldom ignore."""
    return [path for path in files if path.suffix in (".c", ".h", ".py", ".js", ".txt")] or files


def begin(kind, source, scratch):
    """A peer on a copy of its own, with its first snapshot's figures."""
    tree = Path(tempfile.mkdtemp(dir=scratch)) / "tree"
    subprocess.run(["cp", "-a", source, tree], check=True)
    files, firsts, peer = files_of(tree), [], None
    while not firsts or (len(firsts) < 5 and sum(firsts) < 20):
        if peer:
            peer.close()
        settle()
        for path in files:  # every peer starts with the tree in memory
            path.read_bytes()
        peer = kind(tree, scratch)
        firsts.append(peer.first())
    return peer, {"first": firsts, "store": [size_on_disk(peer.store)]}


def change(peer, names):
    """Every undo is checked, so that none is timed for doing nothing."""
    paths = [peer.tree / name for name in names]
    sizes = [path.stat().st_size for path in paths]
    seconds = {"record": peer.record(partial(append, paths))}
    if peer.can_undo:
        seconds["undo"] = peer.undo()
        left = sum(path.stat().st_size != size for path, size in zip(paths, sizes, strict=True))
        ignored = 0 if isinstance(peer, Opendot) else len(paths) // 10  # what a .gitignore names
        assert left <= ignored, f"{peer.name} did not undo {left} files"
    return seconds


def measure(kinds, source, scratch, runs):
    """Each peer's figures. They take turns at the large changes, as the disk's speed drifts."""
    names, found = [path.relative_to(source) for path in sources(files_of(source))], {}
    for kind in kinds:
        peer, figures = begin(kind, source, scratch)
        found[peer] = figures
        settle()
        chance, started = random.Random(1), time.monotonic()
        change(peer, [chance.choice(names)])  # a warm-up
        for number in range(runs):
            if number < 3 or time.monotonic() - started < 20:
                for row, seconds in change(peer, [chance.choice(names)]).items():
                    figures.setdefault(row, []).append(seconds)
    for number in range(MANY_RUNS if len(names) >= MANY else 0):
        chosen = random.Random(number).sample(names, MANY)
        for peer in [peer for peer in found if not isinstance(peer, Namesake)]:
            settle()
            for row, seconds in change(peer, chosen).items():
                found[peer].setdefault(f"{row} many", []).append(seconds)
    for peer, figures in found.items():
        peer.close()
        if "undo many" in figures:
            print(f"{peer.name}, each large undo:", *(f"{each:.1f}" for each in figures["undo many"]))
    return {peer.name: {row: median(each) for row, each in found[peer].items()} for peer in found}


def whole_processes(tree, scratch, files, runs, actions):
    """Pairs of our time and its yardstick, taken in turns."""

    def process(*command):
        return timed(lambda: subprocess.run(command, cwd=tree, check=True, capture_output=True))

    process(PROGRAM, "run", "true")
    git, scanning = ShadowGit(tree, scratch), Opendot(tree, scratch, watch=False)
    git.first()
    if actions:
        filler = Opendot(tree, scratch)
        for _ in range(actions):
            filler.record(partial(files[0].write_text, str(time.time_ns())))
        filler.workspace.close()
    settle()
    rows = {}
    for number in range(runs + 1):
        edit = partial(append, [files[number % len(files)]])
        snapshot, start = git.record(edit), process(sys.executable, "-c", "import typer, sqlite3")
        scan = timed(scanning.workspace.catch_up)
        scanning.record(edit)
        for name, pair in {
            "a scan with no watcher / shadow git": (scan, snapshot),
            "opendot log / importing typer and sqlite3": (process(PROGRAM, "log"), start),
            "opendot undo / importing typer and sqlite3": (process(PROGRAM, "undo"), start),
            "opendot run true / shadow git": (process(PROGRAM, "run", "true"), snapshot),
        }.items():
            rows.setdefault(name, []).append(pair)
    git.close()
    scanning.close()
    return {name: [median(side) for side in zip(*pairs[1:], strict=True)] for name, pairs in rows.items()}


def peak_memory(tree):
    """Of a process that takes the first snapshot, and records and undoes an action."""
    script = (
        "import pathlib, shutil; from opendot import Workspace\n"
        "with Workspace('.') as ws:\n"
        "    with ws.action('benchmark'): pathlib.Path('benchmark').write_text('x')\n"
        "    ws.undo()\n"
        "shutil.rmtree(ws.settings.data)\n"
        "print(next(line.split()[1] for line in open('/proc/self/status') if line.startswith('VmHWM')))"
    )
    return int(subprocess.check_output([sys.executable, "-c", script], cwd=tree)) * 1024


def report(peers):
    print(f"{'':16}" + "".join(f"{name:>14}" for name in peers) + "   best peer / opendot")
    for row, (unit, scale) in UNITS.items():
        if row in peers["opendot"]:
            cells = "".join(f"{f[row] * scale:14.3f}" if row in f else " " * 14 for f in peers.values())
            best = min((f[row] for name, f in peers.items() if name != "opendot" and row in f), default=0)
            print(f"{f'{row}, {unit}':16}{cells}   {best / peers['opendot'][row]:.2f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trees", nargs="+", type=Path)
    parser.add_argument("--runs", type=int, default=15)
    parser.add_argument("--peers", default="git,jj,restic", help="which programs to run beside opendot")
    parser.add_argument("--namesake", metavar="PYTHON", help="an interpreter that has PyPI's opendot 0.4.3")
    parser.add_argument(
        "--actions", type=int, default=0, help="record this many before timing whole processes"
    )
    parser.add_argument("--json", type=Path, help="also write the figures here, for benchmarks.chart")
    given, results = parser.parse_args(), {}
    for source in given.trees:
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder).resolve()
            os.environ["OPENDOT_HOME"] = str(scratch / "home")
            every = files_of(source)
            print(
                f"\n{source.name}: {len(every):,} files, {sum(p.stat().st_size for p in every) / 1e6:,.0f} MB"
            )
            kinds = [
                k
                for k in (ShadowGit, Jujutsu, Restic)
                if k.program in given.peers and shutil.which(k.program)
            ]
            if given.namesake:
                kinds.append(partial(Namesake, python=given.namesake))
            peers = measure([Opendot, *kinds], source, scratch, given.runs)
            report(peers)
            tree = scratch / "tree"
            subprocess.run(["cp", "-a", source, tree], check=True)
            files = sources(files_of(tree))
            if sys.platform == "linux":
                print(f"peak memory of history: {peak_memory(tree) / 1e6:.0f} MB")
            for name, (ours, theirs) in whole_processes(
                tree, scratch, files, given.runs, given.actions
            ).items():
                print(f"{name}: {ours * 1000:.1f} / {theirs * 1000:.1f} ms = {ours / theirs:.2f}x")
            results[source.name] = peers
    if given.json:
        given.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
