"""A few fields to fill in."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Input, Static

from opendot.errors import OpendotError
from opendot.tui.dialogs.dialog import Dialog
from opendot.tui.text import BLANK, MUTED, box, styled

Values = Mapping[str, str]


@dataclass(frozen=True)
class Field:
    """A `switch` has the value "on" or ""."""

    name: str
    label: str
    kind: Literal["text", "secret", "switch"] = "text"
    value: str = ""
    example: str = ""


class Tick(Widget, can_focus=True):
    """Textual's checkbox tells on from off by colour alone."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("space", "flip")]

    def __init__(self, field: Field) -> None:
        super().__init__()
        self.field, self.on = field, bool(field.value)

    def render(self) -> Content:
        return box(self.on) + self.field.label

    def action_flip(self) -> None:
        self.on = not self.on
        self.refresh()

    def on_click(self) -> None:
        self.action_flip()


class Form(Dialog[Values]):
    """It stays open, with all that was typed, for as long as `accept` raises `OpendotError`."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "submit", priority=True),
        Binding("down", "app.focus_next", priority=True),
        Binding("up", "app.focus_previous", priority=True),
    ]

    def __init__(
        self,
        heading: str,
        fields: Sequence[Field],
        *,
        intro: Content = BLANK,
        accept: Callable[[Values], Awaitable[object]] | None = None,
    ) -> None:
        moving = [("tab", "next field")] * (len(fields) > 1)
        ticking = [("space", "tick")] * any(field.kind == "switch" for field in fields)
        super().__init__(heading, ("enter", "done"), *moving, *ticking, ("esc", "back"))
        self._fields, self._intro, self._accept = fields, intro, accept
        self._problem = Static(id="problem")
        self._problem.display = self._checking = False

    def parts(self) -> Iterable[Widget]:
        rows: list[Widget] = [Static(self._intro)] if self._intro else []
        for field in self._fields:
            if field.kind == "switch":
                rows.append(Tick(field))
            else:
                rows.append(Static(styled(field.label, MUTED), classes="label" if rows else ""))
                entry = Input(field.value, field.example, password=field.kind == "secret", id=field.name)
                entry.compact, entry.cursor_blink = True, False
                rows.append(entry)
        return VerticalScroll(*rows, id="fields", can_focus=False), self._problem

    def action_submit(self) -> None:
        # Behind the keys that are still on their way to the field.
        if not self._checking:
            self._checking = True
            (self.focused or self).call_later(self.run_worker, self._submit())

    async def _submit(self) -> None:
        values = {field.id or "": field.value.strip() for field in self.query(Input)}
        values |= {tick.field.name: "on" * tick.on for tick in self.query(Tick)}
        try:
            if self._accept:
                self._say(styled("Checking…", MUTED))
                await self._accept(values)
            self.close(values)
        except OpendotError as error:
            self._say(styled(str(error)))
        finally:
            self._checking = False

    def _say(self, text: Content) -> None:
        self._problem.update(text)
        self._problem.display = True
