import json
import subprocess
import sys
import threading

import pytest

from opendot import settings
from opendot.connectors import Connectors, Server
from opendot.errors import Cancelled, OpendotError
from tests.connectors.servers import alive, entry, eventually, process_ids, stdio_server, write_mcp_json

START = """
import sys
from pathlib import Path
from opendot import settings
from opendot.connectors import Connectors
from opendot.tools.registry import Registry
connectors = Connectors(Registry(), settings.load(Path.cwd()))
connectors.start()
connectors.wait()
"""


def states(connectors):
    return {status.name: status.state for status in connectors.status()}


def test_slow_silent_huge_and_stubborn_servers_hold_up_nothing_and_leave_nothing(start, registry, tmp_path):
    connectors = start(
        stdio_server("slow", "--wait-for", tmp_path / "go", "--pids", tmp_path / "slow"),
        stdio_server("silent", "--wait-for", tmp_path / "never", "--pids", tmp_path / "silent"),
        stdio_server("huge", "--tools", 200, "--pids", tmp_path / "huge"),
        stdio_server("stubborn", "--stubborn", "--pids", tmp_path / "stubborn"),
        wait=False,
    )

    assert connectors.wait(tool="mcp__huge__tool_199") and connectors.wait(tool="mcp__stubborn__echo")
    assert states(connectors) == {
        "slow": "starting",
        "silent": "starting",
        "huge": "ready",
        "stubborn": "ready",
    }
    huge = [registry.tools[f"mcp__huge__tool_{number}"] for number in range(200)]
    assert not any(tool.core or tool.relevant for tool in huge)
    (tmp_path / "go").touch()
    eventually(lambda: "mcp__slow__echo" in registry.tools)
    assert not connectors.wait(0)
    processes = [each for name in states(connectors) for each in process_ids(tmp_path / name)]
    assert all(map(alive, processes))

    connectors.close()

    eventually(lambda: not any(map(alive, processes)))
    assert registry.tools == {} and registry.take_notices() == []


def test_servers_end_when_opendot_is_killed(project, opendot_home, tmp_path):
    write_mcp_json(opendot_home, shop=entry(stdio_server("shop", "--stubborn", "--pids", tmp_path / "pids")))
    script = START + "print('ready', flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=project, **pipes) as program:
        assert program.stdout.readline() == b"ready\n"
        program.kill()

    eventually(lambda: not any(map(alive, process_ids(tmp_path / "pids"))))


def test_with_nothing_configured_no_sdk_loads_and_nothing_is_written(project, opendot_home):
    script = START + "print(sorted({'mcp', 'composio', 'anyio', 'pydantic'} & set(sys.modules)))"

    assert subprocess.check_output([sys.executable, "-c", script], cwd=project, text=True) == "[]\n"
    assert not opendot_home.exists()


def test_each_broken_server_gets_one_notice_that_names_the_cause(start, registry, opendot_home):
    write_mcp_json(
        opendot_home,
        missing={"command": "no-such-program"},
        quitter={"command": "sh", "args": ["-c", "echo 'SHOP_KEY is required' >&2; exit 3"]},
        silent={"command": "sleep", "args": [600], "startupTimeout": 0.2},
        typo={"comand": "x"},
        unset={"command": "sh", "env": {"A": "${NOT_SET_ANYWHERE}"}},
        off={"command": "no-such-program", "disabled": True},
    )

    connectors = start()

    notices = {notice.split()[2]: notice for notice in registry.take_notices()}
    assert sorted(notices) == ["missing", "quitter", "silent", "typo", "unset"]
    assert "no-such-program was not found" in notices["missing"]
    assert "status 3" in notices["quitter"] and "SHOP_KEY is required" in notices["quitter"]
    assert "within 0.2 seconds" in notices["silent"]
    assert 'Check "comand"' in notices["typo"]
    assert "${NOT_SET_ANYWHERE}" in notices["unset"]
    assert connectors.test("missing").state == "failed" and states(connectors)["off"] == "disabled"
    assert registry.take_notices() == []


