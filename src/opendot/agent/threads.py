"""Crossing between blocking code and the event loop."""

import asyncio
import atexit
import os
import threading
import time
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from concurrent.futures import Future, wait
from contextlib import aclosing, contextmanager, suppress
from typing import Any, TypeVar

from opendot.tools.threads import background

T = TypeVar("T")

_LULL, _LONGEST_WAIT = 0.05, 2.0
_LINGER, _LONGEST_STOP = 1.0, 10.0
_lock = threading.Lock()
_loops: dict[int, "_Background"] = {}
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


class _Background:
    """An event loop on a thread, which stands still from a little after its last work until the next.

    That silences the timers that libraries leave on it. Before Python 3.12.7, aiohttp has one that goes off every
    two seconds for good, and the one way to have LiteLLM do without aiohttp fails under some proxy variables.
    """

    def __init__(self) -> None:
        self.may_rest = True
        self._loop, self._wanted = asyncio.new_event_loop(), threading.Event()
        self._busy, self._ended = 0, False
        self._resting: asyncio.TimerHandle | None = None
        atexit.register(self._end, os.getpid(), background(self._run))

    def start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        started = asyncio.run_coroutine_threadsafe(work, self._loop)
        self._wanted.set()
        return started

    @contextmanager
    def busy(self) -> Iterator[None]:
        """For work on the loop."""
        self._busy += 1
        try:
            yield
        finally:
            self._busy -= 1
            self._rest_soon()

    def _run(self) -> None:
        while self._wanted.wait():
            self._wanted.clear()
            if self._ended:
                return
            self._rest_soon()
            self._loop.run_forever()

    def _rest_soon(self) -> None:
        """Not at once, so that a connection can finish closing."""
        if self._resting:
            self._resting.cancel()
        self._resting = self._loop.call_later(_LINGER, self._rest)

    def _rest(self) -> None:
        if self.may_rest and not self._busy:
            self._loop.stop()

    def _end(self, process: int, running: Future[None]) -> None:
        """Python ends a daemon thread wherever it stands. LiteLLM goes on importing after a reply, and a thread
        that ended in there would keep the import lock, which LiteLLM's finalizers then wait for forever."""
        if process == os.getpid():
            with _lock:
                del _loops[process]
            self._ended = True
            self._wanted.set()
            self._loop.call_soon_threadsafe(self._loop.stop)
            wait([running], _LONGEST_STOP)


def _background_loop() -> _Background:
    with _lock:
        if os.getpid() not in _loops:
            _loops[os.getpid()] = _Background()
        return _loops[os.getpid()]


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Runs `work` on the process's background loop, so it works under a running loop too, as in a notebook."""
    there = _background_loop()
    there.may_rest = False  # the work may leave tasks that have to go on
    return there.start(work).result()


async def relayed(items: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
    """`items`, produced on the background loop, where they can stall without stalling this one."""
    here, there, queue = asyncio.get_running_loop(), _background_loop(), asyncio.Queue[list[T]]()

    def put(item: list[T]) -> None:
        with suppress(RuntimeError):  # this loop has closed
            here.call_soon_threadsafe(queue.put_nowait, item)

    async def produce() -> None:
        with there.busy():
            async with aclosing(items):
                async for item in items:
                    put([item])

    producing = there.start(produce())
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
