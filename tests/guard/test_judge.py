import subprocess
import sys
from dataclasses import replace

import pytest

from opendot.guard.request import CallTool, ReadPath, WritePath
from tests.guard.scene import BUBBLEWRAP, SANDBOX, Scene


def test_files_in_the_workspace_and_scratch_are_written_without_a_question(scene):
    for path in (scene.root / "src/new.py", scene.root.parent / "scratch/x"):
        assert scene(WritePath(path), too_big=True).verdict == "run"
    assert scene(WritePath(scene.root / "node_modules/x")).targets == (scene.root / "node_modules/x",)
    assert scene(ReadPath(scene.root / "note")).verdict == "run"


@pytest.mark.parametrize("name", ["../other/file", "note", "out/file"])
def test_a_write_outside_asks_but_can_be_undone(scene, name):
    request = WritePath(scene.root / name)
    verdict = scene(request, BUBBLEWRAP)
    assert (verdict.verdict, verdict.escapes, verdict.leaves_fence) == ("ask", (), False)
    assert verdict.targets == (scene.root.parent / "other/file",)
    assert scene(request, allow=verdict.rules).verdict == "run"
    assert scene(request, allow=["tool:write"]).approved_by == "rule tool:write"


@pytest.mark.parametrize("kind", [ReadPath, WritePath])
def test_hidden_and_denied_paths_are_refused_whatever_is_allowed(scene, kind):
    (scene.root / "alias").symlink_to(".env")
    for name in (
        ".env",
        "src/prod.env",
        "alias",
        "keys/id_ed25519",
        scene.home / ".opendot/keys.json",
        "a\0b",
    ):
        assert scene(kind(scene.root / name), yes=True, allow=["*"], deny=["*.env"]).verdict == "deny"


def test_a_workspace_inside_a_hidden_folder_is_open(scene):
    skills = scene.home / ".opendot/skills"
    skills.mkdir(parents=True)
    inner = Scene(skills, scene.home)
    assert inner(ReadPath(skills / "a.md")).verdict == "run"
    assert inner(ReadPath(skills / "../keys.json")).verdict == "deny"


def test_overwriting_what_history_leaves_out_asks(scene):
    ground = {"uncaptured": (scene.root / "data",), "skipped": lambda name: name.endswith(".log")}
    for path in (scene.write("data/a"), scene.write("old.log")):
        verdict = scene(WritePath(path), **ground)
        assert (verdict.verdict, bool(verdict.escapes)) == ("ask", True)
    assert scene(WritePath(scene.root / "new.log"), **ground).verdict == "run"


@pytest.mark.parametrize("fence", [None, BUBBLEWRAP, replace(SANDBOX, online=True)])
def test_an_external_tool_asks_and_can_be_allowed_by_name(scene, fence):
    request = CallTool("mcp__mail__send", "external")
    verdict = scene(request, fence)
    assert (verdict.verdict, verdict.rules, bool(verdict.escapes)) == ("ask", ("tool:mcp__mail__send",), True)
    assert scene(request, fence, allow=["tool:mcp__mail__*"]).verdict == "run"
    assert scene(request, fence, allow=["tool:mcp__mail", "mcp*"]).verdict == "ask"
    assert scene(request, fence, yes=True, allow=["*"], deny=["tool:mcp__*"]).verdict == "deny"
    assert scene(request, fence, yes=True, deny=["mcp__mail__*"]).verdict == "deny"
    assert scene(request, fence, allow=["mcp__mail__*"]).verdict == "run"


def test_no_tool_reaches_the_host_from_the_sandbox(scene):
    outside = scene.root / "note"
    for request in (
        ReadPath(outside),
        WritePath(outside),
        CallTool("web_fetch", "external", "a.b"),
        CallTool("mcp__a__list", "read"),
    ):
        assert scene(request, SANDBOX, yes=True, allow=["*"]).verdict == "deny"
    assert scene(WritePath(scene.root / "f"), SANDBOX).verdict == "run"


def test_a_deny_rule_holds_for_a_tool_that_would_not_ask(scene):
    assert scene(CallTool("grep", "read")).verdict == scene(CallTool("fmt", "change")).verdict == "run"
    assert scene(CallTool("grep", "read"), deny=["tool:grep"]).verdict == "deny"
    assert scene(ReadPath(scene.root / "f"), deny=["Tool: read"]).verdict == "deny"


def test_web_tools_are_allowed_host_by_host(scene):
    def fetch(host, **policy):
        return scene(CallTool("web_fetch", "external", host), **policy)

    assert fetch("docs.python.org").rules == ("host:docs.python.org",)
    for rule in ("host:docs.python.org", "host:*.python.org", "docs.python.org"):
        assert fetch("Docs.Python.org", allow=[rule]).verdict == "run"
        assert fetch("docs.python.org.example.com", allow=[rule]).verdict == "ask"
    assert fetch("example.md", allow=["*.md"]).verdict == "ask"
    assert fetch("api.example.com.", yes=True, deny=["host:example.com"]).verdict == "deny"


def test_a_plan_refuses_tools_that_change_things(scene):
    for request in (
        WritePath(scene.root / "f"),
        CallTool("fmt", "change"),
        CallTool("http_request", "external", "a.b"),
    ):
        assert scene(request, plan=True, yes=True).verdict == "deny"
    assert scene(ReadPath(scene.root / "f"), plan=True).verdict == "run"
    assert scene(CallTool("web_fetch", "external", "a.b"), plan=True).verdict == "ask"


def test_the_parser_loads_only_for_a_command():
    code = "import sys, opendot.guard.judge, opendot.guard.planting"
    code += "; print({'tree_sitter', 'pathspec'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
