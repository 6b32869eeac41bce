"""Replays recorded agent commands through `opendot -p`, undoes them one action at a time, and compares an
independent walk of the tree at every step.

The file has one task a line: {"task": NAME, "commands": [TEXT, ...]}. Nothing is approved, so whatever would
leave the workspace is declined.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.scripted import ScriptedServer, call
from tests.trees import walk

PROGRAM = Path(sys.executable).with_name("opendot")
CACHES = ("__pycache__", ".pytest_cache")
# Commands that name the network or an absolute path are not even offered.
ELSEWHERE = re.compile(
    r"https?://|\b(?:pip|curl|wget|apt|conda|ssh|socket)\b|(?<![\w./*-])(?:/(?!dev/null)\w|~|\.\./)"
)


def replay(tree, commands):
    """The number of actions, of those that changed something, and of those that were declined."""

    def opendot(*arguments, statuses=(0,)):
        done = subprocess.run(
            [PROGRAM, "-C", tree, *arguments], stdin=subprocess.DEVNULL, capture_output=True
        )
        assert done.returncode in statuses, done.stderr.decode()
        return done.stdout

    def look_then(step):
        return lambda _: trees.append(walk(tree, CACHES)) or step

    trees = []
    script = [
        *(look_then(call("shell", command=command, timeout=15)) for command in commands),
        look_then("Done."),
    ]
    with ScriptedServer(script) as server:
        actions = json.loads(opendot(*server.flags(), "-p", "Go on.", "--json", statuses=(0, 3)))["actions"]
    actions = [action for action in actions if action["kind"] == "shell"]
    assert len(actions) == len(commands)
    for action, before, after in reversed(list(zip(actions, trees, trees[1:], strict=False))):
        assert bool(action["changes"]) == (before != after), action["summary"]
        if action["changes"]:
            opendot("undo")
            assert walk(tree, CACHES) == before, action["summary"]
    return (
        len(actions),
        sum(bool(a["changes"]) for a in actions),
        sum(a["state"] == "refused" for a in actions),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", type=Path)
    parser.add_argument(
        "tree", type=Path, help="the project that the commands were meant for; a copy is used"
    )
    parser.add_argument("--match", default="", help="take only tasks whose name has this")
    parser.add_argument("--was-at", default="/testbed", help="where the project lay when they were recorded")
    parser.add_argument("--tasks", type=int, default=20)
    given, totals = parser.parse_args(), []
    tasks = [
        task
        for task in map(json.loads, given.commands.read_text().splitlines())
        if given.match in task["task"]
    ]
    with tempfile.TemporaryDirectory() as folder:
        tree = Path(folder).resolve() / "tree"
        os.environ.update(HOME=folder, OPENDOT_HOME=f"{folder}/.opendot")
        subprocess.run(["cp", "-a", given.tree, tree], check=True)
        for task in tasks[: given.tasks]:
            offered = [
                text for text in task["commands"] if not ELSEWHERE.search(text.replace(given.was_at, "."))
            ]
            totals.append(replay(tree, [text.replace(given.was_at, str(tree)) for text in offered]))
            print(task["task"], *totals[-1], flush=True)
    actions, undone, declined = map(sum, zip(*totals, strict=True))
    print(f"{len(totals)} tasks, {actions} actions, {declined} declined; all {undone} undos matched the walk")


if __name__ == "__main__":
    main()
