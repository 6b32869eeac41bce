import json
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from opendot.connectors import OAuth, Server, config
from opendot.connectors.jsonfile import JsonFile
from opendot.errors import OpendotError

SHOP = Server(name="café", command="npx", args=("-y", "shop"), env={"PORT": "80"})
CLEAN = """{
\t"mcpServers": {
\t\t"café": {"command": "npx", "args": ["-y", "shop"], "env": {"PORT": "80"}}
\t}
}
"""
NEW = Server(name="new", url="https://example.invalid/mcp", transport="sse", oauth=OAuth(client_id="c"))

SAVED_AS = {
    "clean": CLEAN.encode(),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "one line": json.dumps(json.loads(CLEAN)).encode(),
    "blank lines": ("\n\n" + CLEAN.replace("\n", "  \n\n")).encode(),
    "letter case": CLEAN.replace("mcpServers", "MCPServers").replace("command", "Command").encode(),
    "spaces": CLEAN.replace('"npx"', '" npx "').replace("args", "args ").replace("café", "café ").encode(),
    "servers": CLEAN.replace("mcpServers", "servers").encode(),
    "bare number": CLEAN.replace('"80"', "80").encode(),
    "command list": CLEAN.replace('"npx", "args": [', '["npx", ').encode(),
    "unknown fields": CLEAN.replace(
        '"command"', '"autoApprove": [], "n": 1.10, "x": 1e999, "command"'
    ).encode(),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "mcp.json"


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_reads_the_same_and_survives_editing_byte_for_byte(form, path):
    path.write_bytes(SAVED_AS[form])
    assert config.read(path) == {"café": SHOP}

    config.add(path, NEW)
    assert config.read(path) == {"café": SHOP, "new": NEW}
    config.remove(path, "new")

    assert path.read_bytes() == SAVED_AS[form]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{\n// mine\n"mcpServers": {}}', "line 2.*no comments"),
        (b'{"mcpServers": {"a": {"command": "x"},}}', "no comma after the last"),
        ("{“mcpServers”: {}}".encode(), "straight double quotes"),
        (b'{"mcpServers": {"a": {"command": "C:\\Users"}}}', "backslash"),
        ('{\xa0"mcpServers": {}}'.encode(), "no-break space"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (b'{"mcpServers": {"a": {"command": "x"}, "a": {"command": "y"}}}', '"a" twice'),
        (b'{"mcpServers": [{"command": "x"}]}', "maps names to servers"),
        (b'{"a": {"command": "x"}}', 'outside "mcpServers"'),
        (b'{"mcpServer": {"a": {"command": "x"}}}', 'outside "mcpServers"'),
        (b"[]", "one JSON object"),
        (b"[" * 100_000, "too deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_explained_and_never_rewritten(data, cause, path):
    path.write_bytes(data)

    for attempt in (
        lambda: config.read(path),
        lambda: config.add(path, NEW),
        lambda: config.remove(path, "a"),
    ):
        with pytest.raises(OpendotError, match=cause):
            attempt()
    assert path.read_bytes() == data


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("npx shop", "must be an object"),
        ({"command": "x", "args": "-y shop"}, '"args" is wrong'),
        ({"command": "x", "toolTimeout": "soon"}, '"toolTimeout" is wrong'),
        ({"command": "x", "toolTimeout": 0}, "positive number"),
        ({"command": "x", "url": "https://example.invalid"}, "either a command or a URL"),
        ({"url": "example.invalid/mcp"}, "http://"),
        ({"url": "https://example.invalid", "type": "websocket"}, "not supported"),
        ({"url": "https://example.invalid", "headers": {"A": "x\ny"}}, 'header "A"'),
    ],
)
def test_a_broken_entry_is_explained_kept_and_spoils_no_other(entry, cause, path):
    path.write_text(json.dumps({"mcpServers": {"bad": entry}}))

    config.add(path, NEW)

    assert cause in str(config.read(path)["bad"]) and config.read(path)["new"] == NEW
    assert json.loads(path.read_text())["mcpServers"]["bad"] == entry


def test_other_clients_spellings_of_a_remote_server_are_understood(path):
    url = "https://example.invalid/mcp"
    entries = {"a": {"serverUrl": url}, "b": {"httpUrl": url, "type": "streamable-http", "enabled": False}}
    path.write_text(json.dumps({"mcpServers": entries}))

    assert list(config.read(path).values()) == [
        Server(name="a", url=url),
        Server(name="b", url=url, transport="http", disabled=True),
    ]


def test_a_new_file_is_private_and_in_the_usual_form(path):
    config.add(path, Server(name="git", command="uvx", args=("mcp-server-git",)))

    expected = {"mcpServers": {"git": {"command": "uvx", "args": ["mcp-server-git"]}}}
    assert path.read_text() == json.dumps(expected, indent=2) + "\n"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_simultaneous_additions_through_a_symlink_are_all_kept(path, tmp_path):
    (tmp_path / "dotfile").write_text("")
    path.symlink_to("dotfile")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: config.add(path, Server(name=f"s{number}", command="x")), range(16)))

    assert path.is_symlink() and len(config.read(tmp_path / "dotfile")) == 16


TEXT = st.text('ab{}[],:"\\ \né', max_size=4)
VALUES = st.recursive(
    TEXT | st.integers() | st.none(), lambda each: st.lists(each) | st.dictionaries(TEXT, each), max_leaves=5
)


@settings(deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck))
@given(st.dictionaries(TEXT, VALUES, min_size=1), TEXT, VALUES, st.sampled_from([None, 0, 2, "\t"]))
def test_splicing_a_member_changes_that_member_alone(path, members, key, value, indent):
    file = JsonFile(path, json.dumps({"before": members, "section": members}, indent=indent).encode())
    expected = members | {key: value}

    file.set(["section", key], value)
    for name in sorted(expected):
        assert file.content == {"before": members, "section": expected}
        file.delete(["section", name])
        del expected[name]

    assert file.content == {"before": members, "section": {}}
