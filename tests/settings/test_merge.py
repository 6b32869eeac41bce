import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

from opendot.errors import OpendotError, UsageError
from opendot.settings import Settings, data_folder, load, starters
from opendot.settings.options import OPTIONS
from tests.saving import SAVED_AS, put


@pytest.fixture
def mine(home):
    return home / ".opendot/config.toml"


@pytest.fixture
def theirs(project):
    return project / ".opendot/config.toml"


def test_with_no_files_the_defaults_apply_and_nothing_is_written(project, home):
    settings = load(project)
    assert settings == Settings(root=project, home=home.resolve() / ".opendot", data=settings.data)
    assert not settings.home.exists()
    assert not list(project.iterdir())


def test_with_no_files_no_parser_is_imported(project):
    code = "import sys, opendot.settings as s; s.load('.'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=project, text=True).split()
    assert not {"tomllib", "json", "dotenv", "yaml", "difflib", "tempfile", "logging"} & set(modules)


def test_flags_beat_the_environment_then_the_project_then_the_user(project, mine, theirs, monkeypatch):
    put(mine, 'model = "user"')
    assert load(project, trust=True).model == "user"
    put(theirs, 'model = "project"')
    assert load(project, trust=True).model == "project"
    monkeypatch.setenv("OPENDOT_MODEL", "environment")
    assert load(project, trust=True, model=None).model == "environment"
    assert load(project, trust=True, model="flag").model == "flag"


def test_rules_and_instructions_add_up(project, mine, theirs):
    put(mine, 'deny = ["a"]\ninstructions = "Mine."')
    put(theirs, 'deny = ["b"]\ninstructions = "Theirs."')
    put(project / "OPENDOT.md", "Prose.\n```opendot\ndeny: c\n```")
    settings = load(project, deny=["d", "d"])
    assert settings.deny == ("a", "b", "c", "d")
    assert settings.instructions == "Mine.\n\nTheirs.\n\nProse."


def test_a_temperature_of_zero_is_a_value(project, mine):
    put(mine, "temperature = 1")
    assert load(project, temperature=0).temperature == 0


@pytest.mark.parametrize("flags", [{"max_usd": 0}, {"max_steps": -1}, {"deny": "rm"}, {"modle": "x"}])
def test_a_wrong_flag_is_a_usage_error(project, flags):
    with pytest.raises(UsageError):
        load(project, **flags)


def test_a_workspace_that_is_not_a_folder_is_a_usage_error(project):
    with pytest.raises(UsageError, match="not a folder"):
        load(project / "missing")


@pytest.mark.parametrize("value", ["0", "-1", "lots", "nan", "inf", "1,5", "5$"])
@pytest.mark.parametrize("name", ["max_usd", "max_tokens", "max_steps", "shell_timeout", "store_limit"])
def test_a_limit_variable_that_is_not_positive_falls_back_with_a_notice(project, monkeypatch, name, value):
    monkeypatch.setenv(f"OPENDOT_{name.upper()}", value)
    settings = load(project)
    assert getattr(settings, name) == getattr(Settings, name)
    [notice] = settings.notices
    assert f"OPENDOT_{name.upper()}={value!r}" in notice


def test_a_bad_variable_does_not_lift_the_limit_in_a_file(project, mine, monkeypatch):
    put(mine, "max_usd = 2")
    monkeypatch.setenv("OPENDOT_MAX_USD", "three")
    assert load(project).max_usd == 2


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("500MB", 500_000_000),
        ("10GiB", 10 << 30),
        (" 1.5 gb ", 1_500_000_000),
        ("2M", 2 << 20),
        ("4096", 4096),
    ],
)
def test_the_store_limit_takes_sizes(project, monkeypatch, text, size):
    monkeypatch.setenv("OPENDOT_STORE_LIMIT", text)
    assert load(project).store_limit == size


def test_an_unknown_fence_is_an_error(project, monkeypatch):
    monkeypatch.setenv("OPENDOT_FENCE", "bwrap")
    with pytest.raises(OpendotError, match=r"OPENDOT_FENCE.*bubblewrap"):
        load(project)


@pytest.mark.parametrize("how", SAVED_AS)
def test_settings_are_the_same_however_the_file_is_saved(project, mine, how):
    put(mine, SAVED_AS[how]('Max-Steps = 7\n  DENY = ["rm données"]\n'))
    settings = load(project)
    assert (settings.max_steps, settings.deny) == (7, ("rm données",))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('modle = "x"', "Did you mean `model`"),
        ("usd = 1", "Did you mean `max_usd`"),
        ('api_key = "x"', "keys.json"),
        ('[rules]\ndeny = ["rm"]', "top level"),
        ('deny = "rm, curl"', "a list"),
        ('deny = ["a"]\nDeny = ["b"]', "twice"),
        ("max_steps = true", "positive whole number"),
        ("max_steps = 1.5", "positive whole number"),
        ('api_base = "localhost:8000"', "http://"),
        ("\nmodel = gpt", "line 2"),
        ("model = “gpt”", "curly quotes"),
        ('model =\u00a0"gpt"', "no-break space"),
        ('deny = ["git push —force"]', "long dash"),
    ],
)
def test_a_mistake_names_the_file_and_the_fix(project, theirs, text, words):
    put(theirs, text)
    with pytest.raises(OpendotError) as raised:
        load(project)
    assert str(theirs) in raised.value.message
    assert words in str(raised.value)


def test_lenient_loading_keeps_the_keys_that_parsed(project, mine, theirs):
    put(mine, 'modle = "x"\nstore_limit = "50GB"')
    put(theirs, "not toml")
    settings = load(project, lenient=True)
    assert settings.store_limit == 50 * 10**9
    assert len(settings.notices) == 2
    assert settings.incomplete


def test_in_the_home_folder_the_users_files_are_not_also_a_projects(home, mine):
    put(mine, 'allow = ["make"]\ninstructions = "Once."')
    settings = load(home)
    assert (settings.allow, settings.instructions, settings.notices) == (("make",), "Once.", ())


def test_workspaces_of_one_name_have_their_own_data_and_a_link_shares_it(project, tmp_path):
    (tmp_path / "link").symlink_to(project)
    assert load(tmp_path / "link").data == load(project).data
    assert data_folder(tmp_path, Path("/a/x\udcff")) != data_folder(tmp_path, Path("/b/x\udcff"))


def test_the_starter_files_change_nothing_and_every_line_in_them_works(project, theirs):
    before = load(project)
    put(theirs, starters.CONFIG)
    put(project / "OPENDOT.md", starters.RULEBOOK)
    assert load(project) == before
    put(theirs, re.sub(r"(?m)^# (\w+ = )", r"\1", starters.CONFIG))
    put(project / "OPENDOT.md", re.sub(r"(?m)^# (\w+: )", r"\1", starters.RULEBOOK))
    settings = load(project, trust=True)
    assert (settings.max_usd, settings.deny, settings.notices) == (5, ("git push --force", "*.pem"), ())


def test_every_setting_is_a_field_is_in_the_starter_and_is_documented():
    page = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    for name, option in OPTIONS.items():
        assert name in {field.name for field in fields(Settings)}
        assert f"# {name} = " in starters.CONFIG
        assert f"| `{name}` | {f'`{option.variable}` ' if option.variable else ''}|" in page
