import asyncio
import os
import sys
import threading
from types import SimpleNamespace

import pytest

from opendot.extensions import load_plugins, plugins
from opendot.settings import load, trust
from opendot.tools import registry as registries
from opendot.tools.hooks import BeforeToolCall, BeforeTurn, run_hooks
from opendot.tools.registry import Registry
from tests.saving import put


def offering(name, description="Answer."):
    return f'from opendot import tool\n@tool\ndef {name}() -> str:\n    """{description}"""\n    return ""\n'


@pytest.fixture(autouse=True)
def _patience_for_a_busy_machine(monkeypatch):
    monkeypatch.setattr(registries, "PATIENCE", 200)
    monkeypatch.setattr(plugins, "GRACE", 200)


@pytest.fixture
def mine(home):
    return home / ".opendot/plugins"


@pytest.fixture
def gate(monkeypatch):
    """A plugin that starts with `import gate; gate.opened.wait()` is slow until the test says otherwise."""
    opened = threading.Event()
    monkeypatch.setitem(sys.modules, "gate", SimpleNamespace(opened=opened))
    yield opened
    opened.set()


async def loaded(settings):
    registry = Registry()
    load_plugins(registry, settings)
    await registry.settled(patient=True)
    return registry


async def test_a_projects_plugin_runs_only_once_trusted_and_only_as_trusted(project):
    file = put(project / ".opendot/plugins/a.py", offering("one"))
    assert (await loaded(load(project))).tools == {}
    trust.grant(load(project))
    settings = load(project)
    assert list((await loaded(settings)).tools) == ["one"]
    put(file, offering("two"))
    assert (await loaded(settings)).tools == (await loaded(load(project))).tools == {}


async def test_plugins_import_their_neighbours_and_leave_no_bytecode(project, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.syspath_prepend(project)
    folder = project / ".opendot/plugins"
    put(project / "code_of_the_project.py", "")
    put(folder / "my-plugin.v2.py", "import code_of_the_project\nfrom ._shared import one")
    put(folder / "_shared.py", offering("one"))
    put(folder / "pack/__init__.py", "from .deep.inner import two")
    put(folder / "pack/deep/inner.py", offering("two"))
    registry = await loaded(load(project, trust=True))
    assert (sorted(registry.tools), registry.take_notices()) == (["one", "two"], [])
    assert not list(project.rglob("__pycache__"))
    assert sys.dont_write_bytecode is False


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def (", "SyntaxError"),
        ("\nimport not_installed", "at line 2: ModuleNotFoundError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("x = 1", "no `register(registry)`"),
        ("async def register(registry): pass", "async"),
        ("def register(registry): registry.add_hook('befor_turn', print)", "Did you mean `before_turn`"),
    ],
)
async def test_a_broken_plugin_gets_one_notice_and_the_others_load(project, mine, source, words):
    put(mine / "a.py", source)
    put(mine / "b.py", offering("fine"))
    registry = await loaded(load(project))
    [notice] = registry.take_notices()
    assert str(mine / "a.py") in notice
    assert words in notice
    assert list(registry.tools) == ["fine"]


async def test_the_projects_tool_replaces_the_users_even_if_that_imports_later(project, mine, gate):
    put(mine / "z.py", "import gate; gate.opened.wait()\n" + offering("same", "User."))
    put(project / ".opendot/plugins/a.py", offering("same", "Project.") + "import gate; gate.opened.set()")
    assert (await loaded(load(project, trust=True))).tools["same"].description == "Project."


async def test_a_slow_plugin_holds_up_neither_the_turn_nor_other_plugins(project, mine, gate, monkeypatch):
    monkeypatch.setattr(plugins, "GRACE", 0.01)
    put(mine / "a.py", "import gate; gate.opened.wait()\n" + offering("slow"))
    put(mine / "b.py", offering("quick"))
    registry = Registry()
    load_plugins(registry, load(project))
    await run_hooks(registry, BeforeTurn(prompt="hi"))
    while not registry.tools:
        await asyncio.sleep(0.01)
    assert list(registry.tools) == ["quick"]
    gate.set()
    await registry.settled(patient=True)
    assert "slow" in registry.tools


SLOW_SAFEGUARD = """\
import gate; gate.opened.wait()
from opendot.tools.hooks import Block
def register(registry): registry.add_hook("before_tool_call", lambda event: Block("no"))
"""


async def test_a_tool_call_waits_for_a_slow_plugins_safeguard(project, mine, gate):
    put(mine / "a.py", SLOW_SAFEGUARD)
    registry = Registry()
    load_plugins(registry, load(project))
    asyncio.get_running_loop().call_later(registries.GRACE + 0.1, gate.set)
    assert (await run_hooks(registry, BeforeToolCall(tool="shell", arguments={}))).reason == "no"


async def test_a_plugin_that_never_loads_is_named_and_left_behind(project, mine, gate, monkeypatch):
    monkeypatch.setattr(registries, "PATIENCE", 0.01)
    put(mine / "a.py", SLOW_SAFEGUARD)
    registry = await loaded(load(project))
    assert any("a.py is still loading" in notice for notice in registry.take_notices())
    gate.set()
    monkeypatch.setattr(registries, "PATIENCE", 200)
    await registry.settled(patient=True)


def install(site, module, target):
    put(site / f"{module}.py", offering("packaged") + "def setup(registry): registry.add_tool(packaged)")
    put(site / "demo-1.dist-info/METADATA", "Name: demo\nVersion: 1\n")
    put(site / "demo-1.dist-info/entry_points.txt", f"[opendot.plugins]\ndemo = {module}{target}\n")


@pytest.mark.parametrize("target", ["", ":setup", ":packaged"])
async def test_an_entry_point_names_a_module_a_function_or_a_tool(project, tmp_path, monkeypatch, target):
    install(tmp_path / "site", "demo_plugin", target)
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert list((await loaded(load(project))).tools) == ["packaged"]


async def test_a_clone_cannot_pose_as_an_installed_package(project, monkeypatch):
    install(project, "posing_plugin", "")
    monkeypatch.syspath_prepend(project)
    assert (await loaded(load(project))).tools == {}
    assert "posing_plugin" not in sys.modules


async def test_a_plugin_that_cannot_be_read_is_named(project, mine):
    mine.mkdir(parents=True)
    os.mkfifo(mine / "pipe.py")
    assert "pipe.py" in (await loaded(load(project))).take_notices()[0]
