"""The examples in the manual, run through the installed program."""

import json
import plistlib
import re
from pathlib import Path

import pytest

from opendot.extensions import personas
from opendot.settings import load
from tests.saving import put
from tests.scripted import Say, ScriptedServer, call

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def examples(project):
    """Saves each block of the page that names its file."""
    page = (DOCS / "extending.md").read_text()
    for name, content in re.findall(r"(?ms)^```\w+ (\.opendot/\S+)\n(.*?)^```$", page):
        put(project / name, content)


@pytest.fixture
def turn(opendot):
    def run(script, *arguments):
        with ScriptedServer([*script, "Done."]) as server:
            done = opendot(*server.flags(), *arguments)
        return server.requests, done

    return run


def test_the_plugins_add_an_undoable_tool_a_reader_and_a_safeguard(examples, project, opendot, turn):
    put(project / "Info.plist", plistlib.dumps({"name": "demo"}, fmt=plistlib.FMT_BINARY))
    migration = put(project / "migrations/1.sql", "old")
    calls = [
        call("add_to_journal", entry="Rain."),
        call("read", path="Info.plist"),
        call("edit", path="migrations/1.sql", old="old", new="new"),
    ]
    opendot("trust")
    requests, _ = turn([Say(calls=calls)], "-p", "go")
    added, read, edited = requests[-1].results
    assert ("Added." in added, read) == (True, "{'name': 'demo'}")
    assert "Migrations are never edited" in edited
    assert ((project / "journal.txt").read_text(), migration.read_text()) == ("Rain.\n", "old")
    assert not list(project.rglob("__pycache__"))
    assert [action["reversible"] for action in json.loads(opendot("log", "--json").stdout)] == [True]
    opendot("undo")
    assert not (project / "journal.txt").exists()


def test_without_trust_the_plugins_are_named_and_do_not_run(examples, project, turn):
    _, done = turn([call("add_to_journal", entry="Rain.")], "-p", "go")
    assert not (project / "journal.txt").exists()
    assert ".opendot/plugins/journal.py" in done.stderr
    assert "opendot trust" in done.stderr


def test_the_skill_is_a_command_and_the_model_can_load_it(examples, turn):
    requests, _ = turn([call("skill", name="release-notes", args="v2")], "-p", "/release-notes v1.2")
    assert "Read `git log v1.2..HEAD`." in requests[0].prompt
    assert "Write release notes from the commits" in json.dumps(requests[0].body["tools"])
    assert requests[1].results[0].startswith("Read `git log v2..HEAD`.")


def test_the_persona_sets_instructions_tools_and_a_model(examples, project, turn):
    requests, _ = turn(
        [call("write", path="a", content="")], "--trust", "--persona", "proofreader", "-p", "go"
    )
    assert "Keep the author's words" in requests[0].system
    assert set(requests[0].tools) == {"read", "edit", "glob"}
    assert not (project / "a").exists()
    assert personas.discover(load(project, trust=True), pytest.fail)["proofreader"].model == "ollama/qwen3"


def test_the_model_reads_a_skills_own_files_and_no_others(project, home, turn):
    put(home / ".opendot/skills/forms/SKILL.md", "Fill in the form.")
    put(home / ".opendot/skills/forms/templates/a.txt", "Name: ____")
    put(home / ".opendot/private.txt", "hidden words")
    put(project / ".opendot/skills/ours/SKILL.md", "Ours.")
    put(project / ".opendot/skills/ours/key.pem", "hidden words")
    calls = [
        call("skill", name="forms"),
        call("skill", name="forms", file="templates/a.txt"),
        call("skill", name="forms", file="../../private.txt"),
        call("skill", name="ours", file="key.pem"),
    ]
    requests, _ = turn([Say(calls=calls)], "--deny", "*.pem", "-p", "go")
    listing, template, outside, denied = requests[-1].results
    assert "templates/a.txt" in listing
    assert template == "Name: ____"
    assert "hidden words" not in outside + denied
    assert "*.pem" in denied


def test_the_examples_of_the_settings_page_load(project, home):
    page = (DOCS / "settings.md").read_text()
    put(home / ".opendot/config.toml", re.search(r"(?s)```toml\n(.*?)```", page)[1])
    put(home / ".opendot/keys.json", re.search(r"(?s)```json\n(.*?)```", page)[1])
    put(project / "OPENDOT.md", re.search(r"(?s)````markdown\n(.*?)````", page)[1])
    settings = load(project, trust=True)
    assert settings.deny == ("git push --force", "*.pem", "git push", "*.env", "notes, private.txt")
    assert settings.instructions == "Answer briefly.\n\nRun `make test` before you finish."
    assert (settings.keys["OPENAI_API_KEY"], settings.notices) == ("sk-...", ())
