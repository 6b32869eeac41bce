import json

from tests.scripted import ScriptedServer


def test_only_a_run_that_succeeds_reaches_the_workspace(opendot, project, image, containers):
    (project / "old").write_text("x")
    task = '$ rm old\ncall write {"path": "new", "content": "y"}'
    with ScriptedServer() as server:
        flags = [*server.flags(), "--sandbox", "--sandbox-image", image, "--json", "-p", task]
        assert "not applied" in opendot(*flags, "--max-steps", "1", status=4).stderr
        assert [path.name for path in project.iterdir()] == ["old"]
        (action,) = json.loads(opendot(*flags).stdout)["actions"]
    assert (action["id"], action["kind"]) == (1, "sandbox")
    assert [path.name for path in project.iterdir()] == ["new"]
    assert len(json.loads(opendot("sessions", "--json").stdout)) == 2
    opendot("undo")
    assert [path.name for path in project.iterdir()] == ["old"]
    assert containers() == []
