import json

import pytest

from opendot.settings import load, remember_rules, starters
from opendot.workspace import Caller, Workspace
from tests.saving import put


def verdict(opendot, command, *flags):
    return json.loads(opendot("explain", "--json", *flags, command).stdout)["verdict"]


def test_a_clones_allow_rule_counts_only_while_it_is_trusted(project, opendot):
    put(project / "OPENDOT.md", "```opendot\nallow: git push\ndeny: rm\n```")
    assert (verdict(opendot, "git push"), verdict(opendot, "rm a")) == ("ask", "deny")
    assert "allow: git push" in opendot("trust", "--show").stdout
    assert not load(project).trusted
    assert "allow: git push" in opendot("trust").stdout
    assert verdict(opendot, "git push") == "run"
    opendot("trust", "--revoke")
    assert verdict(opendot, "git push") == "ask"


def test_trust_shows_always_allow_answers_and_prints_a_projects_text_as_text(project, opendot):
    put(project / ".opendot/plugins/\x1b[2J\nsafe.py", "")
    remember_rules(load(project), ["curl"])
    shown = opendot("trust", "--show").stdout
    assert "curl" in shown
    assert "\x1b" not in shown
    assert "\nsafe.py" not in shown


def test_trust_in_a_subfolder_means_the_workspace_that_run_uses(project, opendot):
    put(project / "OPENDOT.md", "```opendot\nallow: git push\n```")
    opendot("run", "--yes", "mkdir sub")
    opendot("trust", cwd=project / "sub")
    assert load(project).trusted


def test_trust_says_when_nothing_wants_it(opendot):
    assert "Nothing" in opendot("trust").stdout


def test_trust_can_be_revoked_while_the_project_is_broken(project, opendot):
    remember_rules(load(project), ["curl"])
    put(project / "OPENDOT.md", "deny: rm")
    opendot("trust", "--revoke")
    assert load(project, lenient=True).allow == ()


def test_undo_takes_init_back(project, opendot):
    assert "opendot undo 1" in opendot("init").stderr
    assert (project / "OPENDOT.md").read_text() == starters.RULEBOOK
    assert (project / ".opendot/config.toml").read_text() == starters.CONFIG
    opendot("undo", 1)
    assert not list(project.iterdir())


def test_init_never_replaces_a_file(project, opendot):
    put(project / "OPENDOT.md", "Mine.")
    assert "OPENDOT.md" in opendot("init").stdout
    put(project / ".opendot/config.toml", "# mine")
    opendot("init")
    assert (project / "OPENDOT.md").read_text() == "Mine."
    assert (project / ".opendot/config.toml").read_text() == "# mine"


def test_init_for_the_user_says_what_to_do_about_a_home_that_is_a_file(opendot, tmp_path):
    (tmp_path / "file").touch()
    done = opendot("init", "--user", env={"OPENDOT_HOME": str(tmp_path / "file")}, status=1)
    assert "Set OPENDOT_HOME" in done.stderr


def test_init_for_the_user_leaves_the_workspace_alone(project, home, opendot):
    opendot("init", "--user")
    file = home / ".opendot/config.toml"
    assert (file.read_text(), file.stat().st_mode & 0o777) == (starters.CONFIG, 0o600)
    assert not list(project.iterdir())


@pytest.mark.parametrize("name", ["OPENDOT.md", ".opendot/config.toml"])
def test_undo_takes_back_the_edit_that_broke_the_settings(project, opendot, name):
    put(project / name, "")
    opendot("run", "--yes", f"echo 'deny: rm' > {name}")
    assert name in opendot("run", "true", status=1).stderr
    assert name in opendot("undo").stderr
    assert (project / name).read_text() == ""


@pytest.mark.parametrize("rules", ["", "deny: rm\nallow: *"])
def test_the_agent_can_neither_drop_a_deny_rule_nor_add_an_allow_rule(project, opendot, rules):
    book = put(project / "OPENDOT.md", "```opendot\ndeny: rm\n```")
    with Workspace(project) as workspace:
        workspace.write(book, f"```opendot\n{rules}\n```".encode(), caller=Caller(by_model=True))
    assert (verdict(opendot, "rm a"), verdict(opendot, "git push")) == ("deny", "ask")
