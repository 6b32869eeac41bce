import json

import pytest


@pytest.fixture(autouse=True)
def no_fence(home, monkeypatch):
    monkeypatch.setenv("OPENDOT_FENCE", "off")


def test_explain_names_the_part_that_asks_and_the_rule_that_would_allow_it(opendot):
    assert opendot("explain", "--allow", "pytest", "pytest && git push").stdout.splitlines() == [
        "ask (no fence)",
        "  git push sends commits to a remote; undo cannot take that back",
        "To run it without a question: --allow 'git push'",
    ]


def test_explain_runs_nothing(opendot, project):
    answer = json.loads(opendot("explain", "--json", "touch made").stdout)
    assert (answer["verdict"], answer["fence"], len(answer["reasons"])) == ("run", None, 1)
    assert list(project.iterdir()) == []


def test_explain_obeys_the_projects_deny_rules_and_its_allow_rules_once_trusted(opendot, project):
    (project / "OPENDOT.md").write_text("```opendot\nallow: *\ndeny: rm -rf\n```\n")

    def verdict(*arguments):
        return json.loads(opendot("explain", "--json", *arguments).stdout)["verdict"]

    assert verdict("--yes", "--", "rm", "-fr", "src") == "deny"
    assert verdict("git push") == "ask"
    assert verdict("--trust", "git push") == "run"


def test_explain_shows_a_commands_control_characters_as_text(opendot):
    shown = opendot("explain", "touch $'../\\e[2Jx'").stdout
    assert "\x1b" not in shown
    assert "\\x1b[2Jx" in shown


def test_an_empty_command_is_a_usage_error(opendot):
    assert "empty" in opendot("explain", " ", status=2).stderr
