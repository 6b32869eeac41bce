import os
import random
import subprocess
import threading

import pytest

from opendot.tools.search.tree import Tree, relative

RULES = [
    "*.log",
    "!keep.log",
    "/a",
    "b/",
    "a/b",
    "**/c",
    "a/**",
    "!a/b/",
    "!b",
    "*",
    "!*/",
    "!*.py",
    "[ab].py",
    "[!a].py",
    "?.log",
    "a/*/x.py",
    "/*.py",
    "!/a",
    "\\#odd",
    "#odd",
    "x.py/",
    "**/b/*.log",
    "!c/",
    "c/**/x.py",
]


def listed(folder, root):
    return [relative(path, root) for path in Tree(folder, root, threading.Event()).files(["--files"])]


@pytest.mark.parametrize("seed", range(25))
def test_ignore_rules_leave_out_what_git_leaves_out(project, files, either_way, seed):
    folders = ["", "a/", "b/", "a/b/", "a/c/", "b/c/", "a/b/c/"]
    files({folder + name: "" for folder in folders for name in ("x.py", "a.py", "k.log", "keep.log", "#odd")})
    choose = random.Random(seed)
    for folder in ("", *choose.sample(folders[1:], 2)):
        ending = choose.choice(["\n", "\r\n", "  \n"])
        files(
            {
                folder + ".gitignore": choose.choice(["", "\ufeffk.log\n"])
                + ending.join(choose.sample(RULES, 4))
            }
        )
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    output = subprocess.check_output(["git", "ls-files", "-oz", "--exclude-standard"], cwd=project, text=True)
    expected = output.split("\0")[:-1]
    assert listed(project, project) == expected
    for folder in folders[1:]:
        if inside := [path for path in expected if path.startswith(folder)]:
            assert listed(project / folder, project) == inside


def test_a_named_folder_is_searched_though_it_is_ignored(project, files, either_way):
    files({".gitignore": "dist/\n*.js\n", "dist/app.js": "", "node_modules/p/i.js": ""})
    assert listed(project, project) == [".gitignore"]
    assert listed(project / "dist", project) == ["dist/app.js"]
    assert listed(project / "node_modules/p", project) == ["node_modules/p/i.js"]


def test_a_search_that_starts_in_a_nested_repository_has_only_its_rules(project, files, either_way):
    files({".gitignore": "*.txt\n", "lib/.git/HEAD": "", "lib/a.txt": "", "b.txt": ""})
    assert listed(project, project) == [".gitignore"]
    assert listed(project / "lib", project) == ["lib/a.txt"]


def test_links_and_pipes_are_passed_over(project, files, either_way):
    files({"real/a": ""})
    (project / "loop").symlink_to(".")
    os.mkfifo(project / "pipe")
    assert listed(project, project) == ["real/a"]


def test_an_rg_inside_the_workspace_is_never_run(project, files, monkeypatch):
    files({"bin/rg": f"#!/bin/sh\ntouch {project}/ran\n"})
    (project / "bin/rg").chmod(0o755)
    monkeypatch.setenv("PATH", f"{project}/bin:{os.environ['PATH']}")
    assert listed(project, project) == ["bin/rg"]
    assert not (project / "ran").exists()
