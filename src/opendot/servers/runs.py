"""Work that outlives the request which began it, so that a later request can answer what it waits for."""

import asyncio
import secrets
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from opendot.agent.events import Event, Notice
from opendot.servers.wire import Approval, encodable_event
from opendot.tools.tool import Result
from opendot.workspace.caller import Answer, Question

PATIENCE = 3600.0
"""Seconds that a run waits for a client which went away to fetch an answer."""
_MOST_UNREAD = 64
_STOPPED = Answer("no", "The turn was interrupted.")


@dataclass(frozen=True)
class ClientCall:
    """A call of a tool that the client runs. `id` is the tool call's."""

    id: str
    name: str
    arguments: dict[str, Any]


Item = Event | Approval | ClientCall


async def finish(work: "asyncio.Future[Any]") -> None:
    """Waits for `work` even when cancelled, so that no change is left running unseen."""
    cancelled = False
    while not work.done():
        try:
            await asyncio.wait([work])
        except asyncio.CancelledError:
            cancelled = True
    if cancelled:
        raise asyncio.CancelledError


class Run:
    """Yields the work's events and questions in order, then raises what it raised. One reader at a time."""

    def __init__(self, work: Callable[["Run"], Awaitable[object]]) -> None:
        self.interrupted = threading.Event()
        """Asks the work to end early. Unlike after `stop`, the reader still hears how it ended."""
        self._items: asyncio.Queue[Item | None] = asyncio.Queue()
        self._waiting: dict[str, tuple[Approval | ClientCall, asyncio.Future[Any]]] = {}
        self._stopping = False
        self._expiry: asyncio.TimerHandle | None = None
        self.task = asyncio.ensure_future(work(self))
        self.task.add_done_callback(lambda _: self._items.put_nowait(None))

    def __aiter__(self) -> "Run":
        self._stay()
        return self

    async def __anext__(self) -> Item:
        item = await self._items.get()
        self._items.task_done()
        if item is not None:
            return item
        self._items.put_nowait(None)
        if not self.task.cancelled():
            self.task.result()
        raise StopAsyncIteration

    @property
    def cut_short(self) -> bool:
        return self.interrupted.is_set() or self.task.cancelled()

    @property
    def unread(self) -> bool:
        return not self._items.empty()

    @property
    def waiting(self) -> list[Approval | ClientCall]:
        return [question for question, answer in self._waiting.values() if not answer.done()]

    def answer(self, id: str, value: Answer | Result | None) -> bool:
        """False if nothing waits under this id. None answers an approval with "nobody could be asked"."""
        if id not in self._waiting or self._waiting[id][1].done():
            return False
        self._waiting[id][1].set_result(value)
        return True

    def pause(self) -> None:
        """The reader leaves, meaning to come back. If it does not, the work is stopped."""
        self._stay()
        self._expiry = asyncio.get_running_loop().call_later(PATIENCE, self._cancel)

    async def stop(self) -> None:
        """Declines what waits and stops a running command. Returns once any change under way is recorded."""
        self._cancel()
        await finish(self.task)
        with suppress(asyncio.CancelledError):
            self.task.exception()  # nobody is left to tell

    def _stay(self) -> None:
        if self._expiry:
            self._expiry.cancel()

    def _cancel(self) -> None:
        self._stay()
        if not self._stopping:
            self._stopping = True
            self.task.cancel()
            for question in self.waiting:
                if isinstance(question, Approval):
                    self.answer(question.id, _STOPPED)

    async def emit(self, event: Event) -> None:
        """Waits for a slow reader, so that the agent drops a flood of output rather than have it pile up."""
        if self._items.qsize() >= _MOST_UNREAD:
            await self._items.join()
        self._items.put_nowait(encodable_event(event))

    def notify(self, text: str) -> None:
        """From any thread."""
        self.task.get_loop().call_soon_threadsafe(self._items.put_nowait, encodable_event(Notice(text)))

    async def approve(self, question: Question) -> Answer | None:
        return await self.relay(Approval.of(secrets.token_urlsafe(12), question))

    async def relay(self, approval: Approval) -> Answer | None:
        answer: Answer | None = _STOPPED if self._stopping else await self._wait(approval)
        return answer

    async def call(self, call: ClientCall) -> Result:
        result: Result = await self._wait(call)
        return result

    async def _wait(self, question: Approval | ClientCall) -> Any:
        answer = asyncio.get_running_loop().create_future()
        self._waiting[question.id] = question, answer
        self._items.put_nowait(question)
        try:
            return await answer
        finally:
            del self._waiting[question.id]
