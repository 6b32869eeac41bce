"""Cell addresses and rectangles of cells. Rows and columns count from 1."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import NamedTuple

from opendot.errors import OpendotError

MAX_ROW, MAX_COLUMN = 1_048_576, 16_384
Place = tuple[int, int]
"""A row and a column."""
CORNER = re.compile(r"(?:(\$?)([A-Za-z]{1,3}))?(?:(\$?)([0-9]{1,7}))?")

_CELL = re.compile(r"\$?([A-Za-z]{1,3})\$?([0-9]{1,7})")


class Area(NamedTuple):
    top: int
    left: int
    bottom: int
    right: int

    def __str__(self) -> str:
        first, last = address(self.top, self.left), address(self.bottom, self.right)
        return first if first == last else f"{first}:{last}"

    @property
    def corner(self) -> Place:
        return self.top, self.left

    @property
    def is_cell(self) -> bool:
        return self.top == self.bottom and self.left == self.right

    def holds(self, row: int, column: int) -> bool:
        return self.top <= row <= self.bottom and self.left <= column <= self.right

    def places(self) -> Iterable[Place]:
        top, left, bottom, right = self
        if top == bottom and left == right:
            return ((top, left),)
        return ((row, column) for row in range(top, bottom + 1) for column in range(left, right + 1))

    def joined(self, other: "Area") -> "Area":
        return Area(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))


@lru_cache(maxsize=1024)
def area_of(text: str) -> Area | None:
    """`B2`, `A1:C9`, `A:C` or `2:5`. None for anything else, and for what lies outside a sheet."""
    if cell := _CELL.fullmatch(text):
        row, column = int(cell[2]), column_number(cell[1])
        return Area(row, column, row, column) if 0 < row <= MAX_ROW and column <= MAX_COLUMN else None
    first, _, last = text.partition(":")
    one, other = CORNER.fullmatch(first), CORNER.fullmatch(last)
    if not (one and other and first) or (not one[2], not one[4]) != (not other[2], not other[4]):
        return None
    top, bottom = sorted((int(one[4]), int(other[4]))) if one[4] else (1, MAX_ROW)
    left, right = sorted((column_number(one[2]), column_number(other[2]))) if one[2] else (1, MAX_COLUMN)
    return Area(top, left, bottom, right) if top and bottom <= MAX_ROW and right <= MAX_COLUMN else None


def parse_area(text: str) -> Area:
    if area := area_of(text.strip()):
        return area
    raise OpendotError(f"{text!r} is not a cell or range.", "Write it as B2 or A1:D20, up to XFD1048576.")


def split_sheet(reference: str, sheet: str | None) -> tuple[str | None, str]:
    """The sheet and the cells of `'My sheet'!A1`, or `sheet` when the reference names none."""
    name, mark, cells = reference.rpartition("!")
    if mark and sheet and unquoted(name).casefold() != sheet.casefold():
        raise OpendotError(f"{reference} is not on the sheet {sheet!r}.", "Name the sheet once.")
    return (unquoted(name) if mark else sheet), cells


def unquoted(name: str) -> str:
    return name[1:-1].replace("''", "'") if name.startswith("'") else name


def quoted(name: str) -> str:
    return "'" + name.replace("'", "''") + "'"


def address(row: int, column: int) -> str:
    return f"{column_letters(column)}{row}"


@cache
def column_letters(number: int) -> str:
    return column_letters((number - 1) // 26) + chr(65 + (number - 1) % 26) if number else ""


@cache
def column_number(letters: str) -> int:
    return column_number(letters[:-1]) * 26 + ord(letters[-1].upper()) - 64 if letters else 0
