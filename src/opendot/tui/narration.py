"""The agent's events, told as blocks of the transcript."""

from collections.abc import Callable, Iterable

from opendot.agent import events
from opendot.phrases import count
from opendot.tui.blocks.block import Block, Note, Said
from opendot.tui.blocks.call import Call
from opendot.tui.blocks.reply import Reply, Thought
from opendot.tui.text import duration, for_chat, one_line, short
from opendot.tui.widgets.pager import Pager


class Narrator:
    """`look_up` is for each `Call`. `doing` is a few words on what the turn is at."""

    def __init__(self, pager: Pager, look_up: Callable[[Call], object]) -> None:
        self._pager, self._look_up = pager, look_up
        self.doing = ""
        self.calls: dict[str, Call] = {}
        self._writing: Reply | Thought | None = None
        self._step: list[Block] = []
        self._queued: list[Said] = []
        self._todo = ""
        self._offer: Note | None = None

    def retell(self, opening: Block, past: Iterable[events.Event]) -> None:
        self.calls.clear()
        self._pager.show([opening])
        for event in past:
            self.tell(event)
        self._withdraw_offer()

    def queue(self, text: str) -> None:
        """Shows steering at once. It takes its place in the transcript when the model reads it."""
        self._queued.append(Said(text, waiting=True))
        self._pager.add(self._queued[-1])

    def start_call(self, id: str, call: Call) -> Call:
        self._withdraw_offer()
        self.calls[id] = call
        self._add(call)
        return call

    def offer(self, note: Note, way_back: str) -> None:
        """Adds a note with the key that reverses it, which is shown only until something else happens."""
        self._withdraw_offer()
        note.aside, self._offer = way_back, note
        self._add(note)

    def _withdraw_offer(self) -> None:
        if self._offer:
            self._offer.aside = ""
            self._offer.changed()

    def doubt_marks(self) -> None:
        """After an undo or a redo, which may reach any row."""
        for call in self.calls.values():
            call.doubt()

    def tell(self, event: events.Event) -> None:
        match event:
            case events.TurnStarted(text=text):
                self.doing, self._todo = "Starting", ""
                self._add(Said(text))
            case events.Steered(text):
                if self._queued:
                    self._pager.discard(self._queued.pop(0))
                self._add(Said(text))
            case events.ModelStarted():
                self.doing, self._step = self._todo or "Thinking", []
            case events.TextDelta(text):
                self.doing = self._todo or "Writing"
                self._write(Reply, text)
            case events.ReasoningDelta(text):
                self._write(Thought, text)
            case events.ModelFinished():
                self._stop_writing()
            case events.Retrying(reason, _, delay):
                while self._step:
                    self._pager.discard(self._step.pop())
                self._stop_writing()
                self.doing = "Trying again"
                self._add(Note(f"{reason} Trying again in {duration(delay)}.", "warning"))
            case events.ToolStarted(id, name, arguments, subject):
                self.doing = self._todo or f"Running {name}"
                self.start_call(id, Call(name, subject, arguments, self._look_up))
            case events.ToolOutput(id, text):
                self.calls[id].output(text)
            case events.ActionRecorded(id, action) if id in self.calls:
                self.calls[id].acted(action)
            case events.ToolFinished(id, _, text, error, seconds):
                self.calls[id].finish(text, error, seconds)
            case events.Delegated(id, inner):
                self.calls[id].output(_aside(inner))
            case events.TodosChanged(todos):
                self._todo = next(
                    (t.active_form or t.content for t in todos if t.status == "in_progress"), ""
                )
                if call := next((c for c in reversed(self.calls.values()) if c.name == "write_todos"), None):
                    call.todos = todos
                    call.changed()
            case events.Compacting():
                self.doing = "Compacting the conversation"
            case events.Compacted(before, after, summary):
                self._add(Note(f"Compacted from {short(before)} to {short(after)} tokens.", detail=summary))
            case events.Notice(text):
                self._add(Note(for_chat(text), "warning"))
            case events.TurnFinished():
                self._finish(event)

    def _add(self, block: Block) -> None:
        """Queued steering stays last."""
        self._pager.add(block)
        for said in self._queued:
            self._pager.discard(said)
            self._pager.add(said)

    def _write(self, kind: type[Reply | Thought], text: str) -> None:
        if not isinstance(self._writing, kind):
            self._stop_writing()
            self._writing = kind()
            self._step.append(self._writing)
            self._add(self._writing)
        self._writing.append(text)

    def _stop_writing(self) -> None:
        if self._writing:
            self._writing.finish()
        self._writing = None

    def _finish(self, outcome: events.TurnFinished) -> None:
        self._stop_writing()
        while self._queued:
            self._pager.discard(self._queued.pop())
        if outcome.stop_reason == "interrupted":
            self._add(Note("Interrupted.", "warning"))
        elif outcome.stop_reason != "done":
            self._add(Note(outcome.message, "error", outcome.hint))
        if changing := [action for action in outcome.actions if action.changes]:
            paths = count(len({change.path for action in changing for change in action.changes}), "path")
            back = "ctrl+z takes it back" if len(changing) == 1 else "/undo --turn takes it all back"
            self.offer(Note(f"Changed {paths} in {duration(outcome.seconds)}."), back)


def _aside(event: events.Event) -> str:
    """A sub-agent's step, as a line under its row."""
    match event:
        case events.ToolStarted(name=name, subject=subject):
            return f"{name} {one_line(subject)}\n"
        case events.Notice(text) | events.Retrying(text):
            return f"{text}\n"
        case events.Delegated(event=inner):
            return _aside(inner)
    return ""
