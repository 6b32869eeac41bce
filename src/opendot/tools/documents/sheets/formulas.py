"""The formulas of a workbook, and which of them depend on a changed cell."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from opendot.tools.documents.sheets.addresses import Area, Place, area_of
from opendot.tools.documents.sheets.book import Book, Sheet
from opendot.tools.documents.sheets.cells import Cell, Value, attributes_of, text_of
from opendot.tools.documents.sheets.references import Resolved, resolve, shifted

SHARED = r"""(?=[^>]*\st=["']shared)"""
"""Marks the `<f>` of a formula that was filled across a range. Only the first holds the text."""
_WIDE = 64  # a wider range is filed under no column, and is taken to cover them all


class Texts:
    """Gives each cell's formula in full. It must see a shared formula's first cell before the others."""

    def __init__(self) -> None:
        self._shared: dict[str, tuple[Cell, str]] = {}

    def of(self, cell: Cell) -> tuple[str, dict[str, str]]:
        """The text, and the attributes of the `<f>` element."""
        element = cell.formula
        assert element
        text, attributes = text_of(element[2]), attributes_of(element[1])
        if attributes.get("t") == "shared":
            if text:
                self._shared[attributes.get("si", "")] = cell, text
            elif shared := self._shared.get(attributes.get("si", "")):
                text = shifted(shared[1], cell.row - shared[0].row, cell.column - shared[0].column)
        return text, attributes


def awaits_value(book: Book, saved: Value | None, attributes: dict[str, str]) -> bool:
    """Whether a formula was saved without being calculated.

    One with no value and the `ca` (calculate) mark was left for a spreadsheet program on purpose.
    """
    if saved is None:
        return "ca" not in attributes
    return book.zeros_are_placeholders and saved == 0


@dataclass(slots=True, eq=False)
class Formula:
    sheet: Sheet
    cell: Cell
    text: str
    attributes: dict[str, str]
    area: Area
    """The cells that hold its result."""
    reads: Resolved
    saved: Value | None

    @property
    def is_array(self) -> bool:
        return self.attributes.get("t") in ("array", "dataTable")

    @property
    def spills(self) -> bool:
        """Its area follows the size of its result."""
        return self.is_array and "cm" in self.cell.attributes


def formulas_of(book: Book) -> Iterator[Formula]:
    for sheet in book.sheets:
        texts = Texts()
        for cell in book.grid(sheet).formula_cells() if sheet.has_cells else ():
            text, attributes = texts.of(cell)
            area = Area(cell.row, cell.column, cell.row, cell.column)
            reads = resolve(book, sheet, cell.row, cell.column, text)
            formula = Formula(sheet, cell, text, attributes, area, reads, cell.value)
            if formula.is_array:
                formula.area = area_of(attributes.get("ref", "")) or area
            if attributes.get("t") == "dataTable":
                reads.anywhere, reads.unknown = True, "a what-if table"
            yield formula


def dependents(
    formulas: Collection[Formula], first: Iterable[Formula], cells: Iterable[tuple[Sheet, Place]] = ()
) -> set[Formula]:
    """`first`, and the formulas that read those or `cells`, directly or through others."""
    found = set(first)
    changed = [*cells, *((each.sheet, place) for each in found for place in each.area.places())]
    if not changed or len(found) == len(formulas):
        return found
    readers = _Readers(formulas)
    reached = [formula for formula in formulas if formula.reads.anywhere]
    while reached or changed:
        if not reached:
            sheet, place = changed.pop()
            reached = readers.take(sheet, *place)
        elif (formula := reached.pop()) not in found:
            found.add(formula)
            changed += [(formula.sheet, place) for place in formula.area.places()]
    return found


class _Readers:
    """Finds the formulas that read a cell, in logarithmic time, and forgets those it has given.

    A range of rows is filed under the smallest aligned block of 2**n rows that holds it, so it crosses
    that block's middle. A row above the middle is then in the ranges that start early enough, and a row
    below it in those that end late enough.
    """

    def __init__(self, formulas: Iterable[Formula]) -> None:
        self._cells: dict[tuple[Sheet, int, int], list[Formula]] = defaultdict(list)
        self._levels: dict[tuple[Sheet, int], set[int]] = defaultdict(set)
        self._halves: dict[tuple[Sheet, int, int, int], list[tuple[int, Formula]]] = defaultdict(list)
        for formula in formulas:
            for sheet, (top, left, bottom, right) in formula.reads.areas:
                for column in range(left, right + 1) if right - left < _WIDE else (0,):
                    if top == bottom:
                        self._cells[sheet, column, top].append(formula)
                        continue
                    level = (top ^ bottom).bit_length() - 1
                    self._levels[sheet, column].add(level)
                    self._halves[sheet, column, level, top >> level].append((-top, formula))
                    self._halves[sheet, column, level, bottom >> level].append((bottom, formula))
        for ranges in self._halves.values():
            ranges.sort(key=lambda entry: entry[0])

    def take(self, sheet: Sheet, row: int, column: int) -> list[Formula]:
        found: list[Formula] = []
        for key in (column, 0):
            found += self._cells.pop((sheet, key, row), ())
            for level in self._levels.get((sheet, key), ()):
                half = row >> level
                ranges = self._halves.get((sheet, key, level, half))
                while ranges and ranges[-1][0] >= (row if half & 1 else -row):
                    found.append(ranges.pop()[1])
        return found
