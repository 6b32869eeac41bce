import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from opendot.errors import OpendotError
from opendot.settings import load, save_key
from tests.saving import SAVED_AS, put


def test_the_environment_beats_dotenv_which_beats_saved_keys(project, home, monkeypatch):
    save_key(home / ".opendot", "OPENAI_API_KEY", " saved\n")
    assert load(project).keys["OPENAI_API_KEY"] == "saved"
    put(project / ".env", "OPENAI_API_KEY=dotenv")
    monkeypatch.setenv("OPENAI_API_KEY", "")
    assert load(project, trust=True).keys["OPENAI_API_KEY"] == "dotenv"
    assert os.environ["OPENAI_API_KEY"] == ""
    monkeypatch.setenv("OPENAI_API_KEY", "environment")
    assert load(project, trust=True).keys["OPENAI_API_KEY"] == "environment"


def test_a_saved_key_is_the_users_alone_and_can_be_removed(project, home):
    folder = home / "deep/.opendot"
    save_key(folder, "A_API_KEY", "1")
    modes = [path.stat().st_mode & 0o777 for path in (folder.parent, folder, folder / "keys.json")]
    assert modes == [0o700, 0o700, 0o600]
    save_key(folder, "A_API_KEY", "")
    assert (folder / "keys.json").read_text() == "{}\n"


def test_keys_saved_at_once_are_all_kept(project, home):
    names = {f"P{number}_API_KEY" for number in range(8)}
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: save_key(home / ".opendot", name, "x"), names))
    assert names <= set(load(project).keys)


def test_a_damaged_key_file_is_named_and_never_overwritten(project, home):
    file = put(home / ".opendot/keys.json", '{"A_API_KEY": "only copy",}')
    [notice] = load(project).notices
    assert "keys.json" in notice
    assert "only copy" not in notice
    with pytest.raises(OpendotError, match="not valid JSON"):
        save_key(file.parent, "B_API_KEY", "x")
    assert "only copy" in file.read_text()


@pytest.mark.parametrize("how", SAVED_AS)
def test_dotenv_is_the_same_however_it_is_saved(project, how):
    text = 'export OPENAI_API_KEY = "one" # clé\n\n  groq_api_key=two\nDATABASE_URL=x\nLD_PRELOAD=x\n'
    put(project / ".env", SAVED_AS[how](text))
    settings = load(project, trust=True)
    assert (settings.keys, settings.notices) == ({"OPENAI_API_KEY": "one", "GROQ_API_KEY": "two"}, ())


@pytest.mark.parametrize("line", ["A_API_KEY: secret", 'A_API_KEY="secret', "A_API_KEY=${secret}"])
def test_a_key_that_dotenv_cannot_supply_is_named_by_line_and_not_shown(project, line):
    put(project / ".env", f"B_API_KEY=b\n\n{line}\n")
    settings = load(project, trust=True)
    assert settings.keys == {"B_API_KEY": "b"}
    assert "line 3" in settings.notices[0]
    assert "secret" not in settings.notices[0].removeprefix(str(project))


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: put(path, "DEBUG=1\nwhat is this\n")])
def test_a_dotenv_that_is_not_for_opendot_is_left_in_peace(project, make):
    make(project / ".env")
    assert load(project).notices == ()
