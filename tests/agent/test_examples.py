import re
import runpy
from pathlib import Path

import pytest

from tests.scripted import call

PAGE = Path(__file__).parents[2] / "docs" / "python.md"
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)


@pytest.fixture
def run(server, project, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(project.parent)
    monkeypatch.setenv("OPENAI_API_BASE", server.url)

    def run(words):
        (example,) = (code for code in EXAMPLES if words in code)
        (tmp_path / "example.py").write_text(example)
        return runpy.run_path("example.py"), capsys.readouterr().out

    return run


def test_the_one_line_example_prints_the_answer(run):
    assert run("Summarise")[1] == "You said: Summarise notes.txt\n"


def test_the_agent_example_uses_its_tool_and_undoes_the_turn(run, server, project):
    server.add(call("stock", item="bolts"), lambda r: call("write", path="stock.txt", content=r.results[0]))
    assert "stock.txt" in run("warehouse")[1]
    assert server.requests[1].results == ["40"]
    assert not list(project.iterdir())


def test_the_model_example_calls_no_provider(run, server):
    run("Parrot")
    assert not server.requests


def test_the_todo_tools_work_in_pydantic_ai(run):
    assert run("pydantic_ai")[0]["store"].read()[0].status == "pending"
