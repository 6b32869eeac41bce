import asyncio
import shutil
from dataclasses import replace

import pytest

from opendot import settings as settings_package
from opendot.tools import builtin
from opendot.tools.invoke import invoke
from opendot.tools.registry import Registry
from opendot.tools.tool import Context
from opendot.workspace.caller import Answer, Caller


class Model:
    """Calls the built-in tools on a real workspace, as the agent would. The user gives `answers` in turn."""

    def __init__(self, workspace):
        self.workspace = workspace
        self.registry = Registry()
        builtin.register(self.registry)
        self.questions, self.answers, self.notices = [], [], []
        caller = Caller(by_model=True, approve=self._approve, on_notice=self.notices.append)
        self.context = Context(workspace=workspace, caller=caller, registry=self.registry)

    def _approve(self, question):
        self.questions.append(question)
        return Answer(self.answers.pop(0)) if self.answers else None

    def start(self, tool, /, **arguments):
        return invoke(self.registry.tools[tool], self.context, arguments)

    def call(self, tool, /, **arguments):
        return asyncio.run(self.start(tool, **arguments))

    def ok(self, tool, /, **arguments):
        result = self.call(tool, **arguments)
        assert not result.error, result.text
        return result.text

    def fails(self, tool, /, **arguments):
        result = self.call(tool, **arguments)
        assert result.error, result.text
        return result.text


@pytest.fixture
def model_with(project):
    """Makes a `Model` whose settings have the given fields."""
    from opendot.workspace import Workspace

    opened = []

    def make(**fields):
        opened.append(Workspace(project, replace(settings_package.load(project), **fields)))
        return Model(opened[-1])

    yield make
    for workspace in opened:
        workspace.close()


@pytest.fixture
def model(model_with):
    return model_with()


@pytest.fixture
def files(project):
    """Writes files into the workspace from a mapping of names to text or bytes."""

    def write(contents):
        for name, content in contents.items():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    return write


@pytest.fixture(params=["with rg", "without rg"])
def either_way(request, monkeypatch):
    if request.param == "without rg":
        monkeypatch.setattr("opendot.tools.search.tree._ripgrep_outside", lambda root: None)
    elif not shutil.which("rg"):
        pytest.skip("ripgrep is not installed")
