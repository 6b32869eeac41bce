import json
import shutil

import pytest

from tests.scripted import call
from tests.trees import make, sh, walk

MANIFEST = {"name": "app", "description": "An app", "license": "MIT", "version": "1.0.0", "private": True}
INSTALL = "npm install --offline --no-audit --no-fund"


@pytest.fixture(autouse=True)
def app(project, tmp_path, monkeypatch):
    """It uses version 1 of a package whose releases are in `vendor`."""
    if not shutil.which("npm"):
        pytest.skip("npm is not installed")
    monkeypatch.setenv("npm_config_update_notifier", "false")
    for major, export in ((1, "module.exports"), (2, "exports.greet")):
        files = {
            "package/package.json": json.dumps({"name": "greet", "version": f"{major}.0.0"}),
            "package/index.js": f"{export} = () => 'hello {major}'\n",
        }
        make(tmp_path, files)
        sh(tmp_path, f"mkdir -p {project}/vendor && tar czf {project}/vendor/greet-{major}.tgz package")
    manifest = json.dumps(MANIFEST, indent=2) + "\n"
    make(project, {"package.json": manifest, "app.js": "console.log(require('greet')())\n"})
    sh(project, f"{INSTALL} ./vendor/greet-1.tgz")


def test_an_upgrade_is_taken_back_with_its_node_modules(person, project):
    manifest, before = project / "package.json", walk(project)
    upgrade = call("shell", command=f"{INSTALL} ./vendor/greet-2.tgz", unfenced=True)

    (declined,) = person.asks("Upgrade greet.", upgrade, "I need your approval.", status=3)
    assert "nobody could give" in declined and walk(project) == before
    (installed,) = person.asks("You may now.", upgrade, "Installed.", flags=["--allow", "npm install"])
    assert "modified package-lock.json, package.json, node_modules" in installed
    manifest.write_text(manifest.read_text().replace("An app", "My app"))
    person.interrupts(
        "Does it still work?",
        call("shell", command="node app.js; echo watching; sleep 600"),
        once_it_prints="watching",
    )
    *_, ran = person.asks(
        "Fix it.",
        call("edit", path="app.js", old="require('greet')()", new="require('greet').greet()"),
        call("shell", command="node app.js"),
        "It works.",
    )
    assert "hello 2" in ran and "is not a function" in person.model_was_told
    upgraded = walk(project)

    person.types("log")
    person.types("undo", "2")
    assert sh(project, "node app.js") == "hello 1\n"
    assert "My app" in manifest.read_text() and "greet-1" in manifest.read_text()
    assert walk(project) | {"package.json": None} == before | {"package.json": None}
    person.types("redo")
    assert walk(project) == upgraded
