import json
import shlex
import sys

import pytest

from tests.connectors import mcp_server
from tests.connectors.servers import Authority, http_server, write_mcp_json


@pytest.fixture
def saved(home):
    return lambda: json.loads((home / ".opendot/mcp.json").read_text())["mcpServers"]


def test_a_command_is_added_listed_tested_and_removed(opendot, saved):
    assert "opendot mcp add" in opendot("mcp", "list").stdout
    command = [sys.executable, mcp_server.__file__, "--named", "[red]a\x1b[2Jb"]

    opendot("mcp", "add", "shop", "--env", "SHOP_TOKEN=hush=0123456789", "--", *command)

    env = {"SHOP_TOKEN": "hush=0123456789"}
    assert saved() == {"shop": {"command": command[0], "args": command[1:], "env": env}}
    listed = opendot("mcp", "list").stdout
    assert "mcp_server.py --named" in listed and "hush" not in listed
    tested = opendot("mcp", "test", "shop").stdout
    assert "mcp__shop__echo" in tested and "Say it back." in tested
    assert "[red]" in tested and "\x1b" not in tested + listed
    assert "Did you mean `shop`" in opendot("mcp", "remove", "shpo", status=1).stderr
    opendot("mcp", "remove", "shop")
    assert saved() == {}


def test_files_are_saved_by_full_path_so_another_project_cannot_supply_them(opendot, project, saved):
    for name in ("run.sh", "server.py", "serve"):
        (project / name).touch()

    opendot("mcp", "add", "shop", "--", "./run.sh", "server.py", "serve", ".", "-C", "--help")

    args = [str(project / "server.py"), "serve", ".", "-C", "--help"]
    assert saved() == {"shop": {"command": str(project / "run.sh"), "args": args}}


def test_testing_all_servers_reports_each_and_fails_if_one_does(opendot, saved):
    with http_server() as url:
        opendot("mcp", "add", "web", "--url", f"{url}?key=hush", "--header", "A=b: c", "--header", "D: e=f")
        opendot("mcp", "add", "gone", "--", "no-such-program")

        web, gone = json.loads(opendot("mcp", "test", "--json", status=1).stdout)

    assert saved()["web"]["headers"] == {"A": "b: c", "D": "e=f"}
    assert (web["state"], web["target"]) == ("ready", url) and "mcp__web__echo" in web["tools"]
    assert gone["state"] == "failed" and "not found" in gone["problem"]


def test_oauth_signs_in_through_the_browser_and_remove_deletes_the_tokens(opendot, home):
    visit = "import sys, urllib.request; urllib.request.urlopen(sys.argv[1])"
    browser = {"BROWSER": shlex.join([sys.executable, "-c", visit, "%s"])}
    with http_server(gate=(authority := Authority())) as url:
        added = opendot("mcp", "add", "shop", "--url", url, "--oauth", env=browser)
        assert "http://127.0.0.1:" in added.stderr
        assert "mcp__shop__echo" in opendot("mcp", "test", "shop").stdout

        authority.access_tokens.clear()
        authority.refresh_tokens.clear()
        assert "test shop --oauth" in opendot("mcp", "test", "shop", status=1).stdout
        opendot("mcp", "test", "shop", "--oauth", env=browser)

    opendot("mcp", "remove", "shop")
    assert list((home / ".opendot/mcp_oauth").iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("shop", "command or a URL"),
        ("shop --url https://example.invalid -- x", "command or a URL"),
        ("shop --url example.invalid", "http://"),
        ("shop https://example.invalid", "--url"),
        ("shop --url https://example.invalid --env A=b", "--header"),
        ("shop --oauth -- x", "server with a URL"),
        ("shop --env hush-hush -- x", "NAME=VALUE"),
        ("../shop -- x", "cannot name a server"),
    ],
)
def test_wrong_usage_is_explained_and_saves_nothing(arguments, cause, opendot, home):
    done = opendot("mcp", "add", *arguments.split(), status=2)

    assert cause in done.stderr and "hush" not in done.stderr
    assert not (home / ".opendot/mcp.json").exists()


def test_a_broken_file_is_named_by_every_command_and_kept(opendot, home):
    (home / ".opendot").mkdir()
    (path := home / ".opendot/mcp.json").write_text(text := '{"mcpServers": {"a": {"command": "x"},}}')

    for arguments in ("list", "test", "remove a", "add b -- x"):
        assert "no comma after the last" in opendot("mcp", *arguments.split(), status=1).stderr
    assert path.read_text() == text


def test_a_projects_server_is_tested_only_with_trust_and_never_edited(opendot, project):
    write_mcp_json(project / ".opendot", theirs={"command": sys.executable, "args": [mcp_server.__file__]})

    assert "opendot trust" in opendot("mcp", "test", "theirs", status=1).stdout
    assert "mcp__theirs__echo" in opendot("mcp", "test", "theirs", "--trust").stdout
    assert ".opendot/mcp.json" in opendot("mcp", "remove", "theirs", status=1).stderr


def test_a_command_with_a_lone_quote_is_looked_for_as_it_stands(opendot):
    opendot("mcp", "add", "shop", "--", "the shop's server")
    assert "the shop's server was not found" in opendot("mcp", "test", "shop", status=1).stdout
