"""What a message from the prompt sets going: a turn, or a command of the user's own."""

import asyncio
import threading
import time
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from opendot.agent import Approval, events
from opendot.agent.conversation import Busy
from opendot.agent.threads import in_thread
from opendot.errors import OpendotError, UsageError
from opendot.history.records import Record
from opendot.tui.blocks.block import Said
from opendot.tui.blocks.call import Call
from opendot.tui.blocks.diff import MOST_FILES
from opendot.tui.dialogs.approval import ask_approval
from opendot.workspace.caller import Answer, Caller, Question

if TYPE_CHECKING:
    from opendot.agent.turn import Approver
    from opendot.tui.app import ChatApp

_FREQUENT = (events.TextDelta, events.ReasoningDelta, events.ToolOutput)


async def send(app: "ChatApp", text: str) -> None:
    """Steers the running turn, or else runs one."""
    agent = app.agent
    if agent.steer(text):
        app.narrator.queue(text)
        return
    if app.unconnected and not await _connected(app):
        app.prompt.give_back(text)
        return
    queued = Said(text, waiting=True)
    app.transcript.add(queued)
    async with app.working("Starting", agent.cancel):
        app.transcript.discard(queued)
        while text:
            text = await _turn(app, text)
    app.call_back()


async def _connected(app: "ChatApp") -> bool:
    from opendot.tui.commands.models import check_model

    return await check_model(app, offer=True)


async def _turn(app: "ChatApp", text: str) -> str:
    """Returns steering that came too late, and now makes a turn of its own."""
    async with aclosing(app.agent.send(text)) as stream:
        async for event in stream:
            app.narrator.tell(event)
            app.activity.show(app.narrator.doing)
            if isinstance(event, events.ActionRecorded):
                app.count(event.action)
            if not isinstance(event, _FREQUENT):
                app.take_stock()
    assert isinstance(event, events.TurnFinished)
    unread = "\n".join(event.unread)
    if unread and event.stop_reason != "done":
        app.prompt.give_back(unread)
        return ""
    return unread


def approver(app: "ChatApp") -> "Approver":
    async def approve(approval: Approval) -> Answer:
        app.call_back()
        call = app.narrator.calls.get(approval.call_id)
        arguments = call.arguments if call and call.name == approval.tool != "shell" else {}
        return await ask_approval(app, approval, arguments, by_model=True)

    return approve


def own_caller(app: "ChatApp", cancel: threading.Event) -> Caller:
    """For what the user does by hand. Its callbacks are for a thread other than the app's."""
    loop = asyncio.get_running_loop()

    def approve(question: Question) -> Answer:
        return asyncio.run_coroutine_threadsafe(
            ask_approval(app, question, {}, by_model=False), loop
        ).result()

    return app.agent.caller(
        approve=approve,
        cancel=cancel,
        plan=app.agent.plan,
        on_notice=lambda text: loop.call_soon_threadsafe(app.note, text, "warning"),
        on_action=lambda record: record.id and loop.call_soon_threadsafe(app.count, events.Action.of(record)),
    )


async def run_command(app: "ChatApp", line: str) -> None:
    """`!command`, or `!!command` outside the fence. The model is told of it with the next message."""
    unfenced, command = line.startswith("!!"), line[1:].removeprefix("!").strip()
    if not command:
        raise UsageError("Type a command after the !, as in !git status.")
    cancel, loop, workspace = threading.Event(), asyncio.get_running_loop(), app.agent.workspace
    async with app.working("Running", cancel.set):
        call = Call("shell", command, {"command": command}, app.look_up, by_user=True)
        app.narrator.start_call(f"own {id(call)}", call)
        caller, started = own_caller(app, cancel), time.monotonic()

        def acted(record: Record) -> None:
            caller.on_action(record)
            if record.id:
                loop.call_soon_threadsafe(call.acted, events.Action.of(record))

        def output(text: str) -> None:
            app.call_from_thread(call.output, text)  # waiting here holds a flood back

        try:
            ran = await in_thread(
                lambda: workspace.run(
                    command, unfenced=unfenced, on_output=output, caller=replace(caller, on_action=acted)
                )
            )
        except OpendotError as error:
            call.finish(error.message, True, 0)
            return
        ending = "[Interrupted]" if ran.cancelled else f"[Exit status {ran.status}]" if ran.status else ""
        result = f"{ran.output.rstrip()}\n{ending}".strip("\n")
        call.finish(result, bool(ending), time.monotonic() - started)
        app.agent.tell(f"The user ran `{command}`:\n{result or '[No output]'}")
        if ran.hit_fence:
            app.note(
                "The fence stops the network and writes outside the workspace.",
                hint="Start with !! to leave it.",
            )


async def look_up(app: "ChatApp", call: Call) -> None:
    """Where an action is huge, the row keeps its list of paths."""
    workspace = app.agent.workspace
    async with app.looking_up:
        actions, diffs = [action for action in call.actions if action.changes], call.diffs

        def read() -> bool:
            nonlocal diffs
            if diffs is None and sum(len(action.changes) for action in actions) <= MOST_FILES:
                diffs = [diff for action in actions for diff in workspace.show(action.id)]
            return all(workspace.record(action.id).state == "undone" for action in actions)

        known = len(call.actions)
        with suppress(OpendotError):
            undone = bool(actions) and await in_thread(read)
            if known == len(call.actions):  # or it is about to be asked again
                call.learn(diffs, undone=undone)


def need_idle(app: "ChatApp") -> None:
    if app.agent.running:
        raise Busy("That has to wait for the turn to end.", "Esc interrupts it.")
