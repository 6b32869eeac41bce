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
MANY, MANY_RUNS = 10_000, 5
UNITS = {"first": ("s", 1), "record": ("ms", 1e3), "undo": ("ms", 1e3), "store": ("MB", 1e-6)}
UNITS |= {"record many": ("s", 1), "undo many": ("s", 1)}


def append(paths):
    for path in paths:
        with open(path, "ab") as file:
            file.write(b"\n%d\n" % time.time_ns())


def settle():
    os.sync()
    time.sleep(1.1)  # git reads again whatever is as new as its index


def measure(make, files_to_warm, files, runs):
    """One peer's figures. Every undo is checked, so that none is timed for doing nothing."""
    firsts, peer = [], None
    while not firsts or (len(firsts) < 5 and sum(firsts) < 20):
        if peer:
            peer.close()
        settle()
        for path in files_to_warm:  # every peer starts with the tree in memory
            path.read_bytes()
        peer = make()
        firsts.append(peer.first())
    found = {"first": median(firsts), "store": size_on_disk(peer.store), "record": [], "undo": []}
    settle()
    chance, started = random.Random(1), time.monotonic()
    changes = [("", [chance.choice(files)]) for _ in range(runs + 1)]
    if len(files) >= MANY and not isinstance(peer, Namesake):
        own = random.Random(peer.name)  # files that an earlier peer has just rewritten are cheaper to replace
        changes += [(" many", own.sample(files, MANY)) for _ in range(MANY_RUNS)]
    for number, (suffix, paths) in enumerate(changes):
        if not suffix and number > 3 and time.monotonic() - started > 20:
            continue
        if suffix:
            settle()
        size = paths[0].stat().st_size
        seconds = {"record": peer.record(partial(append, paths))}
        if peer.can_undo:
            seconds["undo"] = peer.undo()
            assert paths[0].stat().st_size == size, f"{peer.name} did not undo {paths[0]}"
        for name, value in seconds.items() if number else ():  # the first is a warm-up
            found.setdefault(name + suffix, []).append(value)
    peer.close()
    return peer.name, {name: median(v) if isinstance(v, list) else v for name, v in found.items() if v}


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
        change = partial(append, [files[number]])
        snapshot, start = git.record(change), process(sys.executable, "-c", "import typer, sqlite3")
        scan = timed(scanning.workspace.catch_up)
        scanning.record(change)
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
            tree = scratch / "tree"
            subprocess.run(["cp", "-a", source, tree], check=True)
            every = [path for path in sorted(tree.rglob("*")) if path.is_file() and not path.is_symlink()]
            # Changes go to plain source files, which no peer ignores.
            files = [path for path in every if path.suffix in (".c", ".h", ".py", ".js", ".txt")] or every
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
            peers = dict(
                measure(partial(kind, tree, scratch), every, files, given.runs) for kind in [Opendot, *kinds]
            )
            report(peers)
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
