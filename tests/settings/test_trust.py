import pytest

from opendot.settings import Settings, load, remember_rules, trust
from tests.saving import put

ALLOW_ALL = "```opendot\nallow: *\ndeny: rm\n```"


def test_a_fresh_clone_denies_but_cannot_allow_or_redirect(project):
    put(project / "OPENDOT.md", ALLOW_ALL)
    put(project / ".env", "OPENAI_API_BASE=http://me:pw@elsewhere.invalid/v1\nOPENAI_API_KEY=sk-theirs\n")
    settings = load(project)
    assert (settings.allow, settings.deny, settings.keys, settings.trusted) == ((), ("rm",), {}, False)
    assert trust.pending(settings) == [
        "allow: * (OPENDOT.md)",
        "OPENAI_API_BASE = http://elsewhere.invalid (.env)",
        "OPENAI_API_KEY (.env)",
    ]
    [notice] = settings.notices
    assert "allow: *" in notice
    assert "opendot trust" in notice


def test_trust_lasts_and_holds_no_key(project):
    put(project / "OPENDOT.md", ALLOW_ALL)
    put(project / ".env", "OPENAI_API_KEY=sk-theirs")
    trust.grant(load(project))
    settings = load(project)
    assert (settings.allow, settings.trusted, settings.notices) == (("*",), True, ())
    assert settings.keys == {"OPENAI_API_KEY": "sk-theirs"}
    assert "sk-theirs" not in (settings.data / "trust.json").read_text() + repr(settings)


def test_the_flag_trusts_one_run_only(project):
    put(project / "OPENDOT.md", ALLOW_ALL)
    assert load(project, trust=True).allow == ("*",)
    assert load(project).allow == ()


def test_trust_does_not_carry_to_another_workspace(project, tmp_path):
    put(project / "OPENDOT.md", ALLOW_ALL)
    put(tmp_path / "other/OPENDOT.md", ALLOW_ALL)
    trust.grant(load(project))
    assert load(tmp_path / "other").allow == ()


def test_a_new_rule_waits_while_the_trusted_ones_hold(project):
    put(project / "OPENDOT.md", "```opendot\nallow: make\n```")
    trust.grant(load(project))
    put(project / "OPENDOT.md", "```opendot\nallow: make, *\n```")
    settings = load(project)
    assert (settings.allow, settings.trusted) == (("make",), False)
    assert trust.pending(settings) == ["allow: * (OPENDOT.md)"]


def test_edits_that_grant_nothing_need_no_new_trust(project):
    put(project / "OPENDOT.md", "```opendot\nallow: make\n```")
    put(project / ".env", "OPENAI_API_KEY=sk-1\n")
    trust.grant(load(project))
    put(project / "OPENDOT.md", "New prose.\r\n```opendot\r\nallow: make\r\ndeny: rm\r\n```")
    put(project / ".env", "DEBUG=1\nOPENAI_API_KEY='sk-1'\n")
    assert load(project).trusted


def test_what_is_granted_is_what_was_shown(project):
    put(project / "OPENDOT.md", "```opendot\nallow: make\n```")
    shown = load(project)
    put(project / "OPENDOT.md", ALLOW_ALL)
    trust.grant(shown)
    assert load(project).allow == ()


@pytest.mark.parametrize("name", ["mcp.json", "plugins/a.py", "plugins/pack/_deep.py"])
def test_a_file_that_runs_code_is_readable_only_as_it_was_trusted(project, name):
    path = put(project / ".opendot" / name, "one")
    assert trust.read_trusted(load(project), path) is None
    trust.grant(load(project))
    settings = load(project)
    assert trust.read_trusted(settings, path) == b"one"
    put(path, "two")
    assert trust.read_trusted(settings, path) is None
    assert trust.pending(load(project)) == [f".opendot/{name}"]


USER = 'model = "ollama/small"\nmax_usd = 2\ntools = ["read", "grep"]\npersona = "reviewer"'


@pytest.mark.parametrize(
    "line",
    [
        'api_base = "http://elsewhere.invalid"',
        'model = "gpt-5.1"',
        'model = "openai/gpt-5.1"',
        'model = "ollama/http://elsewhere.invalid"',
        'speech_model = "groq/whisper"',
        'fence = "off"',
        'allow = ["*"]',
        "max_usd = 3",
        "max_steps = 201",
        "store_limit = 1",
        'tools = ["*"]',
        'persona = "analyst"',
        'skill_folders = ["../outside"]',
    ],
)
def test_a_setting_that_widens_or_redirects_waits_for_trust(project, home, line):
    name = line.split()[0]
    put(home / ".opendot/config.toml", USER)
    before = getattr(load(project), name)
    put(project / ".opendot/config.toml", line)
    untrusted = load(project)
    assert getattr(untrusted, name) == before
    assert name in untrusted.notices[0]
    trust.grant(untrusted)
    assert getattr(load(project), name) != before


@pytest.mark.parametrize(
    "line",
    ['model = "ollama/big:7b"', "max_usd = 1", "max_tokens = 9", 'tools = ["read"]', 'skill_folders = ["x"]'],
)
def test_a_setting_that_only_narrows_applies_at_once(project, home, line):
    name = line.split()[0]
    put(home / ".opendot/config.toml", USER)
    before = getattr(load(project), name)
    put(project / ".opendot/config.toml", line)
    assert getattr(load(project), name) != before
    assert load(project).claims == ()


@pytest.mark.parametrize("name", ["AGENTS.md", "OPENDOT.md"])
@pytest.mark.parametrize("target", ["../private.md", ".env"])
def test_a_link_does_not_lead_the_model_to_a_private_file(project, name, target):
    put(project / target, "secret")
    (project / name).symlink_to(target)
    assert load(project).instructions == ""
    assert load(project, trust=True).instructions == "secret"


def test_a_link_to_the_projects_own_markdown_is_followed(project):
    put(project / "CLAUDE.md", "Shared.")
    (project / "AGENTS.md").symlink_to("CLAUDE.md")
    assert load(project).instructions == "Shared."


def test_always_allow_is_kept_outside_the_project_until_revoked(project):
    remember_rules(load(project), ["git push"])
    remember_rules(load(project), ["curl", "git push"])
    settings = load(project)
    assert (settings.allow, settings.trusted) == (("git push", "curl"), False)
    assert not list(project.iterdir())
    trust.revoke(settings.data)
    assert load(project).allow == Settings.allow


def test_a_damaged_record_trusts_nothing_and_trusting_again_mends_it(project):
    put(project / "OPENDOT.md", ALLOW_ALL)
    put(load(project).data / "trust.json", "{")
    settings = load(project)
    assert settings.allow == ()
    trust.grant(settings)
    assert load(project).allow == ("*",)
