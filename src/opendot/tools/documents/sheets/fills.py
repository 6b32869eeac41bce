"""A formula that was filled down a column is understood once, from its first and last cells.

Every row number in it either stays or moves with the cell, and none moves faster. So one that is the same at
both ends, or has moved the whole way, does likewise at each cell between.
"""

import re

import msgspec

from opendot.tools.documents.sheets.addresses import Area
from opendot.tools.documents.sheets.book import Sheet
from opendot.tools.documents.sheets.references import Resolved

_NUMBER = re.compile("([1-9][0-9]{0,6})")


class Series(msgspec.Struct, frozen=True):
    """A text for each row, in which some numbers go up by one a row."""

    form: str
    offsets: tuple[int, ...] = ()

    @classmethod
    def between(cls, first: str, last: str, top: int, bottom: int) -> "Series | None":
        """The one that gives `first` for the row `top`, and `last` for `bottom`."""
        if first == last:
            return cls(first)
        pieces, others = _NUMBER.split(first.replace("%", "%%")), _NUMBER.split(last.replace("%", "%%"))
        if pieces[::2] != others[::2]:
            return None
        offsets = []
        for index in range(1, len(pieces), 2):
            if moved := int(others[index]) - int(pieces[index]):
                if moved != bottom - top:
                    return None
                offsets.append(int(pieces[index]) - top)
                pieces[index] = "%d"
        return cls("".join(pieces), tuple(offsets))

    def over(self, top: int, bottom: int) -> list[str]:
        if not self.offsets:
            return [self.form] * (bottom - top + 1)
        numbers = (range(top + offset, bottom + offset + 1) for offset in self.offsets)
        return list(map(self.form.__mod__, zip(*numbers, strict=True)))

    def at(self, row: int) -> str:
        return self.over(row, row)[0] if self.offsets else self.form


class Reference(msgspec.Struct, frozen=True):
    """The area that each formula of a fill reads."""

    sheet: Sheet
    area: Area
    """For the formula in `row`."""
    row: int
    top_moves: bool
    bottom_moves: bool

    def over(self, first: int, last: int) -> Area:
        """What the formulas in these rows read between them."""
        if not (self.top_moves or self.bottom_moves):
            return self.area
        top, left, bottom, right = self.area
        return Area(
            top + (first - self.row) * self.top_moves,
            left,
            bottom + (last - self.row) * self.bottom_moves,
            right,
        )

    def readers(self, area: Area, first: int, last: int) -> tuple[int, int]:
        """The first and last of these rows whose formula reads a row of `area`. One of them must."""
        return (
            max(first, self.row + area.top - self.area.bottom) if self.bottom_moves else first,
            min(last, self.row + area.bottom - self.area.top) if self.top_moves else last,
        )


class Fill(msgspec.Struct, eq=False):
    """What the formulas in neighbouring rows of a column share. It may be of one formula."""

    text: Series
    plain: Series
    """With every name and table spelled as plain cells."""
    references: list[Reference]
    functions: list[str]
    anywhere: bool
    unknown: str

    @classmethod
    def between(cls, text: Series, first: Resolved, last: Resolved, top: int, bottom: int) -> "Fill | None":
        """None if these ends do not vouch for the rows between."""
        plain = Series.between(first.text, last.text, top, bottom)
        # What is unknown at both ends may be a table that lies between them.
        if (
            not plain
            or len(first.areas) != len(last.areas)
            or (top < bottom and first.unknown + last.unknown)
        ):
            return None
        references = []
        for (sheet, one), (other_sheet, other) in zip(first.areas, last.areas, strict=True):
            references.append(Reference(sheet, one, top, one.top != other.top, one.bottom != other.bottom))
            if other is not one and (other_sheet, other) != (sheet, references[-1].over(bottom, bottom)):
                return None
        return cls(text, plain, references, first.functions, first.anywhere, first.unknown)
