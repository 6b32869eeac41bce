"""A thread is a session. Its turn stays alive between runs, while the client fetches what it waits for."""

import asyncio
import copy
from collections.abc import AsyncIterator, Sequence
from dataclasses import asdict
from typing import Any

import jsonpatch
from ag_ui import core

from opendot.agent import events
from opendot.agent.agent import Agent
from opendot.agent.conversation import Busy
from opendot.agent.threads import in_thread
from opendot.errors import OpendotError, UsageError
from opendot.servers import commands
from opendot.servers.http.agui import incoming
from opendot.servers.http.agui.translation import Translation
from opendot.servers.ledger.replies import PATHS_SHOWN, abridged
from opendot.servers.runs import ClientCall, Run
from opendot.servers.sessions import Sessions
from opendot.servers.wire import Approval, Problem, encodable, why_it_stopped
from opendot.tools.tool import Result

MOST_THREADS = 256
_RECORDS_SHOWN = 50
_ALTER_STATE = (
    events.TodosChanged,
    events.ActionRecorded,
    events.ToolStarted,
    events.ToolFinished,
    events.Delegated,
)

Stream = AsyncIterator[core.BaseEvent]


class Thread:
    def __init__(self, sessions: Sessions) -> None:
        self.claimed = False
        self.releasing = asyncio.Lock()
        self.agent: Agent | None = None
        self.turn: Run | None = None
        self._sessions = sessions
        self._translation = Translation()
        self._turns: dict[str, int] = {}
        """The turn that each of the client's messages began, along the branch that the client is on."""
        self._commands: set[str] = set()
        """The client's messages that were commands."""
        self._cleared = False
        self._background = ""
        self._state: dict[str, Any] = {}
        self._pausing = False

    async def run(self, given: core.RunAgentInput) -> Stream:
        ids = encodable({"thread_id": given.thread_id, "run_id": given.run_id})
        yield core.RunStartedEvent(**ids)
        try:
            sessions = self._sessions
            self.agent = agent = await (
                sessions.get(self.agent.session.id) if self.agent else sessions.create()
            )
            sessions.configure(agent, incoming.options_of(given))
            self._state = {**incoming.state_of(given), **await self._own_state(agent, ledger=True)}
            yield core.StateSnapshotEvent(snapshot=self._state)
            said = _last_said(given.messages)
            is_answer = self._answer(given, said)
            self._pausing = False
            if not is_answer:
                if self.turn:
                    await self.turn.stop()
                self.turn, self._translation = None, Translation()
                if said and (command := commands.command_in(incoming.text_of(said[-1]))):
                    self._obey(agent, said[-1].id, *command)
                elif given.messages:
                    self._begin(agent, given, said)
            if self.turn:
                async for event in self._follow(agent, self.turn, ids):
                    yield event
            else:
                yield core.RunFinishedEvent(**ids)
        except OpendotError as error:
            problem = Problem.of(error)
            yield core.RunErrorEvent(message=problem.text, code=problem.code)

    async def release(self) -> None:
        """After a run. If the client dropped in the middle of it, the turn is stopped."""
        try:
            if self.turn and self._pausing:
                self.turn.pause()
            elif self.turn:
                async with self.releasing:
                    await self.turn.stop()
                    self.turn = None
        finally:
            self.claimed = False

    def _answer(self, given: core.RunAgentInput, said: Sequence[core.Message]) -> bool:
        """Passes on what the turn waits for. False if this run is rather a new message."""
        waiting = {question.id: question for question in self.turn.waiting} if self.turn else {}
        answers: dict[str, Any] = {}
        for entry in given.resume or ():
            if isinstance(waiting.get(entry.interrupt_id), Approval):
                answers[entry.interrupt_id] = incoming.answer_of(entry)
            elif entry.status == "resolved":
                raise UsageError(
                    "That approval is not waiting any more, so nothing ran.", "Send a new message."
                )
        if said and said[-1].id not in self._turns and not answers:
            return False
        for message in given.messages:
            if isinstance(message, core.ToolMessage) and isinstance(
                waiting.get(message.tool_call_id), ClientCall
            ):
                answers[message.tool_call_id] = incoming.result_of(message)
        if not (self.turn and waiting) or (said and not answers):
            return bool(given.resume) and not said
        if self.agent and said and said[-1].id not in self._turns:
            self.agent.steer("\n\n".join(map(incoming.text_of, said)))
        for id, answer in answers.items():
            self.turn.answer(id, answer)
            if isinstance(answer, Result):
                self._translation.answered.add(id)
                self._translation.open_calls.pop(id, None)
        return True

    def _obey(self, agent: Agent, message: str, name: str, rest: str) -> None:
        if message in self._commands and name in ("undo", "redo"):  # a retry, or a regenerated reply
            raise UsageError(f"That /{name} was already received.", "To repeat it, send a new message.")
        self.turn = commands.begin(self._sessions, agent, name, rest)
        self._commands.add(message)
        self._cleared |= name == "clear"

    def _begin(self, agent: Agent, given: core.RunAgentInput, said: Sequence[core.Message]) -> None:
        async def ask(call: ClientCall) -> Result:
            return await turn.call(call)

        self._sessions.check_idle(agent)
        # Those that an earlier turn took but never answered are in the conversation already.
        taken = self._turns.keys() | self._commands
        said = [*(message for message in said[:-1] if message.id not in taken), *said[-1:]]
        earlier = given.messages[: len(given.messages) - len(said)]
        tools = incoming.tools_of(given, {tool.name for tool in agent.tools}, ask)
        attachments = [each for message in said for each in incoming.attachments_of(message)]
        answered = agent.session.last_turn or any(isinstance(m, core.AssistantMessage) for m in earlier)
        if answered and not said and not isinstance(earlier[-1], core.ToolMessage):
            return  # the client only wants the state
        self._follow_edits(agent, earlier, said)
        known = bool(agent.session.state.messages)
        # The client keeps showing what was cleared. With nothing said, the last message is a late tool result.
        untold = earlier if not (known or self._cleared) else () if said else earlier[-1:]
        story = incoming.story_of(untold)
        background = incoming.background_of(given)
        context = [story, "" if known and background == self._background else background]
        text = "\n\n".join(map(incoming.text_of, said)) if said else "Go on."
        self.turn = turn = self._sessions.start(
            agent, text, context="\n\n".join(filter(None, context)), attachments=attachments, tools=tools
        )
        self._background = background
        self._turns |= {message.id: agent.session.last_turn + 1 for message in said}

    def _follow_edits(
        self, agent: Agent, earlier: Sequence[core.Message], said: Sequence[core.Message]
    ) -> None:
        """A client that regenerates or edits a message has dropped what followed it, and so does the session."""
        kept = [self._turns[message.id] for message in earlier if message.id in self._turns]
        start = max(kept) + 1 if kept else self._turns.get(said[-1].id) if said else None
        dropped = {turn for turn in self._turns.values() if start is not None and turn >= start}
        if gone := [info.turn for info in agent.turns() if info.turn in dropped]:
            agent.rewind(gone[0])
            self._background = ""
        self._turns = {id: turn for id, turn in self._turns.items() if turn not in dropped}

    async def _follow(self, agent: Agent, turn: Run, ids: dict[str, Any]) -> Stream:
        translation, items, last = self._translation, aiter(turn), None
        while not (outcome := self._outcome(turn)) and (item := await anext(items, None)):
            if not isinstance(item, Approval):
                for event in translation.of(item):
                    yield event
            last = item if isinstance(item, events.TurnFinished) else last
            if isinstance(item, _ALTER_STATE):
                async for event in self._delta(agent, ledger=isinstance(item, events.ActionRecorded)):
                    yield event
        for event in translation.close():
            yield event
        if outcome:
            self._pausing = True
            yield core.RunFinishedEvent(**ids, outcome=outcome)
            return
        async for event in self._delta(agent, ledger=True):
            yield event
        if last.stop_reason == "interrupted" if last else turn.cut_short:
            yield core.RunFinishedEvent(**ids, outcome=core.RunFinishedCancelledOutcome())
        elif last is None or last.stop_reason == "done":
            yield core.RunFinishedEvent(**ids, result=last and last.as_json())
        else:
            yield core.RunErrorEvent(message=why_it_stopped(last), code=last.stop_reason)

    def _outcome(self, turn: Run) -> core.RunFinishedInterruptOutcome | core.RunFinishedSuccessOutcome | None:
        """How this run ends, once the turn can go no further without the client."""
        if turn.unread or not (waiting := turn.waiting):
            return None
        if interrupts := [_interrupt(each) for each in waiting if isinstance(each, Approval)]:
            return core.RunFinishedInterruptOutcome(interrupts=interrupts)
        pending = [each.id for each in waiting]
        if all(id in pending or name == "delegate" for id, name in self._translation.open_calls.items()):
            return core.RunFinishedSuccessOutcome(pending_tool_call_ids=pending)
        return None

    async def _own_state(self, agent: Agent, *, ledger: bool) -> dict[str, Any]:
        state = {
            "session": agent.session.id,
            "todos": encodable([asdict(todo) for todo in agent.todos]),
            "subagents": copy.deepcopy(self._translation.subagents),
        }
        if ledger:
            records = await in_thread(
                lambda: agent.workspace.log(last=_RECORDS_SHOWN, most_changes=PATHS_SHOWN)
            )
            state["ledger"] = [encodable(abridged(record.as_json(), record.omitted)) for record in records]
        return state

    async def _delta(self, agent: Agent, *, ledger: bool) -> Stream:
        before, self._state = self._state, self._state | await self._own_state(agent, ledger=ledger)
        if before != self._state:
            yield core.StateDeltaEvent.model_validate(
                {"delta": jsonpatch.make_patch(before, self._state).patch}
            )


