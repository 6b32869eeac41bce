"""The timeline: every action and turn, with a preview of taking it back."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from heapq import merge
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.containers import Container, Vertical
from textual.content import Content
from textual.widget import Widget
from textual.widgets import OptionList, Static
from textual.widgets.option_list import Option

from opendot.agent.session import TurnInfo
from opendot.agent.threads import in_thread
from opendot.errors import OpendotError
from opendot.history.records import Record
from opendot.tui import previews
from opendot.tui.blocks.block import Block, Note
from opendot.tui.dialogs.dialog import Dialog
from opendot.tui.main_screen import WIDE
from opendot.tui.marks import HERE, action_line
from opendot.tui.moves import Move, go_back, make, redo, undo_from
from opendot.tui.text import ACCENT, FAINT, MUTED, for_chat, keys, one_line, spread, styled, when
from opendot.tui.widgets.pager import Pager

if TYPE_CHECKING:
    from opendot.tui.app import ChatApp

Row = Record | TurnInfo | None
"""None is the "you are here" mark."""

_PAGE = 300


class Timeline(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q,ctrl+t", "back"),
        Binding("enter", "go", priority=True),
        Binding("u", "go('u')"),
        Binding("o", "go('o')"),
        Binding("r", "go('r')"),
        Binding("right,tab", "view(1)", priority=True),
        Binding("left,shift+tab", "view(-1)", priority=True),
        Binding("pageup", "page(-1)", priority=True),
        Binding("pagedown,space", "page(1)", priority=True),
    ]

    def __init__(self, chat: "ChatApp") -> None:
        super().__init__("Timeline")
        self.rows: list[Row] = []
        self.preview = Pager()
        self._chat, self._list, self._tabs = chat, OptionList(id="rows"), Static(id="tabs")
        self._view = 0
        self._most, self._earlier = _PAGE, False
        self._outcome: list[Block] = []
        self._previewing = asyncio.Lock()
        self._acting = False
        self.set_class(chat.size.width >= WIDE, "wide")

    def parts(self) -> Iterable[Widget]:
        return (Container(self._list, Vertical(self._tabs, self.preview, id="preview"), id="panes"),)

    async def load(self) -> None:
        """Reads the ledger. It is called before the dialog opens, and after each move."""
        agent = self._chat.agent
        records, here = await in_thread(
            lambda: (agent.workspace.log(last=self._most, most_changes=1), agent.workspace.here())
        )
        self._earlier = bool(records) and (records[0].id or 0) > 1
        # A turn is listed only with its actions.
        turns = [turn for turn in agent.turns(all=True) if not self._earlier or turn.time >= records[0].time]
        rows = list(merge(list[Row](turns), records, key=attrgetter("time")))
        actions = [at for at, row in enumerate(rows) if isinstance(row, Record)]
        done = sum((record.id or 0) <= here for record in records)
        rows.insert(actions[done - 1] + 1 if done else actions[0] if actions else len(rows), None)
        self.rows = rows

    def on_resize(self, event: events.Resize) -> None:
        self.set_class(event.size.width >= WIDE, "wide")
        self._fill(self._list.highlighted)

    def _fill(self, highlighted: int | None) -> None:
        total = self.app.size.width
        width = (total - 6) * 2 // 5 - 3 if total >= WIDE else total - 6
        self._list.set_options(Option(self._line(row, width), disabled=row is None) for row in self.rows)
        if highlighted is None:
            mark = self.rows.index(None)
            changing = [
                i for i, row in enumerate(self.rows[:mark]) if isinstance(row, Record) and row.changes
            ]
            undone = [
                i for i, row in enumerate(self.rows) if isinstance(row, Record) and row.state == "undone"
            ]
            highlighted = (changing[-1:] or undone or [mark - 1 if mark else 1])[0]
        self._list.highlighted = highlighted
        self._list.call_after_refresh(self._list.scroll_to_highlight)
        self._list.call_after_refresh(self._reveal_mark)

    def _reveal_mark(self) -> None:
        if self._list.highlighted == self.rows.index(None) - 1:
            self._list.scroll_relative(y=1, animate=False)

    def _line(self, row: Row, width: int) -> Content:
        if row is None:
            return Content("  ") + HERE
        if isinstance(row, TurnInfo):
            text = styled(one_line(row.text), "bold" if row.current else FAINT)
            aside = when(row.time) if row.current else "left behind"
            return spread(styled("❯ ", ACCENT if row.current else FAINT) + text, styled(aside, FAINT), width)
        other = (
            ""
            if row.session == self._chat.agent.session.id
            else "other session "
            if row.session
            else "by hand "
        )
        return spread(Content("  ") + action_line(row), styled(other + when(row.time), FAINT), width)

    @property
    def row(self) -> Row:
        return None if self._list.highlighted is None else self.rows[self._list.highlighted]

    def _moves(self, row: Record) -> dict[str, Move]:
        """By key, the likeliest first."""
        agent = self._chat.agent
        if row.state == "undone":
            return {"r": redo(agent, row.id)}
        if row.state != "applied":
            return {}
        return {
            "u": undo_from(agent, row),
            **({"o": undo_from(agent, row, only=True)} if row.changes else {}),
        }

    def on_option_list_option_highlighted(self) -> None:
        self._view = 0
        self._show()
        if self._earlier and self.row is next(filter(None, self.rows)):
            self._most += _PAGE
            self.run_worker(self._reload(), group="load", exclusive=True)

    def action_view(self, step: int) -> None:
        self._view += step
        self._show()

    def action_page(self, direction: int) -> None:
        self.preview.page(direction)

    def _show(self) -> None:
        row, agent = self.row, self._chat.agent
        views: dict[str, Callable[[], list[Block]]] = {}
        hints = [("enter", "go back to here")]
        if isinstance(row, Record):
            moves = self._moves(row)
            names = {"u": "undo to here", "o": "undo only this", "r": "redo"}
            hints = [(key, names[key]) for key in moves]
            views = {
                names[key].capitalize(): previews.of_move(agent.workspace, move)
                for key, move in moves.items()
            }
            did = {"What it did": previews.of_action(agent.workspace, row)}
            views = views | did if row.changes else did | views
        elif row:
            views = {
                "Back to before this turn" if row.current else "On another branch": previews.of_turn(
                    agent, row
                )
            }
        else:
            return
        self._view %= len(views)
        shown = list(views)[self._view]
        tabs = (styled(f" {name} ", "bold on $primary 25%" if name == shown else MUTED) for name in views)
        self._tabs.update(Content(" ").join(tabs))
        self.hints.update(
            keys(*hints, *[("←→", "view")] * (len(views) > 1), ("pgdn", "scroll"), ("esc", "back"))
        )
        self.run_worker(self._draw(views[shown]), group="preview", exclusive=True)

    async def _draw(self, view: Callable[[], list[Block]]) -> None:
        async def one_at_a_time() -> list[Block]:
            try:
                return await in_thread(view)
            except OpendotError as error:
                return [Note(for_chat(error.message), hint=for_chat(error.hint))]
            finally:
                self._previewing.release()

        # Whatever is on the screen must be true of the highlighted row, also while a large preview is made.
        waiting = asyncio.get_running_loop().call_later(0.1, self.preview.show, [Note("Working it out…")])
        try:
            await self._previewing.acquire()
            blocks = await asyncio.shield(one_at_a_time())
        finally:
            waiting.cancel()
        self.preview.show([*self._outcome, *blocks])
        self._outcome = []

    def action_go(self, key: str | None = None) -> None:
        """Enter makes the move that is being previewed."""
        row = self.row
        if isinstance(row, TurnInfo) and key in (None, "u"):
            self._act(self._leave_for(row))
        elif isinstance(row, Record):
            moves = self._moves(row)
            previewed = [*moves, None] if row.changes else [None, *moves]
            if move := moves.get(key or previewed[self._view] or ""):
                self._act(make(self._chat, move))

    async def _leave_for(self, turn: TurnInfo) -> None:
        if await go_back(self._chat, turn):
            self.close(None)

    def _act(self, work: Coroutine[Any, Any, object]) -> None:
        async def then_reload() -> None:
            told = len(self._chat.transcript.blocks)
            await self._chat.reported(work)
            notes = [block for block in self._chat.transcript.blocks[told:] if isinstance(block, Note)]
            self._outcome = [Note(note.text, note.tone, note.hint) for note in notes]
            if not self.answer.done():
                await self._reload()
            self._acting = False

        if self._acting:
            work.close()
        else:
            self._acting = True
            self._chat.spawn(then_reload())  # on the app, so that closing this cuts nothing short

    async def _reload(self) -> None:
        def name(row: Row) -> object:
            return row.position if isinstance(row, Record) else row and f"turn {row.turn}"

        was = name(self.row)
        await self.load()
        self._fill(next((index for index, row in enumerate(self.rows) if name(row) == was), None))
