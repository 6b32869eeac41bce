import re

from opendot.connectors.toolset import RemoteTool, Toolset
from opendot.tools.tool import Result


def offer(registry, source, *names):
    toolset = Toolset(registry, "mcp", source, lambda name, context, arguments: Result(f"{source} {name}"))
    toolset.replace([RemoteTool(name, "", {}) for name in names])
    return toolset


def test_any_name_becomes_one_that_providers_accept_and_still_reaches_its_tool(registry, call):
    sources = ["My Server", "a__b", "a", "長い" * 40, "s" * 100]
    names = [
        "files.read",
        "files_read",
        "files/read",
        "b__c",
        "c",
        "x" * 90 + "1",
        "x" * 90 + "2",
        "検索",
        "作成",
        "",
    ]
    for source in sources:
        offer(registry, source, *names)

    assert all(re.fullmatch(r"mcp__[A-Za-z0-9_-]{1,59}", name) for name in registry.tools)
    reached = sorted(call(name).text for name in registry.tools)
    assert reached == sorted(f"{source} {name}" for source in sources for name in names)
    assert call("mcp__My_Server__files_read").text == "My Server files_read"


def test_a_tool_is_external_and_has_an_object_schema_even_if_it_came_with_none(registry):
    offer(registry, "café", "brew")

    tool = registry.tools["mcp__cafe__brew"]
    assert (tool.effect, tool.parameters) == ("external", {"type": "object", "properties": {}})
    assert re.search(tool.relevant, "Ask the Café server") and not re.search(tool.relevant, "cafés")
