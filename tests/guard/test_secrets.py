import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opendot.guard.secrets import MASK, StreamMask, hidden_paths, is_secret, mask, secret_values


def test_hidden_paths_are_where_the_symlinks_lead(home, tmp_path):
    (home / ".ssh").symlink_to(tmp_path / "dotfiles")
    hidden = hidden_paths(tmp_path / "elsewhere")
    assert {tmp_path / "dotfiles", tmp_path / "elsewhere", home / ".aws", home / ".opendot"} <= set(hidden)


@pytest.mark.parametrize(
    "name", ["OPENAI_API_KEY", "GH_TOKEN", "AWS_SECRET_ACCESS_KEY", "AWS_BEARER_TOKEN_BEDROCK", "PGPASSWORD"]
)
def test_credentials_are_known_by_name(name):
    assert is_secret(name)


@pytest.mark.parametrize(
    "name", ["PATH", "PWD", "OPENAI_API_BASE", "OPENDOT_MAX_TOKENS", "GIT_CONFIG_KEY_0", "MONKEY"]
)
def test_other_variables_are_not_credentials(name):
    assert not is_secret(name)


def test_placeholders_paths_and_addresses_are_not_masked(tmp_path):
    environ = {"DB_PASSWORD": "postgres", "SSL_KEY": str(tmp_path), "GH_TOKEN": "ghp_0123456789\n"}
    keys = {"OPENAI_API_KEY": "none", "OPENAI_API_BASE": "http://localhost:1/v1", "XAI_API_KEY": "xai-12345"}
    assert secret_values(environ, keys) == ("ghp_0123456789", "xai-12345")


def test_a_value_that_holds_another_is_masked_whole():
    assert mask("a key-1-long b key-1", ["key-1", "", "key-1-long"]) == f"a {MASK} b {MASK}"


def test_ordinary_text_is_not_held_back():
    assert StreamMask(["sk-12345"]).feed("tests pass\n") == "tests pass\n"


@settings(derandomize=True, deadline=None, database=None, max_examples=500)
@given(st.lists(st.text("12 ", max_size=6)), st.lists(st.text("12", min_size=2, max_size=5), max_size=3))
def test_no_value_gets_through_wherever_the_stream_is_cut(pieces, values):
    stream = StreamMask(values)
    result = "".join(map(stream.feed, pieces)) + stream.feed("", final=True)
    assert not any(value in result for value in values)
    assert result == mask("".join(pieces), values)
