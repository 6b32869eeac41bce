from opendot.tools.hooks import AfterTurn, BeforeToolCall, BeforeTurn, Block, run_hooks
from opendot.tools.registry import Registry

CALL = BeforeToolCall(tool="shell", arguments={"command": "ls"})


def broken(event):
    raise KeyError("path")


async def test_hooks_run_in_order_until_one_blocks():
    registry, heard = Registry(), []

    async def refuse(event):
        heard.append("second")
        raise Block(f"no {event.tool}")

    registry.add_hook(BeforeToolCall, lambda event: heard.append("first"))
    registry.add_hook("before_tool_call", refuse)
    registry.add_hook(BeforeToolCall, lambda event: heard.append("third"))
    registry.add_hook(BeforeTurn, lambda event: heard.append("turn"))
    assert (await run_hooks(registry, CALL)).reason == "no shell"
    assert heard == ["first", "second"]


async def test_what_has_happened_cannot_be_blocked():
    registry = Registry()
    registry.add_hook(AfterTurn, lambda event: Block("too late"))
    assert await run_hooks(registry, AfterTurn(prompt="", response="", stop_reason="done")) is None


async def test_a_broken_hook_gets_one_notice_and_the_turn_goes_on():
    registry, notices = Registry(), []
    registry.add_hook(BeforeTurn, broken)
    for _ in range(2):
        assert await run_hooks(registry, BeforeTurn(prompt="hi")) is None
        notices += registry.take_notices()
    assert notices == ["The BeforeTurn hook `broken` failed: KeyError: 'path'"]


async def test_a_broken_safeguard_does_not_let_a_tool_call_through():
    registry = Registry()
    registry.add_hook(BeforeToolCall, broken)
    assert "`broken` failed" in (await run_hooks(registry, CALL)).reason
