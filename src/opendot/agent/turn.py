"""What a turn's loop and all its sub-agents share: the way out for events, approvals and interruption."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from opendot.agent.budget import Budget
from opendot.agent.events import Action, ActionRecorded, Event, Notice, Usage
from opendot.agent.forgetting import forget_in_sessions
from opendot.agent.session import Session
from opendot.agent.session_file import Acted
from opendot.agent.telemetry import log
from opendot.agent.threads import in_thread
from opendot.errors import Cancelled, OpendotError, Refused
from opendot.tools.registry import Registry
from opendot.workspace import Workspace
from opendot.workspace.caller import Answer, Caller, Question

if TYPE_CHECKING:
    from opendot.history.records import Record

T = TypeVar("T")


@dataclass(frozen=True)
class Approval(Question):
    """A question about the tool call `call_id`. For a sub-agent's call, that is the `delegate` call."""

    call_id: str = ""


Approver = Callable[[Approval], Answer | bool | Awaitable[Answer | bool | None] | None]
"""True means once, and None that nobody could be asked. A plain function gets a thread, so it may block."""


class Steering(NamedTuple):
    text: str
    context: str


class Turn:
    """Made and used on the event loop. `cancel`, `steer` and `post` are safe from any thread."""

    def __init__(
        self,
        workspace: Workspace,
        registry: Registry,
        session: Session,
        budget: Budget,
        approve: Approver | None,
    ) -> None:
        self.workspace, self.registry, self.session, self.budget = workspace, registry, session, budget
        self.number = session.last_turn
        self.plan = False
        self.steerable = True
        self.response = ""
        self.usage = Usage()
        self.actions: list[Action] = []
        self.unanswered: list[str] = []
        self.events: asyncio.Queue[Event | None] = asyncio.Queue()
        self.cancelled = threading.Event()
        self._approve = approve
        self._loop = asyncio.get_running_loop()
        self._stopped = asyncio.Event()
        self._asking = asyncio.Lock()
        self._steering: list[Steering] = []
        self._forgotten: list[str] = []
        self._erased = 0
        self._over = False
        self._lock = threading.Lock()

    def emit(self, event: Event) -> None:
        self.events.put_nowait(event)

    def post(self, work: Callable[[], object]) -> None:
        """Runs `work` on the loop, unless the turn is over: a background job can outlive it."""
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(lambda: self._over or work())

    def cancel(self) -> None:
        self.cancelled.set()
        self.post(self._stopped.set)

    def check_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled("Interrupted.")

    async def interruptible(self, work: Awaitable[T]) -> T:
        """The result of `work`, or `Cancelled` as soon as the turn is."""
        task, stopped = asyncio.ensure_future(work), asyncio.ensure_future(self._stopped.wait())
        try:
            await asyncio.wait([task, stopped], return_when=asyncio.FIRST_COMPLETED)
        finally:
            stopped.cancel()
            if task.cancel():
                await asyncio.wait([task])
        if task.cancelled():
            raise Cancelled("Interrupted.")
        return task.result()

    def steer(self, steering: Steering) -> bool:
        with self._lock:
            if taken := self.steerable and not self._over:
                self._steering.append(steering)
            return taken

    @property
    def steered(self) -> bool:
        return bool(self._steering)

    def take_steering(self, *, last: bool = False) -> list[Steering]:
        with self._lock:
            taken, self._steering, self._over = self._steering, [], last
        return taken

    def caller(self, call_id: str, model: str | None) -> Caller:
        """Who the workspace is told is acting. With no model, it is the user."""

        def ask(question: Question) -> Answer | None:
            approval = Approval(**vars(question), call_id=call_id)
            return asyncio.run_coroutine_threadsafe(self._ask(approval), self._loop).result()

        def recorded(record: "Record") -> None:
            if record.forgets:
                self._forgotten += [change.path for change in record.changes]
            if record.id is not None:
                action = Action.of(record)
                self.post(lambda: self._acted(call_id, action))

        def refused(refusal: Refused) -> None:
            if refusal.unanswered:
                self.unanswered.append(f"{refusal.message} {refusal.hint}".rstrip())

        return Caller(
            by_model=model is not None,
            session=self.session.id,
            turn=self.number,
            model=model,
            plan=self.plan,
            approve=ask if self._approve else None,
            cancel=self.cancelled,
            on_notice=lambda text: self.post(lambda: self.emit(Notice(text))),
            on_action=recorded,
            on_refusal=refused,
        )

    async def forget(self, *, again: bool = False) -> None:
        """Erases from the saved sessions the paths that this turn changed under OPENDOT_NO_SNAPSHOT=1."""
        paths = self._forgotten[0 if again else self._erased :]
        self._erased = len(self._forgotten)
        try:
            if paths:
                await in_thread(lambda: forget_in_sessions(self.workspace.settings, paths))
        except OpendotError as error:
            self.emit(Notice(str(error)))

    def _acted(self, call_id: str, action: Action) -> None:
        self.actions.append(action)
        self.emit(ActionRecorded(call_id, action))
        with suppress(OpendotError):  # the next message fails to save too, and that ends the turn
            self.session.add(Acted(call_id, action))

    async def _ask(self, approval: Approval) -> Answer | None:
        try:
            answer = await self.interruptible(self._answer(approval))
        except Cancelled:
            return Answer("no", "The turn was interrupted.")
        except Exception as error:
            log.exception("The approval callback failed")
            self.emit(Notice(f"The approval callback failed, so the action was declined: {error!r}"))
            return None
        if answer is None or isinstance(answer, Answer):
            return answer
        return Answer("once" if answer is True else "no")

    async def _answer(self, approval: Approval) -> object:
        """One question at a time, and only once the front end has seen the events that led to it."""
        approve = self._approve
        assert approve
        async with self._asking:
            await self.events.join()
            if inspect.iscoroutinefunction(approve):
                return await approve(approval)
            answer = await in_thread(lambda: approve(approval))
            return await answer if inspect.isawaitable(answer) else answer
