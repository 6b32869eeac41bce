"""Verdicts as a user meets them, through the installed program and the workspace, on every back end."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from opendot.errors import Refused
from opendot.workspace import Answer, Caller
from tests.scripted import Say, ScriptedServer, call
from tests.trees import walk

MODEL = Caller(by_model=True, tool="shell")


def turn(opendot, fence, steps, *flags, status=0):
    """Runs a scripted turn, and gives the results of the model's last calls."""
    with ScriptedServer([*steps, "Done."]) as server:
        opendot(*server.flags(), *flags, "-p", "go", env={"OPENDOT_FENCE": fence}, status=status)
    return server.requests[-1].results


def test_deny_rules_stop_what_would_not_have_asked_and_no_more(opendot, project, fence):
    (project / "src").mkdir()
    (project / ".env").write_text("KEY=SECRET\n")
    (project / "notes").write_text("rm -rf is dangerous\n")
    commands = ["rm -rf src", "rm -fr src", "true && (timeout 9 /bin/rm -r -f src)", "cat .env", ": > .env"]
    calls = [call("shell", command=command) for command in commands]
    calls += [call("read", path=".env"), call("write", path="new.env", content="")]
    calls += [call("grep", pattern="KEY"), call("shell", command='echo reformat; grep "rm -rf" notes')]
    *denied, found, spared = turn(
        opendot, fence, [Say(calls=calls)], "--yes", "--deny", "rm -rf", "--deny", "*.env"
    )
    assert all("deny rule" in result for result in denied)
    assert "SECRET" not in found and "reformat\nrm -rf is dangerous" in spared
    assert sorted(os.listdir(project)) == [".env", "notes", "src"]
    assert (project / ".env").read_text() == "KEY=SECRET\n"


def test_the_model_is_told_how_to_search_around_a_denied_file(opendot, project, fence):
    for name, text in ((".env", "KEY=SECRET"), ("prod.env", "KEY=SECRET"), ("app.py", "KEY = 1")):
        (project / name).write_text(text)

    def follow_the_advice(request):
        return call(
            "shell", command="grep -r {} KEY .".format(re.search("add `(.+?)`", request.results[0])[1])
        )

    steps = [call("shell", command="grep -r KEY ."), follow_the_advice]
    (result,) = turn(opendot, fence, steps, "--deny", "*.env")
    assert "app.py:KEY = 1" in result and "SECRET" not in result


def test_an_allow_rule_leaves_the_other_parts_to_ask(opendot, project, fence):
    arguments = ("explain", "--json", "--allow", "pytest", "pytest && git push")
    verdict = json.loads(opendot(*arguments, env={"OPENDOT_FENCE": fence}).stdout)
    assert (verdict["verdict"], verdict["fence"] or "off") == ("ask", fence)
    assert verdict["reasons"] == ["git push sends commits to a remote; undo cannot take that back"]


def test_git_that_writes_from_a_subfolder_asks_and_is_marked(opendot, project, fence):
    (project / "app").mkdir()
    (project / "app/a").write_text("committed")
    subprocess.run("git init -q; git add .; git commit -qm a", shell=True, cwd=project, check=True)
    (project / "app/a").write_text("mine")
    options = {"cwd": project / "app", "env": {"OPENDOT_FENCE": fence}}
    assert "reaches outside" in opendot("run", "git reset --hard", status=3, **options).stderr
    assert (project / "app/a").read_text() == "mine"
    assert "✗" in opendot("run", "--yes", "git reset --hard", **options).stderr
    assert json.loads(opendot("log", "--json", **options).stdout)[-1]["reversible"] is False
    opendot("undo", **options)
    assert (project / "app/a").read_text() == "mine"


