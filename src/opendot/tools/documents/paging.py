"""Fits the numbered pieces of a document into one tool result, and says how to go on."""

from collections.abc import Iterable
from dataclasses import dataclass

from opendot.errors import OpendotError
from opendot.tools.tool import Attachment, Context, Result

_MAX_IMAGES = 5
_ROOM_FOR_NOTES = 300


@dataclass(frozen=True)
class Piece:
    number: int
    text: str
    images: tuple[Attachment, ...] = ()


class Page:
    """`offset` is the first piece, counted from 1, and `limit` is how many."""

    def __init__(self, context: Context, unit: str, offset: int | None, limit: int | None) -> None:
        if (offset or 0) < 0 or (limit or 0) < 0:
            raise OpendotError(f"In this file `offset` and `limit` count {unit}s, from 1.")
        self.unit = unit
        self.first = offset or 1
        self.stop = self.first + limit if limit else None
        self.room = context.workspace.settings.max_tool_output - _ROOM_FOR_NOTES

    def numbers(self, total: int) -> range:
        return range(self.first, total + 1)

    def fill(self, pieces: Iterable[Piece], total: int | None = None, go_on: str = "offset={}") -> Result:
        """Take pieces until the page is full. The first is always taken, so that paging gets somewhere."""
        texts: list[str] = []
        images: list[Attachment] = []
        last, following = total or 0, None
        for piece in pieces:
            last = max(last, piece.number)
            if piece.number < self.first:
                continue
            full = len(piece.text) >= self.room or len(images) + len(piece.images) > _MAX_IMAGES
            if (texts and full) or (self.stop and piece.number >= self.stop):
                following = piece.number
                break
            texts.append(piece.text)
            images += piece.images[:_MAX_IMAGES]
            self.room -= len(piece.text) + 1
            if total and piece.number + 1 == self.stop:  # the next piece may be costly to make
                following = self.stop if piece.number < total else None
                break
        if following:
            extent = f" of {total}" if total else ""
            texts.append(f"[More from {self.unit} {following}{extent}: {go_on.format(following)}]")
        elif not texts and last:
            raise OpendotError(f"There is no {self.unit} {self.first}: the last is {last}.")
        return Result("\n".join(texts) or "(empty)", tuple(images))
