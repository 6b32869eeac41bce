"""Runs one tool call: judged, on its own thread, and with every failure turned into a result."""

import asyncio
import inspect
import logging
import threading
from collections.abc import Awaitable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from typing import Any

import msgspec

from opendot.errors import Cancelled, OpendotError
from opendot.tools.threads import POLL_SECONDS, background, interrupted
from opendot.tools.tool import Context, Result, Tool

_SUMMARY_LENGTH = 300


async def invoke(tool: Tool, context: Context, arguments: Mapping[str, Any]) -> Result:
    """Call the tool, and return its masked and capped result. A failure is a result with `error` set.

    Setting `context.caller.cancel` stops the tool and still gives its result, such as a command's output
    so far. Cancelling the task sets that event too, and raises once any change under way is complete.
    """
    context = replace(context, caller=replace(context.caller, tool=tool.name))
    loop = asyncio.get_running_loop()
    outcome = background(lambda: _fit(_attempt(tool, context, arguments, loop), context), f"tool {tool.name}")
    finished = asyncio.wrap_future(outcome)
    try:
        return await asyncio.shield(finished)
    except asyncio.CancelledError:
        context.caller.cancel.set()
        while not finished.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([finished])
        raise


def _attempt(
    tool: Tool, context: Context, arguments: Mapping[str, Any], loop: asyncio.AbstractEventLoop
) -> Result:
    try:
        if context.caller.cancel.is_set():
            raise Cancelled(f"{tool.name} was interrupted before it started.")
        with _recorded(tool, context, arguments):
            value: object = tool.call(context, arguments)
            if inspect.isawaitable(value):
                running = _until_cancelled(value, tool, context.caller.cancel)
                if tool.shares_loop:
                    value = asyncio.run_coroutine_threadsafe(running, loop).result()
                else:
                    value = asyncio.run(running)
        return _as_result(value)
    except OpendotError as error:
        return Result(str(error), error=True)
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        return Result(f"{error.strerror or error}{where}", error=True)
    except (Exception, SystemExit) as error:
        logging.getLogger(__name__).info("The tool %s failed", tool.name, exc_info=True)
        return Result(f"{tool.name} failed: {type(error).__name__}: {error}", error=True)


def _recorded(tool: Tool, context: Context, arguments: Mapping[str, Any]) -> AbstractContextManager[object]:
    """Get the verdict, and the action that will hold whatever the tool changes."""
    if tool.through_workspace:
        return nullcontext()
    workspace, caller = context.workspace, context.caller
    shown = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
    summary = workspace.mask(f"{tool.name}({shown})")
    if tool.effect == "external":
        # Never shortened: this is what a person is asked to let out of the machine.
        return workspace.external(summary, caller=caller)
    if len(summary) > _SUMMARY_LENGTH:
        summary = summary[:_SUMMARY_LENGTH] + "…"
    if tool.effect == "change":
        return workspace.action(summary, caller=caller)
    workspace.permit(summary, "read", caller=caller)
    return nullcontext()


async def _until_cancelled(work: Awaitable[object], tool: Tool, cancel: threading.Event) -> object:
    task = asyncio.ensure_future(work)
    while not task.done() and (tool.effect == "change" or not cancel.is_set()):
        await asyncio.wait([task], timeout=POLL_SECONDS)
    task.cancel()
    try:
        return await task
    except asyncio.CancelledError:
        message = interrupted(tool.name) if tool.effect == "external" else f"{tool.name} was interrupted."
        raise Cancelled(message) from None


def _as_result(value: object) -> Result:
    if isinstance(value, Result):
        return value
    if isinstance(value, str):
        return Result(value)
    return Result("Done." if value is None else msgspec.json.encode(value, enc_hook=str).decode())


def _fit(result: Result, context: Context) -> Result:
    workspace = context.workspace
    # A file name that is not UTF-8 holds lone surrogates, which no provider accepts.
    text = workspace.mask(result.text.encode(errors="backslashreplace").decode())
    if len(text) > workspace.settings.max_tool_output and not result.capped:
        from opendot.workspace.shell.output import cap

        text = cap(text, workspace.settings.max_tool_output, workspace.shell.scratch)
    return replace(result, text=text)
