"""A saved session told again: as the events that made it, or as Markdown."""

import re
from collections.abc import Iterator

from opendot.agent import events
from opendot.agent.arguments import parse_arguments, subject_of
from opendot.agent.events import Event
from opendot.agent.messages import AssistantMessage, ToolMessage, UserMessage, paired
from opendot.agent.session import Session
from opendot.agent.session_file import Acted, Began, Called, Ended, Planned, Summarised


def replay(session: Session) -> Iterator[Event]:
    """The current branch, with each reply as one delta and its tool calls one after another.

    Live output and what happened inside sub-agents are not kept. A turn that was killed is closed as
    interrupted.
    """
    entries = session.entries()
    said = (entry for entry in entries if isinstance(entry, AssistantMessage | ToolMessage))
    results = {message.call_id: message for message in paired(said) if isinstance(message, ToolMessage)}
    actions: dict[str, list[events.Action]] = {}
    for entry in entries:
        if isinstance(entry, Acted):
            actions.setdefault(entry.call_id, []).append(entry.action)

    open_turn: int | None = None
    call: events.ModelCall | None = None
    for entry in entries:
        match entry:
            case Began(turn, text):
                yield from _killed(session, open_turn)
                open_turn = turn
                yield events.TurnStarted(session.id, turn, text)
            case UserMessage(source="steering"):
                yield events.Steered(entry.typed)
            case Called() if entry.call.purpose == "step":
                call = entry.call
            case AssistantMessage():
                yield from _step(entry, call, results, actions)
                call = None
            case Planned(todos):
                yield events.TodosChanged(todos)
            case Summarised(summary, _, before, after):
                yield events.Compacted(before, after, summary)
            case Ended(outcome):
                open_turn = None
                yield outcome
    yield from _killed(session, open_turn)


def _step(
    message: AssistantMessage,
    model_call: events.ModelCall | None,
    results: dict[str, ToolMessage],
    actions: dict[str, list[events.Action]],
) -> Iterator[Event]:
    yield events.ModelStarted(message.model)
    if message.reasoning:
        yield events.ReasoningDelta(message.reasoning)
    if message.text:
        yield events.TextDelta(message.text)
    if model_call:
        yield events.ModelFinished(model_call)
    for call in message.calls:
        arguments, result, acted = parse_arguments(call.arguments), results[call.id], actions.get(call.id, [])
        yield events.ToolStarted(call.id, call.name, arguments, subject_of(arguments))
        yield from (events.ActionRecorded(call.id, action) for action in acted)
        ids = tuple(action.id for action in acted)
        yield events.ToolFinished(call.id, call.name, result.text, result.error, actions=ids)


def _killed(session: Session, turn: int | None) -> Iterator[Event]:
    if turn is not None:
        yield events.TurnFinished(
            session_id=session.id,
            turn=turn,
            response="",
            stop_reason="interrupted",
            usage=events.Usage(),
            seconds=0,
            message="Interrupted.",
        )


def markdown(session: Session) -> str:
    """The current branch as a document. Tool calls and their results are fenced, so they stay text."""
    title = re.sub(r"[\\`*_\[\]<>#&]", r"\\\g<0>", session.title or f"Session {session.id}")
    blocks = [f"# {title}"]
    heading = ""
    for event in replay(session):
        match event:
            case events.TurnStarted(text=text) | events.Steered(text=text):
                heading = "## opendot"
                blocks += ["## You", text]
            case events.ModelStarted() if heading:
                blocks.append(heading)
                heading = ""
            case events.TextDelta(text):
                blocks.append(text)
            case events.ToolStarted(name=name, subject=subject):
                blocks.append(f"{name} {subject}".rstrip())
            case events.ToolFinished(text=text):
                blocks.append(fenced(f"> {blocks.pop()}\n{text}"))
            case events.Compacted():
                blocks.append("*The conversation was compacted here.*")
            case events.TurnFinished(message=message) if message:
                blocks.append(fenced(message))
    return "\n\n".join(block.strip("\n") for block in blocks) + "\n"


def fenced(text: str, language: str = "text") -> str:
    """Markdown in which `text` stays text."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
