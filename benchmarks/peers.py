"""opendot and the other ways to checkpoint a tree, behind one interface. Each call returns its seconds."""

import os
import shutil
import subprocess
import time
from pathlib import Path

from opendot import Workspace
from opendot.settings import load


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def size_on_disk(folder):
    return sum(path.lstat().st_blocks * 512 for path in Path(folder).rglob("*"))


class Peer:
    """`record(change)` calls `change` and checkpoints it; the change itself is not counted."""

    can_undo = True

    def __init__(self, tree, scratch):
        self.tree, self.store = tree, scratch / self.name.replace(" ", "-")
        self.env = {**os.environ, "HOME": str(scratch)}

    def run(self, *command):
        done = subprocess.run(
            command, cwd=self.tree, env=self.env, check=True, capture_output=True, text=True
        )
        return done.stdout.strip()

    def first(self):
        return timed(self.snapshot)

    def record(self, change):
        change()
        return timed(self.snapshot)

    def close(self):
        shutil.rmtree(self.store, ignore_errors=True)


class Opendot(Peer):
    name = "opendot"

    def __init__(self, tree, scratch, watch=True):
        super().__init__(tree, scratch)
        self.workspace = Workspace(tree, load(tree), watch=watch)
        self.store = self.workspace.settings.data

    def first(self):
        return timed(lambda: self.record(lambda: None))

    def record(self, change):
        started = time.perf_counter()
        with self.workspace.action("benchmark"):
            own = timed(change)
        return time.perf_counter() - started - own

    def undo(self):
        return timed(self.workspace.undo)

    def close(self):
        self.workspace.close()
        super().close()


class ShadowGit(Peer):
    name, program = "shadow git", "git"

    def __init__(self, tree, scratch):
        super().__init__(tree, scratch)
        self.env |= {"GIT_DIR": str(self.store), "GIT_WORK_TREE": str(tree)}
        self.run("git", "init", "-q")
        self.run("git", "config", "feature.manyFiles", "true")
        self.trees = []

    def snapshot(self):
        self.run("git", "add", "-A")
        self.trees.append(self.run("git", "write-tree"))

    def undo(self):
        self.trees.pop()
        return timed(lambda: self.run("git", "read-tree", "--reset", "-u", self.trees[-1]))


class Jujutsu(Peer):
    name = program = "jj"

    def __init__(self, tree, scratch):
        super().__init__(tree, scratch)
        self.store = tree / ".jj"
        self.env |= {"JJ_USER": "benchmark", "JJ_EMAIL": "benchmark@example.invalid"}
        self.jj = ("jj", "--config", "snapshot.max-new-file-size=0", "--quiet")

    def first(self):
        return timed(lambda: (self.run(*self.jj, "git", "init", "--no-colocate"), self.snapshot()))

    def snapshot(self):
        self.run(*self.jj, "util", "snapshot")

    def undo(self):
        return timed(lambda: self.run(*self.jj, "undo"))


class Restic(Peer):
    name = program = "restic"
    can_undo = False

    def __init__(self, tree, scratch):
        super().__init__(tree, scratch)
        self.env |= {"RESTIC_REPOSITORY": str(self.store), "RESTIC_PASSWORD": "benchmark"}
        self.run("restic", "init")

    def snapshot(self):
        self.run("restic", "backup", "-q", ".")


class Namesake(Peer):
    """The unrelated package of the same name on PyPI, timed inside a running process of its own."""

    name = "PyPI opendot"
    _DRIVER = """
import sys, time
from opendot.reversibility.engine import Reversibility
from opendot.reversibility.snapshots import IgnoreRules
engine = Reversibility(sys.argv[1], IgnoreRules())
for line in sys.stdin:
    started = time.perf_counter()
    engine.undo_last() if line == "undo\\n" else engine.before_action("shell", "benchmark")
    print(time.perf_counter() - started, flush=True)
"""

    def __init__(self, tree, scratch, python):
        super().__init__(tree, scratch)
        self.store.mkdir()
        env = {**self.env, "HOME": str(self.store), "OPENDOT_HOME": str(self.store)}
        self.process = subprocess.Popen(
            [python, "-I", "-c", self._DRIVER, tree],
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, word):
        print(word, file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())

    def first(self):
        return self.ask("snapshot")

    def record(self, change):
        seconds = self.ask("snapshot")  # it takes its one snapshot before an action
        change()
        return seconds

    def undo(self):
        return self.ask("undo")

    def close(self):
        self.process.communicate()
        super().close()
