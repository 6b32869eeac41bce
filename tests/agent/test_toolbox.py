import sys

from opendot import tool
from opendot.connectors import Server
from tests.scripted import call

SERVER = """
import time
time.sleep(1)
from mcp.server.mcpserver import MCPServer
server = MCPServer("slow")
@server.tool()
def forecast() -> str:
    "Tomorrow's weather."
    return "Rain."
server.run()
"""


def add_many(agent):
    for number in range(200):
        agent.registry.add_tool(tool(name=f"filler_{number}", effect="read")(lambda: "filler"))

    @tool(effect="read", relevant="(?i)invoice")
    def convert_currency(amount: float):
        """Converts money between euros and dollars."""
        return amount * 2

    agent.registry.add_tool(convert_currency)
    return agent


async def test_a_found_tool_is_described_from_then_on_also_after_a_resume(server, make):
    await add_many(make()).run('call find_tools {"query": "convert euros"}')
    before, after = server.requests
    assert before.tokens < 1800
    assert [name for name in after.tools if name not in before.tools] == ["convert_currency"]
    await add_many(make(session="")).run("hi")
    assert server.requests[-1].tools == after.tools


async def test_a_tool_is_described_once_the_conversation_makes_it_relevant(server, make):
    agent = add_many(make())
    await agent.run("hi")
    await agent.run("Check this Invoice with filler_7")
    assert {*server.requests[1].tools} - {*server.requests[0].tools} == {"convert_currency", "filler_7"}


async def test_any_tool_can_be_called_by_name(server, make):
    server.add(call("convert_currency", amount=2))
    await add_many(make()).run("go")
    assert server.requests[-1].results == ["4.0"]


async def test_a_call_waits_for_its_server_to_start(server, make):
    server.add(call("mcp__slow__forecast"))
    await make(yes=True, mcp_servers=[Server(name="slow", command=sys.executable, args=("-c", SERVER))]).run(
        "go"
    )
    assert "Rain." in server.requests[-1].results[0]
