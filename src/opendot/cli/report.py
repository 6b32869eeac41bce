"""What `opendot -p` prints: the answer on stdout, and activity and a summary on stderr."""

import shlex
import sys
from pathlib import Path

from opendot.agent import events
from opendot.agent.events import Action, Event, TurnFinished
from opendot.cli import terminal
from opendot.history.listing import listed
from opendot.history.records import label
from opendot.phrases import count, some
from opendot.tools.todos import render_todos

_WIDTH = 160


class Answer:
    """Streams the model's text. A pipe gets it as it is; a terminal gets no escapes from it."""

    def __init__(self) -> None:
        self._shown: list[str] = []
        """What is on stdout of the current reply."""
        self._repeated: int | None = None
        """During a retry, how much of that has come again. It is not printed twice."""
        self._line_open = self._begun = self._continues = False

    def show(self, event: Event) -> None:
        match event:
            case events.ModelStarted():
                self._shown, self._repeated = [], None
            case events.Retrying():
                self._shown, self._repeated = ["".join(self._shown)], 0
            case events.TextDelta(text):
                self._add(text)
            case events.ToolStarted() | events.Steered() | events.TurnFinished():
                self._continues = False
                self.end_line()

    def end_line(self) -> None:
        if self._line_open:
            self._write("\n")

    def _add(self, text: str) -> None:
        if (start := self._repeated) is not None:
            (shown,) = self._shown
            if shown.startswith(text, start):
                self._repeated = start + len(text)
                return
            self._repeated = None
            if text.startswith(shown[start:]):
                text = text[len(shown) - start :]
            else:
                text, self._shown, self._continues = shown[:start] + text, [], False
        if self._begun and not self._continues:
            self.end_line()
            self._write("\n")
        self._begun = self._continues = True
        self._shown.append(text)
        self._write(text)

    def _write(self, text: str) -> None:
        self._line_open = not text.endswith("\n")
        sys.stdout.write(terminal.safe(text.replace("\r", "")) if sys.stdout.isatty() else text)
        sys.stdout.flush()


class Activity:
    """Lines for stderr. Calls that read overlap, so a failure that is not the latest call's names its own."""

    def __init__(self) -> None:
        self._running: dict[str, str] = {}
        self._latest = ""

    def line(self, event: Event, indent: str = "") -> tuple[str, str] | None:
        """The text and its style, if the event is worth a line."""
        match event:
            case events.Delegated(event=inner):
                return self.line(inner, indent + "  ")
            case events.ToolStarted(call_id, name, _, subject):
                self._latest = call_id
                self._running[call_id] = terminal.one_line(f"{name} {subject}".rstrip(), _WIDTH)
                return f"{indent}▸ {self._running[call_id]}", "cyan"
            case events.ToolFinished(call_id, name, text, error):
                call = self._running.pop(call_id, name)
                whose = "" if call_id == self._latest else f"{call}: "
                return (f"{indent}  ! {whose}{_cause(name, text)}", "yellow") if error else None
        return _other(event, indent)


def _cause(tool: str, result: str) -> str:
    *lines, last = result.splitlines() or [""]
    if tool == "shell" and lines and last.startswith("["):  # a command says last why it failed
        result = " ".join(line[-_WIDTH:] for line in [line for line in lines if line.strip()][-3:])
    return terminal.one_line(" ".join(result.split()), 3 * _WIDTH)


def _other(event: Event, indent: str) -> tuple[str, str] | None:
    match event:
        case events.Notice(text):
            return text, "yellow"
        case events.ActionRecorded(action=action) if action.changes:
            paths = some(_paths([action]))
            mark = "↺" if action.reversible else "✗"
            return terminal.one_line(f"  {mark} {label(action.id)} {paths}", _WIDTH), "dim"
        case events.TodosChanged(todos):
            return render_todos(todos), "dim"
        case events.Retrying(reason, _, delay):
            return f"{indent}{reason} Trying again in {delay:.0f} s.", "yellow"
        case events.Compacted(before, after):
            return f"{indent}Compacted the conversation from {before:,} to {after:,} tokens.", "dim"
    return None


def _paths(actions: list[Action]) -> list[str]:
    return listed(change.path for action in actions for change in action.changes)


def summarise(outcome: TurnFinished, root: Path, *, priced: bool) -> None:
    if outcome.message:
        terminal.err(outcome.message, "red")
    if outcome.hint:
        terminal.err(outcome.hint)
    for refusal in dict.fromkeys(outcome.unanswered):
        terminal.err(terminal.one_line(refusal), "yellow")
    usage, done = outcome.usage, [action for action in outcome.actions if action.state != "refused"]
    if not (usage.tokens or outcome.actions):
        return
    changed = _paths(done)
    facts = [
        f"{outcome.seconds:.1f} s",
        f"${usage.cost_usd:.4f}" if priced or usage.cost_usd else "no known price",
        f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out",
        count(len(done), "action") + (f", {count(len(changed), 'path')} changed" if changed else ""),
        f"session {outcome.session_id}",
    ]
    terminal.err(" · ".join(facts), "dim")
    for action in done:
        if not action.reversible:
            why = "; ".join(action.escapes)
            line = f"✗ Cannot be undone{' in full' if action.changes else ''}: {action.summary} ({why})"
            terminal.err(terminal.one_line(line), "red")
    if outcome.exit_code:
        terminal.err(f"To continue this conversation, add --session {outcome.session_id}")
    if first := next((action for action in done if action.changes), None):
        where = "" if root == Path.cwd() else f"-C {shlex.quote(str(root))} "
        terminal.err(f"To take it back: opendot {where}undo {first.id}", "bold")
