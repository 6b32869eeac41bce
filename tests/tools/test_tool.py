import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import pytest

from opendot.errors import OpendotError, UsageError
from opendot.tools import builtin
from opendot.tools.extras import install_command, require
from opendot.tools.tool import Context, tool


@dataclass
class Item:
    name: str
    state: Literal["new", "old"] = "new"


@tool(effect="read")
def stock(
    context: Context, items: list[Item], shelf: Annotated[int | None, "From 1"] = None, note: str = "-"
):
    """Count the
    stock.

    Args:
        note: Shown on
            the label.
    """
    return context, items, shelf, note


def test_a_schema_is_derived_without_references_or_nulls():
    assert stock.description == "Count the stock."
    item = {
        "type": "object",
        "properties": {
            "name": {"type": "string"},
            "state": {"type": "string", "enum": ["new", "old"], "default": "new"},
        },
        "required": ["name"],
    }
    assert stock.parameters == {
        "type": "object",
        "properties": {
            "items": {"type": "array", "items": item},
            "shelf": {"type": "integer", "description": "From 1"},
            "note": {"type": "string", "description": "Shown on the label.", "default": "-"},
        },
        "required": ["items"],
    }


def test_arguments_are_repaired_only_where_nothing_is_lost():
    arguments = {"items": '[{"name": "007"}]', "shelf": "3", "note": None}
    assert stock.call("context", arguments) == ("context", [Item("007")], 3, "-")


@pytest.mark.parametrize(
    ("arguments", "named"),
    [({}, "items"), ({"items": [], "shelf": 1.5}, "shelf"), ({"items": [], "colour": "red"}, "colour")],
)
def test_bad_arguments_are_named_with_the_right_call(arguments, named):
    with pytest.raises(UsageError, match=rf"{named}.*stock\(items, shelf\?, note\?\)"):
        stock.call(None, arguments)


def test_a_plain_function_is_external_and_may_take_paths():
    @tool
    def suffix(path: Path = Path("a.txt")):
        return path.suffix

    assert (suffix.effect, suffix.call(None, {}), suffix.call(None, {"path": "b.py"})) == (
        "external",
        ".txt",
        ".py",
    )


def test_a_function_that_a_model_cannot_call_is_refused_when_it_is_declared():
    def variadic(*names: str): ...

    def opaque(process: subprocess.Popen): ...

    for function in (variadic, opaque):
        with pytest.raises(UsageError, match=function.__name__):
            tool(function)


def test_the_core_tools_have_their_published_signatures():
    assert {each.name: list(each.parameters["properties"]) for each in builtin.TOOLS if each.core} == {
        "shell": ["command", "timeout", "background", "unfenced"],
        "read": ["path", "offset", "limit"],
        "write": ["path", "content", "append"],
        "edit": ["path", "old", "new", "all"],
        "grep": ["pattern", "path"],
        "glob": ["pattern"],
    }


def test_registering_the_tools_loads_no_heavy_library():
    code = (
        "import sys; from opendot.tools import builtin, registry; builtin.register(registry.Registry());"
        "print(*{'httpx', 'litellm', 'chardet', 'regex', 'ddgs', 'trafilatura'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_a_missing_extra_gives_a_command_that_installs_its_libraries_and_never_the_bare_name():
    with pytest.raises(OpendotError) as caught:
        require("no_such_library", "web")
    assert install_command("web") in caught.value.hint
    words = shlex.split(install_command("web"))
    assert sys.executable in words
    assert any(word.startswith("trafilatura") for word in words)
    assert not any(word.startswith("opendot") for word in words)
