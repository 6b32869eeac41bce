"""A real workspace to judge requests in. No command given to it is ever run."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from opendot.guard.judge import judge
from opendot.guard.request import Ground, Holds, Policy, RunCommand
from opendot.guard.secrets import hidden_paths

BUBBLEWRAP = Holds("bubblewrap", metadata=True, read_only=True, private=True)
LANDLOCK = Holds("landlock", metadata=False, read_only=False, private=False)
SANDBOX = Holds("sandbox", metadata=True, read_only=False, private=True, sealed=True)
every_fence = pytest.mark.parametrize(
    "fence", [None, LANDLOCK, BUBBLEWRAP], ids=["off", "landlock", "bubblewrap"]
)


def lines(table):
    """One command a line, with ⏎ for a line break inside it."""
    return [line.strip().replace("⏎", "\n") for line in table.strip().splitlines()]


@dataclass
class Scene:
    root: Path
    home: Path

    def __call__(self, request, fence=None, *, allow=(), deny=(), yes=False, plan=False, **ground):
        if isinstance(request, str):
            request = RunCommand(request, self.root)
        hidden = hidden_paths(self.home / ".opendot")
        ground = Ground(self.root, self.root.parent / "scratch", hidden, fence, **ground)
        return judge(request, Policy(tuple(allow), tuple(deny), yes, plan), ground)

    def not_judged(self, verdict, commands, *arguments, **options):
        """The commands that get some other verdict, each with its reasons."""
        verdicts = ((command, self(command, *arguments, **options)) for command in commands)
        return [(command, got.verdict, got.reasons) for command, got in verdicts if got.verdict != verdict]

    def write(self, name, text=""):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def git(self, *arguments):
        subprocess.run(["git", *map(str, arguments)], cwd=self.root, check=True, capture_output=True)


def make_scene(root, home):
    """`out` and `note` are symlinks that lead out of the workspace, and `keys` leads to ~/.ssh."""
    scene = Scene(root, home.resolve())
    for name in ("src/app.py", "src/deep/x.py", "notes", "f", "../other/file", home / ".ssh/id_ed25519"):
        scene.write(name, "text\n")
    (root / "out").symlink_to(root.parent / "other")
    (root / "note").symlink_to("../other/file")
    (root / "keys").symlink_to(home / ".ssh")
    scene.git("init")
    return scene
