"""A tool call: one row, with its live output and the diff of whatever it changed."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from textual.content import Content

from opendot.agent.events import Action
from opendot.history.records import label
from opendot.phrases import count
from opendot.tui.blocks import diff
from opendot.tui.blocks.block import Block, more
from opendot.tui.marks import mark, todo_line
from opendot.tui.text import (
    ACCENT,
    BAD,
    BLANK,
    FAINT,
    GOOD,
    MUTED,
    WARN,
    cut,
    duration,
    led,
    one_line,
    printed,
    spread,
    styled,
    wrapped,
)

if TYPE_CHECKING:
    from opendot.history.diff import FileDiff
    from opendot.tools.todos import Todo

_LIVE_BYTES = 8000
_LIVE_LINES, _TAIL_LINES, _OWN_TAIL_LINES = 6, 3, 30
# Tools whose result is worth a glance. Any other's is shown when it fails or is expanded.
_TELLING = ("shell", "job", "sql", "delegate")
_COUNTED = {"read": "line", "grep": "line", "glob": "path"}
_INDENT = Content("  ")


class Call(Block):
    """`look_up` is asked what history says of its actions once that is to be shown, and answers with `learn`."""

    compact = True

    def __init__(
        self,
        name: str,
        subject: str,
        arguments: Mapping[str, Any],
        look_up: Callable[["Call"], object],
        *,
        by_user: bool = False,
    ) -> None:
        super().__init__()
        self.name, self.subject, self.arguments = name, subject, arguments
        self.actions: list[Action] = []
        self.todos: Sequence[Todo] = ()
        self.result: str | None = None
        self.error = self.undone = False
        self._by_user, self._look_up = by_user, look_up
        self._live, self._seconds = "", 0.0
        self.diffs: Sequence[FileDiff] | None = None
        self._in_doubt = False

    def output(self, text: str) -> None:
        self._live = (self._live + text)[-_LIVE_BYTES:]
        self.changed()

    def acted(self, action: Action) -> None:
        self.actions.append(action)
        self.diffs = None
        self.doubt()

    def doubt(self) -> None:
        if self.actions:
            self._in_doubt = True
            self.changed()

    def finish(self, result: str, error: bool, seconds: float) -> None:
        self.result, self.error, self._seconds, self._live = result, error, seconds, ""
        self.changed()

    def learn(self, diffs: Sequence["FileDiff"] | None, *, undone: bool) -> None:
        self.diffs, self.undone = diffs, undone
        self.changed()

    def draw(self, width: int) -> list[Content]:
        if self._in_doubt:
            self._in_doubt = False
            self._look_up(self)
        room, bar = width - 4, styled("  │ ", FAINT)
        lines = [self._row(width), *led([*self._request(room), *self._result(room)], bar, bar)]
        lines += led([line for todo in self.todos for line in todo_line(todo, width - 2)], _INDENT)
        lines += led(self._changes(width - 2), _INDENT)
        for escape in (escape for action in self.actions for escape in action.escapes):
            lines += wrapped(styled(f"cannot be undone: {escape}", WARN), width, styled("  ✗ ", WARN))
        return lines

    def _row(self, width: int) -> Content:
        dot = ("○ ", ACCENT) if self.result is None else ("● ", BAD if self.error else GOOD)
        name = "!" if self._by_user else one_line(self.name)
        left = Content.assemble(dot, (name, "bold"), " ", one_line(self.subject))
        facts = []
        if self.result and not self.error and self.name in _COUNTED:
            facts.append(styled(count(self.result.rstrip().count("\n") + 1, _COUNTED[self.name]), FAINT))
        if self._seconds >= 1:
            facts.append(styled(duration(self._seconds), FAINT))
        if shown := [action for action in self.actions if action.changes or action.escapes][-1:]:
            last = shown[0]
            words = styled(f" {label(last.id)}" + " undone" * self.undone, MUTED)
            facts.append(mark("undone" if self.undone else last.state, last.reversible) + words)
        return spread(left, Content("  ").join(facts), width)

    def _request(self, width: int) -> list[Content]:
        """The arguments, where the row and the diff do not already say it all."""
        if not self.expanded or self.todos or (self.name in ("write", "edit") and not self.error):
            return []
        lines = []
        for name, value in self.arguments.items():
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            if text != self.subject or "\n" in text or len(text) > width - len(self.name) - 20:
                lines += wrapped(styled(f"{name}: ", FAINT) + styled(text[:10_000]), width)
        return lines

    def _result(self, width: int) -> list[Content]:
        lines = printed(self._live if self.result is None else self.result)
        if self.expanded:
            return [row for line in lines for row in Content.styled(line, MUTED).fold(width) or [BLANK]]
        if self.result is None:
            return [cut(Content.styled(line, MUTED), width) for line in lines[-_LIVE_LINES:]]
        if self.name == "shell" and lines:
            # These two are for the model. Here the diff says it.
            ran = not (self._refused or self._by_user)
            lines = lines[:-1] if ran and lines[-1].startswith("[") else lines
            lines = [] if lines == ["[No output]"] else lines
        if not (self.error or self.name in _TELLING):
            return []
        most = _OWN_TAIL_LINES if self._by_user else _TAIL_LINES + 2 * self.error
        if self.error and len(lines) == 1:
            return wrapped(Content.styled(lines[0][:500], BAD if self._refused else MUTED), width)
        most += len(lines) == most + 1
        tail = [cut(Content.styled(line, MUTED), width) for line in lines[-most:]]
        return [more(len(lines) - most), *tail] if len(lines) > most else tail

    @property
    def _refused(self) -> bool:
        return all(action.exit_status is None for action in self.actions)

    def _changes(self, width: int) -> list[Content]:
        if self.diffs is not None:
            return (diff.full if self.expanded else diff.brief)(self.diffs, width)
        changes = [change for action in self.actions for change in action.changes]
        most = 500 if self.expanded else 4
        lines = [cut(diff.signed(change.path, change.change), width) for change in changes[:most]]
        return [*lines, more(len(changes) - most, "path")] if len(changes) > most else lines
