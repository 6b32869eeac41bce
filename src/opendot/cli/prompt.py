"""`opendot -p`: one turn, with nobody to ask."""

import asyncio
import os
import signal
import sys
import threading
from contextlib import aclosing
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from opendot.agent.agent import Agent
from opendot.agent.events import Action, Event, Notice, TurnFinished
from opendot.agent.litellm_model import claim_litellm
from opendot.agent.threads import in_thread
from opendot.cli import report, terminal
from opendot.cli.piped import PipedInput
from opendot.errors import Cancelled, OpendotError, UsageError
from opendot.settings import Settings
from opendot.workspace.caller import Caller

if TYPE_CHECKING:
    from opendot.workspace.sandbox import Sandbox

Output = Literal["text", "json", "stream-json"]


def run_prompt(
    settings: Settings,
    text: str,
    *,
    output: Output,
    session: str | None,
    sandbox: bool,
    sandbox_net: bool,
    sandbox_image: str | None,
) -> int:
    """Returns the exit code. What goes wrong before the turn starts is raised instead."""
    claim_litellm()
    run = _Run("" if text.strip() == "-" else text, output)
    if sandbox:
        from opendot.workspace.sandbox import sandboxed

        with sandboxed(settings, sandbox_image, sandbox_net) as box:
            with Agent(workspace=box.workspace, session=session) as agent:
                outcome = run.turn(agent)
            outcome = run.bring_back(box, outcome)
    else:
        with Agent(settings=settings, session=session) as agent:
            outcome = run.turn(agent)
    report.summarise(outcome, settings.root, priced=all(call.priced for call in agent.trace[-1:]))
    if output != "text":
        terminal.write(outcome.to_json())
    return outcome.exit_code


class _Run:
    def __init__(self, text: str, output: Output) -> None:
        self._text, self._output = text, output
        self._piped = PipedInput()
        self._answer, self._activity = report.Answer(), report.Activity()
        self._interrupted = threading.Event()

    def turn(self, agent: Agent) -> TurnFinished:
        def interrupt(*_: object) -> None:
            if self._interrupted.is_set():
                os._exit(Cancelled.exit_code)  # the next start records what a cut-off action changed
            self._interrupted.set()
            agent.cancel()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN or number == signal.SIGINT:  # as under nohup
                signal.signal(number, interrupt)
        self._piped.wait(self._interrupted, terminal.notice, needed=not self._text.strip())
        if self._interrupted.is_set():
            raise Cancelled("Interrupted.")
        return asyncio.run(self._stream(agent))

    def bring_back(self, box: "Sandbox", outcome: TurnFinished) -> TurnFinished:
        """The outcome in terms of the real workspace: the actions so far were the copy's."""
        outcome = replace(outcome, actions=())
        if outcome.exit_code:
            self._show(Notice("The run did not succeed, so the sandbox's changes were not applied."))
            return outcome
        unanswered: list[str] = []
        actions: list[Action] = []
        caller = Caller(
            by_model=True,
            session=outcome.session_id,
            turn=outcome.turn,
            cancel=self._interrupted,
            on_notice=lambda text: self._show(Notice(text)),
            on_action=lambda record: None if record.id is None else actions.append(Action.of(record)),
            on_refusal=lambda refusal: unanswered.append(refusal.message) if refusal.unanswered else None,
        )
        try:
            box.apply(caller)
        except OpendotError as error:
            outcome = replace(
                outcome,
                stop_reason="interrupted" if isinstance(error, Cancelled) else "error",
                message=error.message,
                hint=error.hint,
            )
        return replace(outcome, actions=tuple(actions), unanswered=tuple(unanswered))

    async def _stream(self, agent: Agent) -> TurnFinished:
        still_open = not self._piped.ended.is_set()
        late = asyncio.ensure_future(self._pass_on_late_input(agent)) if still_open else None
        async with aclosing(agent.send(self._text, context=self._piped.take())) as events:
            async for event in events:
                if self._interrupted.is_set():
                    agent.cancel()
                try:
                    self._show(event)
                except BrokenPipeError:
                    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                    agent.cancel()
        if late:
            late.cancel()
        assert isinstance(event, TurnFinished)
        return event

    async def _pass_on_late_input(self, agent: Agent) -> None:
        await in_thread(self._piped.ended.wait)
        try:
            if (rest := self._piped.take()) and agent.steer("More input was piped in.", context=rest):
                self._show(Notice("Piped input came late, and joins the turn now."))
        except UsageError as error:
            self._show(Notice(str(error)))

    def _show(self, event: Event) -> None:
        if self._output == "text":
            self._answer.show(event)
        elif self._output == "stream-json" and not isinstance(event, TurnFinished):
            terminal.write(event.to_json())
            sys.stdout.flush()
        if line := self._activity.line(event):
            if os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno()):
                self._answer.end_line()
            terminal.err(*line)
