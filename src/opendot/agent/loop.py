"""The agent loop: call the model, run its tools, and repeat until it answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import msgspec

from opendot.agent import prompt
from opendot.agent.calling import call_model, count_spending
from opendot.agent.compaction import compact, is_nearly_full
from opendot.agent.dispatch import Dispatch, prepare
from opendot.agent.events import (
    Compacted,
    Event,
    ModelFinished,
    ModelStarted,
    Notice,
    Retrying,
    Steered,
    TextDelta,
    TodosChanged,
)
from opendot.agent.mentions import attach
from opendot.agent.messages import AssistantMessage, UserMessage, clip, note
from opendot.agent.model import Model, Overflow, Reply, Request
from opendot.agent.session import Session
from opendot.agent.session_file import Called, Knew, Planned
from opendot.agent.threads import in_thread
from opendot.agent.toolbox import Toolbox
from opendot.agent.turn import Turn
from opendot.agent.wire import overhead_tokens
from opendot.errors import Cancelled
from opendot.extensions.skills import Skill, expand
from opendot.tools.todos import TodoStore, render_todos
from opendot.tools.tool import Attachment, Context

_MOST_OVERFLOWS = 3
_MOST_SCANNED = 40_000
"""Characters of a message in which to look for what makes a tool relevant."""


@dataclass(kw_only=True)
class Loop:
    """One conversation's part in a turn: the user's own, or a sub-agent's."""

    turn: Turn
    session: Session
    model: Model
    system: str
    toolbox: Toolbox
    emit: Callable[[Event], None]
    windows: dict[str, int]
    """What each model's window has proved to be at most, by refusing a request."""
    skills: Mapping[str, Skill] = field(default_factory=dict)
    todos: TodoStore | None = None
    under: str | None = None
    """For a sub-agent, the `delegate` call that the user's conversation made."""
    response: str = ""

    def __post_init__(self) -> None:
        self.session.refresh()
        self._recall()

    def _recall(self) -> None:
        self._seen = {Path(path): digest for path, digest in self.session.state.seen.items() if digest}
        self._scanned = len(self.session.state.messages)

    async def converse(
        self, text: str, extra: str, attachments: Sequence[Attachment], notes: list[str]
    ) -> None:
        """The user's turn. `notes` are taken from their list as they are told."""
        self.session.begin_turn(text)
        try:
            await self._tell_news()
            while notes:
                self.session.add(note(self.turn.workspace.mask(notes.pop(0))))
            await self._say(text, extra, attachments)
            await self.run()
        finally:
            self.turn.response = self.response

    async def _say(
        self, text: str, extra: str = "", attachments: Sequence[Attachment] = (), *, steering: bool = False
    ) -> None:
        """Adds what the user typed, with its `/skill` and `@path`s expanded. `extra` is taken as it is."""
        context = replace(self._context(""), caller=self.turn.caller("", None))
        files, attached = await attach(text, context, lambda text: self.emit(Notice(text)))
        full = "\n\n".join(filter(None, [expand(self.skills, text) or text, *files, extra]))
        message = UserMessage(full, (*attachments, *attached))
        self.session.add(
            msgspec.structs.replace(message, source="steering", typed=text) if steering else message
        )
        self._remember_seen()

    async def run(self) -> str:
        """Returns the final answer. Raises `Cancelled`, `LimitReached` or the provider's error."""
        reminded, start = False, ""
        while True:
            await self._catch_up()
            reply = await self._ask()
            message = reply.message
            await self._wait_for_servers(reply)
            calls = prepare(reply, self.toolbox.all(), self.session.call_ids)
            if calls or message.text.strip():
                self.session.add(msgspec.structs.replace(message, calls=tuple(call.call for call in calls)))
                self.response, start = start + message.text, ""
            if calls:
                reminded = False
                self.toolbox.found.extend(call.call.name for call in calls)
                try:
                    await Dispatch(self.turn, self.session, self.emit, self._context).run(calls)
                finally:
                    self._remember_seen()
                await self._remember_todos()
            elif reply.cut_off or not message.text.strip():
                if reminded:
                    self.emit(
                        Notice("The answer was cut off." if reply.cut_off else "The model gave no answer.")
                    )
                    return self.response
                reminded, start = True, message.text
                self.session.add(note(prompt.CUT_OFF_ANSWER if start.strip() else prompt.EMPTY_ANSWER))
            elif self.under or not self.turn.steered:
                return self.response

    async def compact(self, focus: str = "") -> Compacted:
        window = self._window() or max(self.session.context_tokens(self._overhead()), 8_000) * 2
        done = await compact(
            self.turn,
            self.model,
            self.session,
            self.emit,
            window=window,
            overhead=self._overhead(),
            focus=focus,
        )
        self._scanned = len(self.session.state.messages)
        return done

    async def _tell_news(self) -> None:
        """Notes what happened behind the model's back. It costs no call, and leaves the prefix as it was."""
        session = self.session
        mark, restores = await in_thread(lambda: self.turn.workspace.restores_since(session.state.mark))
        if restores:
            session.add(note(prompt.restores(restores)))
        if mark != session.state.mark:
            session.add(Knew(mark=mark))
        self._tell_mode()

    def _tell_mode(self) -> None:
        if self.turn.plan != self.session.state.plan:
            self.session.add(note(prompt.PLAN_MODE[self.turn.plan]))
            self.session.add(Knew(plan=self.turn.plan))
        self.session.switch_mode(self.turn.plan)

    async def _catch_up(self) -> None:
        turn, session = self.turn, self.session
        turn.check_cancelled()
        await turn.forget()
        if session.refresh():
            self._recall()
        await self._tell_news()
        if await self._remember_todos():
            session.add(note(render_todos(session.state.todos)))
        for text, extra in () if self.under else turn.take_steering():
            self.emit(Steered(text))
            await self._say(text, extra, steering=True)
        for text in turn.registry.take_notices():
            turn.emit(Notice(text))
        fresh, self._scanned = session.state.messages[self._scanned :], len(session.state.messages)
        said = "\n".join(clip(message.text, _MOST_SCANNED) for message in fresh)
        typed = "\n".join(clip(each.text, _MOST_SCANNED) for each in fresh if isinstance(each, UserMessage))
        if names := await in_thread(lambda: self.toolbox.relevant(said, typed, session.state.tools)):
            session.add(Knew(tools=names))

    async def _ask(self) -> Reply:
        """The model's next reply, compacting first if the window is nearly full, and again if it overflows."""
        budget, window, overflows = self.turn.budget, self._window(), 0
        full = window is not None and is_nearly_full(self.session, window, self._overhead())
        while True:
            if full:
                await self.compact()
                self._tell_mode()
            budget.check()
            budget.steps += 1
            try:
                return await self._stream()
            except Overflow as error:
                budget.steps, overflows, full = budget.steps - 1, overflows + 1, True
                if overflows > _MOST_OVERFLOWS:
                    hint = "It does not fit even when compacted. Use a model with a larger window."
                    raise Overflow(error.message, hint) from error
                refused = self.session.context_tokens(self._overhead())
                self.windows[self.model.info.name] = min(refused, self._window() or refused) * 9 // 10

    async def _stream(self) -> Reply:
        streamed: list[str] = []

        def emit(event: Event) -> None:
            if isinstance(event, TextDelta):
                streamed.append(event.text)
            elif isinstance(event, Retrying):
                streamed.clear()
            self.emit(event)

        tools = self.toolbox.offered(self.session.state.tools)
        request = Request(self.system, tuple(self.session.context()), tools)
        self.emit(ModelStarted(self.model.info.name))
        try:
            reply, call = await call_model(
                self.turn, self.model, request, "delegate" if self.under else "step", emit
            )
        except Cancelled:
            if (text := "".join(streamed)).strip():
                self.session.add(AssistantMessage(text, model=self.model.info.name))
                self.response = text
            raise
        if self.under:  # the sub-agent's own session measures its context by it
            self.session.add(Called(msgspec.structs.replace(call, purpose="step")))
        if reply.message.text and not streamed:  # a model object need not stream
            self.emit(TextDelta(reply.message.text))
        self.emit(ModelFinished(call))
        return reply

    async def _wait_for_servers(self, reply: Reply) -> None:
        """A turn starts at once, so the model may call a tool whose server is still starting."""
        wait = partial(self.toolbox.connectors.wait, cancel=self.turn.cancelled)
        for call in reply.message.calls:
            if call.name not in self.turn.registry.tools:
                await in_thread(partial(wait, tool=call.name))

    def _window(self) -> int | None:
        return self.windows.get(self.model.info.name) or self.model.info.window

    def _overhead(self) -> int:
        return overhead_tokens(self.system, self.toolbox.offered(self.session.state.tools))

    def _context(self, call_id: str) -> Context:
        info = self.model.info
        return Context(
            workspace=self.turn.workspace,
            caller=self.turn.caller(self.under or call_id, info.name),
            registry=self.turn.registry,
            seen=self._seen,
            on_spending=lambda spending: self.turn.post(lambda: count_spending(self.turn, spending)),
            vision=info.vision,
            video=info.video,
        )

    def _remember_seen(self) -> None:
        """Saved, so that a resumed session still cannot write over an edit it has not read."""
        saved = self.session.state.seen
        now = dict.fromkeys(saved, b"") | {str(path): digest for path, digest in self._seen.copy().items()}
        if changed := {path: digest for path, digest in now.items() if saved.get(path) != digest}:
            self.session.add(Knew(seen=changed))

    async def _remember_todos(self) -> bool:
        todos = tuple(await in_thread(self.todos.read)) if self.todos else ()
        if changed := todos != self.session.state.todos:
            self.session.add(Planned(todos))
            self.emit(TodosChanged(todos))
        return changed
