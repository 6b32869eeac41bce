"""The part of `Agent` that starts, steers and ends turns, one at a time."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Iterator, Sequence
from contextlib import aclosing, suppress
from typing import Any, TypeVar

from opendot.agent.conversation import Conversation
from opendot.agent.events import Compacted, Event, TurnFinished
from opendot.agent.loop import Loop
from opendot.agent.options import Tools, as_tools
from opendot.agent.outcome import play
from opendot.agent.threads import iterate
from opendot.agent.turn import Steering, Turn
from opendot.errors import OpendotError, UsageError
from opendot.tools.tool import Attachment, Tool

T = TypeVar("T")


class TurnTaking(Conversation, ABC):
    _loop: Loop | None = None
    _work: asyncio.Future[Any] | None = None

    @abstractmethod
    def _new_turn(self) -> Turn: ...

    @abstractmethod
    async def _new_loop(self, turn: Turn, extra: tuple[Tool, ...]) -> Loop:
        """Waits for the model. `extra` are tools for this turn only."""

    async def send(
        self, text: str, *, attachments: Sequence[Attachment] = (), context: str = "", tools: Tools = ()
    ) -> AsyncGenerator[Event, None]:
        """Runs one turn, after any that is still running. Failures arrive in the final `TurnFinished`.

        `text` may start with `/skill` and mention `@path`s; `context` is added as it is. `tools` are for this
        turn only. Closing the stream interrupts the turn and waits for any change under way.
        """
        if not (text.strip() or context.strip() or attachments):
            raise UsageError("The message is empty.", "Say what you want done.")
        text, extra = text if text.strip() else "See what is attached.", as_tools(tools)

        async def converse() -> None:
            self._loop = await self._new_loop(turn, extra)
            await self._loop.converse(text, context, attachments, self._notes)

        await self._settled()
        self._turn = turn = self._new_turn()
        work = self._start(play(turn, text, converse))
        work.add_done_callback(lambda _: turn.events.put_nowait(None))
        try:
            while event := await turn.events.get():
                if isinstance(event, TurnFinished):
                    await asyncio.wait([work])  # so that whoever sees it finds the agent idle
                yield event
                turn.events.task_done()
            work.result()
        finally:
            turn.cancel()
            while not work.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([work])

    def send_sync(self, text: str, **options: Any) -> Iterator[Event]:
        """`send` for blocking code."""
        return iterate(self.send(text, **options), self.cancel)

    async def run(self, text: str, **options: Any) -> TurnFinished:
        """`send`, for when only the outcome matters."""
        async with aclosing(self.send(text, **options)) as events:
            return [event async for event in events if isinstance(event, TurnFinished)][-1]

    def cancel(self) -> None:
        """Interrupts the turn, from any thread. A command is stopped; any other change is completed first."""
        if turn := self._turn:
            turn.cancel()

    def steer(self, text: str, *, context: str = "") -> bool:
        """Adds to the running turn before its next model call, from any thread. False if none is running."""
        turn = self._turn
        return turn is not None and bool(text.strip()) and turn.steer(Steering(text, context))

    async def compact(self, focus: str = "") -> Compacted:
        """Summarises the older part of the context now. `focus` says what to keep above all."""
        self._idle()
        if not self.session.state.messages:
            raise OpendotError("There is nothing to compact yet.")
        self._turn = turn = self._new_turn()
        turn.budget.steps, turn.steerable = 0, False

        async def summarise() -> Compacted:
            return await (await self._new_loop(turn, ())).compact(focus)

        return await self._start(summarise())

    def _start(self, work: Awaitable[T]) -> asyncio.Future[T]:
        def finished(_: object) -> None:
            self._turn = self._loop = self._work = None

        self._work = asyncio.ensure_future(work)
        self._work.add_done_callback(finished)
        return self._work

    async def _settled(self) -> None:
        while self._work:
            await asyncio.wait([self._work])

    def _running_loop(self) -> Loop:
        assert self._loop
        return self._loop