def test_always_allow_keeps_one_readable_rule_and_asks_no_second_time(open_workspace, project):
    asked = []
    caller = Caller(by_model=True, approve=lambda question: asked.append(question) or Answer("always"))
    for names in (("a8f3k2x9", "q71zz0b4"), ("77c1d9e2",)):
        with open_workspace() as workspace:
            for name in names:
                workspace.run(f"echo x > ../report-{name}.txt", caller=caller)
    assert [question.verdict.rules for question in asked] == [(f"{project.parent}/report-*.txt",)]
    assert len(list(project.parent.glob("report-*"))) == 3
    with open_workspace() as workspace, pytest.raises(Refused):
        workspace.run("echo x > ../other.txt", caller=MODEL)


@pytest.mark.parametrize(
    "command", ["rm -r app", "sh tidy.sh", "mv app/data . && rm -r data", "find . -name set -delete"]
)
def test_a_skipped_folder_survives_the_very_first_command(opendot, project, fence, command):
    (project / "OPENDOT.md").write_text("```opendot\nskip: data, *.log\n```\n")
    (project / "app/data").mkdir(parents=True)
    (project / "app/data/set").write_text("only copy")
    (project / "tidy.sh").write_text("mv app web; rm -rf ./*/data")
    assert opendot("run", command, env={"OPENDOT_FENCE": fence}, status=None).returncode != 0
    assert (project / "app/data/set").read_text() == "only copy"


def test_a_new_log_is_just_written_and_replacing_one_asks(open_workspace, project):
    with open_workspace(skip=("*.log",)) as workspace:
        workspace.run("echo one > out.log", caller=MODEL)
        workspace.run("echo two >> out.log", caller=MODEL)
        for attempt in (
            lambda: workspace.run("echo three > out.log", caller=MODEL),
            lambda: workspace.write("out.log", b"three", caller=MODEL),
        ):
            with pytest.raises(Refused):
                attempt()
    assert (project / "out.log").read_text() == "one\ntwo\n"


BACK_END = """
import zipfile

def build_wheel(folder, *_):
    files = {{
        "lib.py": "VERSION = {0}",
        "lib-{0}.dist-info/METADATA": "Metadata-Version: 2.1\\nName: lib\\nVersion: {0}",
        "lib-{0}.dist-info/WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any",
    }}
    files["lib-{0}.dist-info/RECORD"] = "".join(name + ",,\\n" for name in [*files, "lib-{0}.dist-info/RECORD"])
    with zipfile.ZipFile(folder + "/lib-{0}-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return "lib-{0}-py3-none-any.whl"
"""


@pytest.mark.parametrize("command", ["uv sync", "uv sync --offline", "uv run python -c 'import lib'"])
def test_installing_with_uv_is_undone_exactly(opendot, project, fence, command, uv_path):
    def release(version):
        (project / "lib/back_end.py").write_text(BACK_END.format(version))
        (project / "lib/pyproject.toml").write_text(
            f"[project]\nname = 'lib'\nversion = '{version}'\n"
            "[build-system]\nrequires = []\nbuild-backend = 'back_end'\nbackend-path = ['.']\n"
        )

    (project / "lib").mkdir()
    (project / "pyproject.toml").write_text(
        "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.11'\ndependencies = ['lib']\n"
        "[tool.uv.sources]\nlib = { path = 'lib' }\n"
    )
    env = {"OPENDOT_FENCE": fence, "UV_OFFLINE": "1", "UV_PYTHON": sys.executable, "PATH": uv_path}
    env["PYTHONDONTWRITEBYTECODE"] = "1"
    for version in (1, 22):
        release(version)
        before = walk(project)
        opendot("run", "--yes", command, env=env)
        (module,) = project.glob(".venv/lib/*/site-packages/lib.py")
        assert module.read_text() == f"VERSION = {version}"
        after = walk(project)
        opendot("undo")
        assert walk(project) == before
        opendot("redo")
        assert walk(project) == after


@pytest.fixture
def uv_path():
    path = f"{os.environ['PATH']}:{os.path.dirname(sys.executable)}"
    return path if shutil.which("uv", path=path) else pytest.skip("uv is not installed")
