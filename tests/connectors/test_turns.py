"""Connectors as a user meets them: through the installed program, with a scripted model."""

import json

from opendot.connectors import config
from tests.connectors.composio_service import KEY, composio_service
from tests.connectors.servers import alive, eventually, needs, process_ids, stdio_server, write_mcp_json
from tests.scripted import ScriptedServer, call


@needs("mcp-server-filesystem")
def test_a_call_asks_first_is_marked_as_not_undoable_and_its_files_are_restored(
    opendot, project, opendot_home
):
    (notes := project / "notes.txt").write_text("mine\n")
    write_mcp_json(opendot_home, files={"command": "mcp-server-filesystem", "args": ["${workspaceFolder}"]})
    write = call("mcp__files__write_file", path=str(notes), content="theirs\n")

    with ScriptedServer([write, "Declined.", write, "Written."]) as model:
        opendot(*model.flags(), "-p", "write", status=3)
        assert notes.read_text() == "mine\n"
        opendot(*model.flags(), "-p", "write", "--allow", "mcp__files__write_file")

    assert notes.read_text() == "theirs\n"
    action = json.loads(opendot("log", "--json").stdout)[-1]
    assert not action["reversible"] and [change["path"] for change in action["changes"]] == ["notes.txt"]
    opendot("undo")
    assert notes.read_text() == "mine\n"


def test_a_turn_starts_at_once_takes_late_tools_and_loads_schemas_on_demand(opendot, opendot_home, tmp_path):
    habits = {
        "slow": ["--wait-for", tmp_path / "go"],
        "silent": ["--wait-for", tmp_path / "never"],
        "huge": ["--tools", 200],
        "stubborn": ["--stubborn"],
    }
    for name, flags in habits.items():
        server = stdio_server(name, *flags, "--pids", tmp_path / name, startup_timeout=600)
        config.add(opendot_home / "mcp.json", server)

    def release_the_slow_one(request):
        (tmp_path / "go").touch()
        return call("mcp__slow__echo", text="late but here")

    script = [
        release_the_slow_one,
        call("mcp__stubborn__echo", text="hi"),
        call("mcp__huge__tool_199"),
        "Done.",
    ]
    with ScriptedServer(script) as model:
        opendot(*model.flags(), "-p", "go", "--yes")

    first, second, _, last = model.requests
    assert not any(name.startswith("mcp__") for name in first.tools)
    assert "late but here" in second.results[0] and "tool_199" in last.results[0]
    assert [name for name in last.tools if name.startswith("mcp__huge")] == ["mcp__huge__tool_199"]
    processes = [each for name in habits for each in process_ids(tmp_path / name)]
    eventually(lambda: not any(map(alive, processes)))


def test_a_connected_app_is_called_and_its_sdk_prints_nothing(opendot, start, monkeypatch):
    story = call("composio__hackernews__get_story", title="Top")
    with composio_service(monkeypatch), ScriptedServer([story, "Yes."]) as model:
        apps = start().apps
        apps.set_key(KEY)
        apps.connect("hackernews", print)

        done = opendot(*model.flags(), "-p", "news", "--allow", "tool:composio__hackernews__*")

    assert '{"made": "Top"}' in model.requests[-1].results[0]
    assert "INFO" not in done.stderr and done.stdout == "Yes.\n"
