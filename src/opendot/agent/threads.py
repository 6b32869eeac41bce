"""Crossing between blocking code and the event loop."""

import asyncio
import atexit
import os
import threading
import time
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from concurrent.futures import Future, wait
from contextlib import aclosing, suppress
from typing import Any, TypeVar

from opendot.tools.threads import background

T = TypeVar("T")

_LULL, _LONGEST_WAIT = 0.05, 2.0
_LONGEST_STOP = 10.0
_lock = threading.Lock()
_loops: dict[int, asyncio.AbstractEventLoop] = {}
"""By process, since a forked child inherits the loop but not the thread that runs it."""


async def in_thread(work: Callable[[], T]) -> T:
    return await asyncio.wrap_future(background(work))


def wait_for_a_lull(stop: threading.Event) -> None:
    """Blocks until this process is all but idle, for two seconds at most."""
    deadline = time.monotonic() + _LONGEST_WAIT
    while time.monotonic() < deadline:
        used = time.process_time()
        if stop.wait(_LULL) or time.process_time() - used < _LULL / 20:
            return


def _on_background_loop(work: Coroutine[Any, Any, T]) -> Future[T]:
    with _lock:
        if (loop := _loops.get(os.getpid())) is None:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            atexit.register(_stop_background_loop, background(loop.run_forever))
        return asyncio.run_coroutine_threadsafe(work, loop)


def _stop_background_loop(running: Future[None]) -> None:
    """Python ends a daemon thread wherever it stands. LiteLLM goes on importing after a reply, and a thread
    that ended in there would keep the import lock, which LiteLLM's finalizers then wait for forever."""
    with _lock:
        loop = _loops.pop(os.getpid(), None)
    if loop:
        loop.call_soon_threadsafe(loop.stop)
        wait([running], _LONGEST_STOP)


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Runs `work` on the process's background loop, so it works under a running loop too, as in a notebook."""
    return _on_background_loop(work).result()


async def relayed(items: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
    """`items`, produced on the background loop, where they can stall without stalling this one."""
    here, queue = asyncio.get_running_loop(), asyncio.Queue[list[T]]()

    def put(item: list[T]) -> None:
        with suppress(RuntimeError):  # this loop has closed
            here.call_soon_threadsafe(queue.put_nowait, item)

    async def produce() -> None:
        async with aclosing(items):
            async for item in items:
                put([item])

    producing = _on_background_loop(produce())
    producing.add_done_callback(lambda _: put([]))
    try:
        while got := await queue.get():
            yield got[0]
        producing.result()
    finally:
        producing.cancel()


def iterate(items: AsyncGenerator[T, None], stop: Callable[[], object]) -> Iterator[T]:
    """`items` for blocking code. Leaving early, or Ctrl+C, calls `stop` and waits until they are closed."""
    busy = asyncio.Lock()

    async def pull() -> list[T]:
        async with busy:
            async for item in items:
                return [item]
            return []

    async def close() -> None:
        async with busy, aclosing(items):
            pass

    try:
        while pulled := wait_for(pull()):
            yield pulled[0]
    finally:
        if busy.locked():
            stop()
        wait_for(close())
