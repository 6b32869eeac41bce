import subprocess

import pytest

from opendot.guard.gitconfig import settings
from opendot.guard.planting import planted, reached, watched

CONFIG = b"[core]\n\trepositoryformatversion = 0\n\tbare = false\n"
RULES = b"# Notes\n\n```opendot\ndeny: git push\n```\n"


@pytest.mark.parametrize(
    "path",
    [
        ".git/hooks/pre-commit",
        ".git/hooks",
        ".GIT/Hooks/pre-push",
        "vendor/lib/.git/hooks/post-checkout",
        ".git/modules/a/b/hooks/pre-commit",
        ".git/modules/refs/hooks/pre-commit",
        ".husky/pre-commit",
    ],
)
def test_an_active_hook_is_planted(path):
    assert "git hook" in planted(path, None, b"#!/bin/sh\n")
    assert planted(path, b"same", b"same")
    assert planted(path, b"#!/bin/sh\n", None) is None


@pytest.mark.parametrize(
    "path",
    [
        "src/app.py",
        "src/hooks/use-thing",
        ".git/hooks/pre-commit.sample",
        ".git/index",
        ".gitignore",
        ".github/ci.yml",
    ],
)
def test_ordinary_files_are_not_watched(path):
    assert not watched(path)
    assert planted(path, None, b"x") is None


@pytest.mark.parametrize(
    "path", [".git/config", "lib/.git/config", ".git/modules/lib/config", "bare.git/config"]
)
@pytest.mark.parametrize(
    "added",
    [
        "[core]\nfsmonitor = ./x",
        "[CORE] HooksPath = tools",
        "[core]\nsshCommand=\\\n./x",
        '[alias]\nst = "!sh x"',
        "[alias]\nst = -c core.pager=x log",
        '[filter "a"]\nclean = ./x',
        "[diff.a]\ntextconv = ./x",
        '[credential "https://a.b"]\nhelper = !x',
        "[include]\npath = ../settings",
        '[includeIf "gitdir:/"]\npath = x',
        '[submodule "a"]\nupdate = !x',
        '[remote "a"]\nurl = ext::sh x',
        "[core]\nworktree = /",
    ],
)
def test_a_git_setting_that_names_a_program_is_planted(path, added):
    after = CONFIG + added.encode() + b"\n"
    assert "run a program" in planted(path, CONFIG, after)
    assert planted(path, after, after + b"[user]\nname = x\n") is None


def test_what_git_itself_writes_is_not_planted(scene):
    scene.git("init", "../lib")
    scene.git("-C", "../lib", "commit", "--allow-empty", "-m", "first")
    scene.git("-c", "protocol.file.allow=always", "submodule", "add", scene.root.parent / "lib", "vendor/lib")
    scene.git("commit", "-m", "first")
    scene.git("branch", "config")
    scene.git("worktree", "add", "trees/one")
    scene.git("config", "alias.st", "status --short")
    scene.git("remote", "add", "origin", "https://example.com/a.git")
    also = reached(scene.root)
    files = {str(path.relative_to(scene.root)): path for path in scene.root.rglob("*") if path.is_file()}
    assert {"vendor/lib/.git", "trees/one/.git", ".git/modules/vendor/lib/config"} <= set(
        filter(watched, files)
    )
    assert [name for name, path in files.items() if planted(name, None, path.read_bytes(), also)] == []


def test_settings_are_read_as_git_reads_them(tmp_path):
    text = '\ufeff[a] b = "x # y" ; c\r\n[A "S\\"x"]\n  flag\n k=one\\\n two # c\n[d.E]\nf =\n'
    (tmp_path / "config").write_bytes(text.encode())
    listed = subprocess.run(
        ["git", "config", "-f", tmp_path / "config", "--list"], capture_output=True, text=True
    )
    assert listed.stdout.splitlines() == ["a.b=x # y", 'a.S"x.flag', 'a.S"x.k=one two', "d.e.f="]
    assert [value for _, value in settings(text.encode())] == ["x # y", "true", "one two", ""]


@pytest.mark.parametrize(
    ("path", "after"),
    [
        (".git", b"gitdir: elsewhere\n"),
        ("lib/.git", b"gitdir: /tmp/x/.git\n"),
        ("lib/.git", b"gitdir: ../../.git/modules/lib\n"),
        ("lib/.git", b"../plain-folder"),
        (".git/commondir", b"../plain-folder\n"),
        (".git/config", b"../plain-file"),
        (".git/rebase-merge/git-rebase-todo", b"pick 1234\nexec ./x\n"),
    ],
)
def test_pointing_git_at_something_else_is_planted(path, after):
    assert planted(path, None, after)


def test_files_that_git_is_already_set_up_to_run_are_watched(scene):
    scene.git("config", "include.path", "../outside.ini")
    (scene.root / ".git/hooks/pre-push").symlink_to("../../src/app.py")
    assert set(reached(scene.root).paths) == {"outside.ini", "src/app.py"}
    scene.git("config", "core.hooksPath", "tools/hooks")
    also = reached(scene.root)
    assert planted("tools/hooks/pre-commit", None, b"x", also)
    assert not watched("tools/other", also)


def test_a_change_to_the_rules_is_planted_and_one_to_the_prose_is_not():
    for after in (
        RULES.replace(b"deny: git push", b"allow: *"),
        RULES.replace(b"deny", b"# deny"),
        b"",
        None,
    ):
        assert "rules" in planted("OPENDOT.md", RULES, after)
    assert planted("OPENDOT.md", None, b"```opendot\nskip: src\n```\n")
    assert (
        planted("OPENDOT.md", RULES, RULES.replace(b"Notes", b"More notes").replace(b"\n", b"\r\n")) is None
    )
    assert planted("OPENDOT.md", RULES, RULES.replace(b"deny", b"#\x0bdeny"))
    assert planted("OPENDOT.md", RULES, RULES.replace(b"deny", "sk\u200bip: src\ndeny".encode()))
    assert planted("OPENDOT.md", RULES + b"skip: src\n", RULES.removesuffix(b"```\n") + b"skip: src\n```\n")
    assert planted("OPENDOT.md", RULES, RULES + b"```sh\nmake\n```\n") is None
    assert planted("OPENDOT.md", None, b"# Only prose\n") is None


@pytest.mark.parametrize(
    "path", [".opendot/config.toml", ".opendot/plugins/a.py", ".opendot/mcp.json", ".opendot"]
)
def test_any_change_to_opendots_project_folder_is_planted(path):
    assert planted(path, None, b"x")
    assert planted(path, b"x", None)
    assert planted(path, b"x", b"x") is None
