"""Work on a thread of its own, and blocking waits for it that a user can give up on."""

import contextvars
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from opendot.errors import Cancelled, OpendotError

T = TypeVar("T")

POLL_SECONDS = 0.05


def background(work: Callable[[], T], name: str | None = None) -> Future[T]:
    """Starts `work`. A pool would fill up with calls that wait for each other, and keep the program from ending."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            if name and not isinstance(error, OpendotError):
                logging.getLogger(__name__).info("%s failed", name, exc_info=True)
            outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), name=name, daemon=True).start()
    return outcome


def finish(future: Future[Any], cancel: threading.Event | None, message: str = "Cancelled.") -> None:
    """Wait until the future is done. Raises `Cancelled(message)` once `cancel` is set."""
    while not future.done():
        if cancel is not None and cancel.is_set():
            raise Cancelled(message)
        wait([future], POLL_SECONDS)


def stop_if(cancel: threading.Event, work: str) -> None:
    if cancel.is_set():
        raise Cancelled(f"The {work} was interrupted.")


def interrupted(tool: str) -> str:
    return f"{tool} was interrupted. It may have taken effect."
