"""Reading from the terminal and writing to it, where Textual's own driver falls short.

That one wakes ten times a second, ends the app on a byte that is not UTF-8, takes seconds over a large paste,
types part of a paste as keys if it holds an escape character, and hangs once the terminal has gone.
"""

import codecs
import os
import select
import threading
import weakref
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TextIO

from textual import constants, events
from textual._xterm_parser import XTermParser
from textual.drivers.linux_driver import LinuxDriver
from textual.message import Message

_PASTE_START, _PASTE_END = b"\x1b[200~", b"\x1b[201~"


class HungUp(Message):
    """The terminal has gone."""


class Keyboard:
    """Turns what a terminal sends into events."""

    def __init__(self) -> None:
        self._parser = XTermParser()
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._paste: bytearray | None = None
        self._recent = b""
        """The last that the parser was given, in which the start of a paste may have begun."""

    def feed(self, data: bytes) -> Iterator[Message]:
        while data:
            if self._paste is None:
                keys, start, data = (self._recent + data).partition(_PASTE_START)
                if len(keys) < len(self._recent):
                    list(self._parser.feed(_PASTE_END.decode()))  # so that it drops the part that it holds
                yield from self._keys(keys[len(self._recent) :])
                self._paste, self._recent = (
                    (bytearray(), b"") if start else (None, keys[-len(_PASTE_START) :])
                )
                continue
            searched = max(len(self._paste) - len(_PASTE_END), 0)
            self._paste += data
            if (end := self._paste.find(_PASTE_END, searched)) < 0:
                return
            yield events.Paste(self._paste[:end].decode(errors="replace"))
            data, self._paste = bytes(self._paste[end + len(_PASTE_END) :]), None

    def silence(self) -> Iterator[Message]:
        """Only that tells the Escape key from the start of a sequence."""
        self._recent = b""
        yield from self._parser.tick()

    def _keys(self, data: bytes) -> Iterator[Message]:
        try:
            # Most terminals send Alt+Enter as Escape and Return, which Textual reads as a plain Enter.
            if text := self._decode(data).replace("\x1b\r", "\n"):
                yield from self._parser.feed(text)
        except (ValueError, OverflowError):  # a malformed sequence ends the parser, and would end the chat
            self._parser = XTermParser()


class _Bell(threading.Event):
    """An event that `select` can wait for."""

    def __init__(self) -> None:
        super().__init__()
        self.heard, self._rung = ends = os.pipe()
        for end in ends:
            weakref.finalize(self, os.close, end)

    def set(self) -> None:
        super().set()
        os.write(self._rung, b".")


class _Output:
    """Takes text also when nobody is left to show it to."""

    def __init__(self, file: TextIO) -> None:
        self._file, self.fileno = file, file.fileno

    def write(self, text: str) -> None:
        with suppress(OSError):
            self._file.write(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._file.flush()


class Driver(LinuxDriver):
    """It serves macOS too."""

    exit_event: _Bell
    _file: Any

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.exit_event, self._file = _Bell(), _Output(self._file)

    def run_input_thread(self) -> None:
        keyboard, bell, patience = Keyboard(), self.exit_event, None
        while not bell.is_set():
            ready = select.select([self.fileno, bell.heard], [], [], patience)[0]
            if bell.heard in ready:
                os.read(bell.heard, 64)
                continue
            data = b""
            with suppress(OSError):
                data = os.read(self.fileno, 1 << 16) if ready else b""
            if ready and not data:
                self.send_message(HungUp())
                return
            for event in keyboard.feed(data) if ready else keyboard.silence():
                self.process_message(event)
            patience = constants.ESCAPE_DELAY if ready else None
