from pathlib import Path

import pytest

from opendot.errors import UsageError
from opendot.tools.registry import Registry


def ping() -> str:
    """Answer."""
    return "pong"


def test_a_function_that_declares_no_effect_is_external():
    registry = Registry()
    registry.add_tool(ping)
    assert registry.tools["ping"].effect == "external"


def test_tools_can_come_and_go_while_they_are_listed():
    registry = Registry()
    registry.add_tool(ping)
    for name in registry.tools:
        registry.remove_tool(name)
    registry.remove_tool("ping")
    assert registry.tools == {}


def test_the_latest_reader_with_the_longest_extension_reads_a_file():
    registry = Registry()
    first, second, archive = object(), object(), object()
    registry.add_reader(["gz", ".txt"], first)
    registry.add_reader(".TXT", second)
    registry.add_reader(".tar.gz", archive)
    found = [registry.reader_for(Path(name)) for name in ("a.gz", "a.Txt", "a.tar.gz", "txt")]
    assert found == [first, second, archive, None]


def test_an_unknown_hook_event_suggests_the_right_one():
    with pytest.raises(UsageError, match="before_tool_call"):
        Registry().add_hook("before_tool", print)