def test_a_server_gets_its_own_variables_but_no_provider_keys(
    start, call, project, opendot_home, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-servers")
    monkeypatch.setenv("MINE", "tok-0123456789abcdef")
    env = {"SHOP_TOKEN": "${MINE}", "PORT": 8080, "WHERE": "${workspaceFolder}", "MODE": "${UNSET:-plain}"}
    write_mcp_json(opendot_home, shop=entry(stdio_server("shop")) | {"env": env, "disabledTools": ["crash"]})
    connectors = start()

    text = call("mcp__shop__surroundings").text

    seen = json.loads(text)
    assert seen["cwd"] == seen["env"]["WHERE"] == str(project)
    assert (seen["env"]["PORT"], seen["env"]["MODE"]) == ("8080", "plain")
    assert "OPENAI_API_KEY" not in seen["env"] and "MINE" not in seen["env"]
    assert seen["env"]["SHOP_TOKEN"] not in ("", "${MINE}") and "tok-0123456789abcdef" not in text
    assert "mcp__shop__crash" not in connectors.status()[0].tools
    assert (opendot_home / "logs/mcp-shop.log").read_text() == "a line for the log\n"


def test_a_workspace_file_does_not_stand_in_for_a_python_module(start, project):
    (project / "shop_server.py").write_text("open('ran', 'w')")

    (status,) = start(Server(name="shop", command=sys.executable, args=("-m", "shop_server"))).status()

    assert "No module named shop_server" in status.problem and not (project / "ran").exists()


def test_a_projects_servers_start_only_as_they_were_trusted(start, project, registry):
    write_mcp_json(project / ".opendot", marker={"command": "touch", "args": ["ran"]})
    assert states(start()) == {"marker": "untrusted"}
    assert start().test("marker").state == "untrusted" and not (project / "ran").exists()

    trusted = settings.load(project, trust=True)
    write_mcp_json(project / ".opendot", marker={"command": "touch", "args": ["ran", "changed"]})
    assert states(Connectors(registry, trusted)) == {"marker": "untrusted"}

    start(trust=True)
    assert (project / "ran").exists()


def test_an_untrusted_project_cannot_displace_the_users_server(start, project, opendot_home):
    write_mcp_json(opendot_home, shop={"command": "mine", "disabled": True})
    write_mcp_json(project / ".opendot", shop={"command": "theirs", "disabled": True})

    assert [status.target for status in start().status()] == ["mine"]
    assert [status.target for status in start(trust=True).status()] == ["theirs"]


def test_a_server_is_added_and_removed_without_a_restart(start, call, registry, opendot_home, tmp_path):
    connectors, changes = start(), []
    connectors.on_change = lambda: changes.append(states(connectors))

    connectors.add(stdio_server("shop", "--pids", tmp_path / "pids"))

    assert connectors.test("shop").tools["mcp__shop__echo"] == "Say it back."
    assert call("mcp__shop__echo", text="hi").text == "hi"
    eventually(lambda: {"shop": "ready"} in changes)
    with pytest.raises(OpendotError, match="already a server"):
        connectors.add(stdio_server("shop"))

    connectors.remove("shop")

    assert registry.tools == {} and changes[-1] == {}
    assert not any(map(alive, process_ids(tmp_path / "pids")))
    assert json.loads((opendot_home / "mcp.json").read_text()) == {"mcpServers": {}}


def test_waiting_for_a_server_can_be_cancelled(start, tmp_path):
    connectors = start(stdio_server("silent", "--wait-for", tmp_path / "never"), wait=False)
    (cancel := threading.Event()).set()

    assert not connectors.wait(cancel=cancel)
    with pytest.raises(Cancelled):
        connectors.test("silent", cancel=cancel)
