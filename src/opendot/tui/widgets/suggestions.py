"""The list over the prompt that completes `/commands` and `@paths`."""

import asyncio
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from textual.content import Content
from textual.widget import Widget

from opendot.tui.paths import Paths
from opendot.tui.text import ACCENT, MUTED, cut, one_line, stacked, styled

_ROWS = 7
_COMMAND = re.compile(r"/[^\s/]*")
_MENTION = re.compile(r"(?<![^\s(\[])@((?:\\ |\S)*)\Z")


class Suggestion(NamedTuple):
    """`text` takes the place of `typed`. With `sends`, Enter both completes it and sends it."""

    typed: str
    text: str
    about: str = ""
    sends: bool = False


class Suggestions(Widget):
    """`commands` gives what each command does, by its name."""

    ALLOW_SELECT = False

    def __init__(self, commands: Callable[[], Mapping[str, str]], paths: Paths) -> None:
        super().__init__()
        self._commands, self._paths = commands, paths
        self._asked = self._answered = ""
        self._found: list[Suggestion] = []
        self._index = 0
        self.display = False

    def offer(self, before_cursor: str) -> None:
        if before_cursor == self._asked:
            return
        self._asked = before_cursor
        if _COMMAND.fullmatch(before_cursor):
            self._list(before_cursor, self._matching_commands(before_cursor))
        elif mention := _MENTION.search(before_cursor[-500:]):
            self.run_worker(self._offer_paths(before_cursor, mention[0]), exclusive=True)
        else:
            self.close()

    def chosen(self, before_cursor: str) -> Suggestion | None:
        """None while the list is still for text that has since changed."""
        return self._found[self._index] if self._found and before_cursor == self._answered else None

    def step(self, direction: int) -> None:
        self._index = (self._index + direction) % len(self._found)
        self.refresh()

    def close(self) -> None:
        self.workers.cancel_node(self)
        self._list("", [])

    def _matching_commands(self, typed: str) -> list[Suggestion]:
        commands, word = self._commands(), typed[1:].lower()
        names = sorted((name for name in commands if name.startswith(word)), key=lambda name: name != word)
        # A guess is only filled in: Enter should never run a command whose start was not typed.
        guesses = [name for name in commands if word in name and name not in names]
        return [Suggestion(typed, f"/{name} ", commands[name], name in names) for name in (*names, *guesses)]

    async def _offer_paths(self, before_cursor: str, typed: str) -> None:
        """Asks again for as long as a large tree is still being listed."""
        complete = False
        while not complete and before_cursor == self._asked:
            paths, complete = await asyncio.to_thread(self._paths.matching, typed[1:].replace("\\ ", " "))
            texts = ("@" + path.replace(" ", "\\ ") + " " * (path[-1] != "/") for path in paths)
            found = [Suggestion(typed, text) for text in texts if text.isprintable()]
            if before_cursor == self._asked and (found != self._found or before_cursor != self._answered):
                self._list(before_cursor, found)

    def _list(self, before_cursor: str, found: list[Suggestion]) -> None:
        if found or self._found:
            self._answered, self._found, self._index = before_cursor, found, 0
            self.display = bool(found)
            self.styles.height = min(len(found), _ROWS)
            self.refresh()

    def render(self) -> Content:
        start = max(min(self._index - _ROWS // 2, len(self._found) - _ROWS), 0)
        lines = []
        for index, found in list(enumerate(self._found))[start : start + _ROWS]:
            current = index == self._index
            name = styled(f"    {one_line(found.text):<16} ", f"bold {ACCENT}" if current else "")
            line = cut(name + styled(one_line(found.about), MUTED), self.size.width, pad=True)
            lines.append(line.stylize_before("on $primary 15%") if current else line)
        return stacked(lines)
