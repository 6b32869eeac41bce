"""What `opendot -p` prints: the answer on stdout, and activity and a summary on stderr."""

import shlex
import sys
from pathlib import Path

from opendot.agent import events
from opendot.agent.events import Event, TurnFinished
from opendot.cli import terminal
from opendot.history.records import count, label, some
from opendot.tools.todos import render_todos

_WIDTH = 160


class Answer:
    """Streams the model's text. A pipe gets it as it is; a terminal gets no escapes from it."""

    def __init__(self) -> None:
        self._shown = ""
        """What is on stdout of the current reply."""
        self._reply = ""
        self._line_open = self._begun = self._continues = False

    def show(self, event: Event) -> None:
        match event:
            case events.ModelStarted():
                self._shown = self._reply = ""
            case events.Retrying():
                self._reply = ""
            case events.TextDelta(text):
                self._add(text)
            case events.ToolStarted() | events.Steered() | events.TurnFinished():
                self._continues = False
                self.end_line()

    def end_line(self) -> None:
        if self._line_open:
            self._write("\n")

    def _add(self, text: str) -> None:
        if len(self._reply) < len(self._shown):  # a retry: what it repeats is not printed twice
            self._reply += text
            if self._shown.startswith(self._reply):
                return
            if not self._reply.startswith(self._shown):
                self._shown, self._continues = "", False
            text, self._reply = self._reply[len(self._shown) :], self._shown
        if self._begun and not self._continues:
            self.end_line()
            self._write("\n")
        self._begun = self._continues = True
        self._shown = self._reply = self._reply + text
        self._write(text)

    def _write(self, text: str) -> None:
        self._line_open = not text.endswith("\n")
        sys.stdout.write(terminal.safe(text.replace("\r", "")) if sys.stdout.isatty() else text)
        sys.stdout.flush()


def activity(event: Event, indent: str = "") -> tuple[str, str] | None:
    """The text for stderr and its style, if the event is worth a line."""
    match event:
        case events.Notice(text):
            return text, "yellow"
        case events.Delegated(event=inner):
            return activity(inner, indent + "  ")
        case events.ToolStarted(name=name, subject=subject):
            return terminal.one_line(f"{indent}▸ {name} {subject}".rstrip(), _WIDTH), "cyan"
        case events.ToolFinished(name=name, text=text, error=True):
            *lines, last = text.splitlines() or [""]
            if name == "shell" and lines and last.startswith("["):  # a command says last why it failed
                text = " ".join(line[-_WIDTH:] for line in [line for line in lines if line.strip()][-2:])
            return terminal.one_line(f"{indent}  ! {' '.join(text.split())}", 2 * _WIDTH + 8), "yellow"
        case events.ActionRecorded(action=action) if action.changes:
            paths = some([change.path for change in action.changes])
            mark = "↺" if action.reversible else "✗"
            return terminal.one_line(f"  {mark} {label(action.id)} {paths}", _WIDTH), "dim"
        case events.TodosChanged(todos):
            return render_todos(todos), "dim"
        case events.Retrying(reason, _, delay):
            return f"{indent}{reason} Trying again in {delay:.0f} s.", "yellow"
        case events.Compacted(before, after):
            return f"{indent}Compacted the conversation from {before:,} to {after:,} tokens.", "dim"
    return None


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
    changed = {change.path for action in done for change in action.changes}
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