class Threads:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions
        self._threads: dict[str, Thread] = {}

    async def claim(self, id: str) -> Thread:
        """The thread, until it is released. The protocol never closes one, so the stalest idle one makes room."""
        if id not in self._threads and len(self._threads) >= MOST_THREADS:
            await self._drop_one()
        thread = self._threads[id] = self._threads.pop(id, Thread(self._sessions))
        async with thread.releasing:  # a run that was just aborted may still be recording its command
            if thread.claimed:
                raise Busy("A run is under way on this thread.", "Wait for it or abort it first.")
            thread.claimed = True
        return thread

    async def _drop_one(self) -> None:
        for id, thread in self._threads.items():
            if not thread.claimed and not (thread.agent and self._sessions.running(thread.agent)):
                del self._threads[id]
                if thread.agent:
                    await self._sessions.close(thread.agent.session.id)
                return


def _last_said(messages: Sequence[core.Message]) -> list[core.Message]:
    """The user's messages at the end."""
    start = len(messages)
    while start and isinstance(messages[start - 1], core.UserMessage):
        start -= 1
    return list(messages[start:])


def _interrupt(approval: Approval) -> core.Interrupt:
    return core.Interrupt(
        id=approval.id,
        reason="tool_call" if approval.call_id else "confirmation",
        message=approval.text,
        tool_call_id=approval.call_id or None,
        response_schema=incoming.ANSWER_SCHEMA,
        metadata={"opendot": approval.model_dump()},
    )
