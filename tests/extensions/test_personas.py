import pytest

from opendot.errors import UsageError
from opendot.extensions import personas
from opendot.settings import load, trust
from tests.saving import put


@pytest.mark.parametrize(
    "tools", ["read, mcp__*", "[read, 'mcp__*']", "\n- read\n- mcp__*", "\n  - read\n  - mcp__*"]
)
def test_a_persona_has_instructions_a_model_and_tools(project, home, tools):
    put(
        home / ".opendot/personas/Night Owl.md",
        f"---\nModel: ollama/x:7b # local\ntools: {tools}\n---\n# Owl\nHoot.",
    )
    found = personas.choose(personas.discover(load(project), pytest.fail), "night owl")
    assert found == personas.Persona("night-owl", "Owl", "# Owl\nHoot.", "ollama/x:7b", ("read", "mcp__*"))


def test_an_unknown_persona_suggests_a_shipped_one(project):
    with pytest.raises(UsageError, match="Did you mean `reviewer`"):
        personas.choose(personas.discover(load(project), pytest.fail), "review")


@pytest.mark.parametrize("key", ["tool", "allowed-tools", "tols"])
def test_a_misspelt_tool_set_does_not_become_every_tool(project, home, key):
    put(home / ".opendot/personas/careful.md", f"---\n{key}: read\n---\nLook only.")
    notices = []
    assert "careful" not in personas.discover(load(project), notices.append)
    assert "Did you mean `tools`" in notices[0]


def test_a_project_needs_trust_to_redirect_a_persona_or_widen_it(project):
    put(project / ".opendot/personas/reviewer.md", "---\nmodel: other/x\ntools: read, shell\n---\nOurs.")
    settings = load(project)
    found = personas.discover(settings, pytest.fail)["reviewer"]
    assert (found.instructions, found.model, found.tools) == ("Ours.", None, ("read",))
    assert trust.pending(settings) == [".opendot/personas/reviewer.md"]
    found = personas.discover(load(project, trust=True), pytest.fail)["reviewer"]
    assert (found.model, found.tools) == ("other/x", ("read", "shell"))


def test_a_project_that_widens_a_persona_is_told_to_ask_for_trust(project):
    put(project / ".opendot/personas/reviewer.md", "---\ntools: read, shell\n---\nOurs.")
    assert trust.pending(load(project)) == [".opendot/personas/reviewer.md"]
    assert personas.discover(load(project, trust=True), pytest.fail)["reviewer"].tools == ("read", "shell")


def test_a_project_that_only_rewords_a_persona_keeps_its_tools(project):
    shipped = personas.discover(load(project), pytest.fail)["reviewer"]
    put(project / ".opendot/personas/reviewer.md", "Ours.")
    assert load(project).claims == ()
    assert personas.discover(load(project), pytest.fail)["reviewer"].tools == shipped.tools
