"""Blocking waits that a user can give up on."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from opendot.errors import Cancelled

T = TypeVar("T")

POLL_SECONDS = 0.05


def finish(future: Future[Any], cancel: threading.Event | None, message: str = "Cancelled.") -> None:
    """Wait until the future is done. Raises `Cancelled(message)` once `cancel` is set."""
    while not future.done():
        if cancel is not None and cancel.is_set():
            raise Cancelled(message)
        wait([future], POLL_SECONDS)


def in_background(name: str, work: Callable[[], T]) -> Future[T]:
    """Run on a thread that, unlike a pool's, never keeps the program from ending."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            logging.getLogger(__name__).info("%s failed", name, exc_info=True)
            outcome.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return outcome


def interrupted(tool: str) -> str:
    return f"{tool} was interrupted. It may have taken effect."
