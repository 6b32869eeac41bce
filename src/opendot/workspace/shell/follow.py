"""Waits for a command while reading its output."""

import os
import select
import selectors
import signal
import threading
import time
from collections.abc import Callable
from typing import Literal

from opendot.workspace.shell.link import Process

Ending = Literal["exited", "timed out", "cancelled"]

_PIECE = 1 << 16
_TICK = 0.05
_LONGEST_WAIT = 86_400


def follow(
    process: Process,
    pipe: int | None,
    take: Callable[[bytes], None],
    timeout: float | None = None,
    cancel: threading.Event | None = None,
) -> tuple[int, Ending]:
    """Gives `take` the output until the command itself exits, and returns its status.

    A timeout, a cancel or an exception ends all that it started. With no `pipe` it has the user's terminal,
    and Ctrl+C is its own to answer. The pipe is left open: a process that stays behind may still write.
    """
    deadline = float("inf") if timeout is None else time.monotonic() + timeout
    ending: Ending = "exited"
    with selectors.PollSelector() as selector:
        selector.register(process, selectors.EVENT_READ)
        if pipe is not None:
            selector.register(pipe, selectors.EVENT_READ)
        while ending == "exited":
            try:
                # An event cannot be selected on, so it is looked at in turns. A quiet job wakes nobody.
                patience = min(_TICK if cancel else _LONGEST_WAIT, deadline - time.monotonic())
                ready = [key.fileobj for key, _ in selector.select(patience)]
                if process in ready:
                    break
                if pipe is not None and ready and not _pass_on(pipe, take):
                    selector.unregister(pipe)
                if cancel is not None and cancel.is_set():
                    ending = "cancelled"
                elif time.monotonic() >= deadline:
                    ending = "timed out"
            except BaseException as error:
                if pipe is None and isinstance(error, KeyboardInterrupt):
                    process.interrupt()
                    continue
                process.end()
                process.wait()
                raise
    if ending != "exited":
        process.end()
    status = process.wait()
    if pipe is not None:
        _read_the_rest(pipe, take)
    if ending != "exited" and status == 0:  # as from a pipeline whose first program was the first to be ended
        status = 128 + signal.SIGTERM
    return status, ending


def drain(pipe: int, take: Callable[[bytes], None] = lambda _: None) -> None:
    """Reads to the end and closes the pipe, so that no writer blocks or dies of SIGPIPE."""
    try:
        while _pass_on(pipe, take):
            pass
    finally:
        os.close(pipe)


def release(pipe: int) -> None:
    """Closes the pipe, or has it drained if a process that was left behind still holds its other end."""
    if any(events & select.POLLHUP for _, events in _poll(pipe, 0)):
        os.close(pipe)
    else:
        threading.Thread(target=drain, args=(pipe,), name="opendot-drain", daemon=True).start()


def _poll(pipe: int, seconds: float) -> list[tuple[int, int]]:
    poll = select.poll()
    poll.register(pipe, select.POLLIN)
    return poll.poll(max(0, seconds) * 1000)


def _pass_on(pipe: int, take: Callable[[bytes], None]) -> bool:
    if data := os.read(pipe, _PIECE):
        take(data)
    return bool(data)


def _read_the_rest(pipe: int, take: Callable[[bytes], None]) -> None:
    """What the pipe can hold, and what `tee >(...)` adds a moment later, but not an endless writer's all."""
    deadline = time.monotonic() + _TICK
    for _ in range(256):
        if not _poll(pipe, deadline - time.monotonic()) or not _pass_on(pipe, take):
            return
