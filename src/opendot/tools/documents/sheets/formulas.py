"""The formulas of a workbook, and which of them depend on a changed cell."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from heapq import heappop, heappush
from itertools import count

import msgspec

from opendot.tools.documents.sheets.addresses import Area, Place, area_of
from opendot.tools.documents.sheets.book import Book, Sheet
from opendot.tools.documents.sheets.cells import Cell, Value, attributes_of, text_of
from opendot.tools.documents.sheets.fills import Fill, Reference, Series
from opendot.tools.documents.sheets.references import resolve, shifted

SHARED = r"""(?=[^>]*\st=["']shared)"""
"""Marks the `<f>` of a formula that was filled across a range. Only the first holds the text."""
_FEW = 16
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


class Formula(msgspec.Struct, eq=False):
    sheet: Sheet
    cell: Cell
    fill: Fill
    attributes: dict[str, str]
    is_array: bool
    area: Area
    """The cells that hold its result."""
    saved: Value | None

    @property
    def text(self) -> str:
        return self.fill.text.at(self.cell.row)

    @property
    def reads(self) -> list[tuple[Sheet, Area]]:
        return [(each.sheet, each.over(self.cell.row, self.cell.row)) for each in self.fill.references]

    @property
    def spills(self) -> bool:
        """Its area follows the size of its result."""
        return self.is_array and "cm" in self.cell.attributes


def formulas_of(book: Book) -> Iterator[Formula]:
    """In the order of the file."""
    for sheet in book.sheets:
        if sheet.has_cells:
            texts = Texts()
            stacks = _stacks(book.grid(sheet).formula_cells(), texts)
            formulas = [formula for stack in stacks for formula in _filled(book, sheet, texts, *stack)]
            yield from sorted(formulas, key=lambda formula: formula.cell.start)


def _stacks(cells: Iterable[Cell], texts: Texts) -> list[tuple[list[Cell], list[str]]]:
    """Cells below each other whose formulas differ at most in their digits, with the XML of those."""
    stacks: list[tuple[list[Cell], list[str]]] = []
    latest: dict[int, tuple[object, list[Cell], list[str]]] = {}
    for cell in cells:
        element = cell.formula
        assert element
        opening, source = element.groups(b"")
        look = opening, source.translate(None, b"0123456789")
        above = latest.get(cell.column)
        if b"ref" in opening:  # It stands for other cells too, whose stacks may have started earlier.
            above = None
            if b"shared" in opening:
                texts.of(cell)
        if not above or above[0] != look or above[1][-1].row != cell.row - 1:
            above = latest[cell.column] = look, [], []
            stacks.append(above[1:])
        above[1].append(cell)
        above[2].append(source.decode())
    return stacks


def _filled(book: Book, sheet: Sheet, texts: Texts, cells: list[Cell], sources: list[str]) -> list[Formula]:
    """The formulas of a stack, which is cut up until each piece is one fill."""
    formulas, pieces = [], [(0, len(cells) - 1)]
    while pieces:
        start, end = pieces.pop()
        regular = start == end or _count_up(sources[start : end + 1])
        if not regular or not (found := _fill(book, sheet, texts, cells[start], cells[end])):
            # Halving finds an odd cell in a long fill. It is not worth its cost for a few.
            size = (end - start) // 2 + 1 if end - start > _FEW else 1
            pieces += [(at, min(at + size - 1, end)) for at in reversed(range(start, end + 1, size))]
            continue
        fill, attributes = found
        is_array = attributes.get("t") in ("array", "dataTable")
        extent = area_of(attributes.get("ref", "")) if is_array else None
        for cell in cells[start : end + 1]:
            area = extent or Area(cell.row, cell.column, cell.row, cell.column)
            formulas.append(Formula(sheet, cell, fill, attributes, is_array, area, cell.value))
    return formulas


def _count_up(sources: list[str]) -> bool:
    series = Series.between(sources[0], sources[-1], 1, len(sources))
    return series is not None and series.over(1, len(sources)) == sources


def _fill(
    book: Book, sheet: Sheet, texts: Texts, top: Cell, bottom: Cell
) -> tuple[Fill, dict[str, str]] | None:
    """The fill that has these ends, and the attributes of its `<f>` elements."""
    first, attributes = texts.of(top)
    reads = last_reads = resolve(book, sheet, top.row, top.column, first)
    if attributes.get("t") == "dataTable":
        reads.anywhere, reads.unknown = True, "a what-if table"
    last = first
    if bottom is not top:
        last = texts.of(bottom)[0]
        # The numbers that go up have to be rows, and no part of a name.
        if last != first and last != shifted(first, bottom.row - top.row, 0):
            return None
        last_reads = resolve(book, sheet, bottom.row, bottom.column, last)
    text = Series.between(first, last, top.row, bottom.row)
    fill = Fill.between(text, reads, last_reads, top.row, bottom.row) if text else None
    return (fill, attributes) if fill else None


def runs(formulas: Iterable[Formula]) -> list[list[Formula]]:
    """The same formulas, in lists that each go down one fill without a gap."""
    found: list[list[Formula]] = []
    latest: dict[Fill, list[Formula]] = {}
    for formula in formulas:
        run = latest.get(formula.fill)
        if run and run[-1].cell.row == formula.cell.row - 1:
            run.append(formula)
        else:
            latest[formula.fill] = run = [formula]
            found.append(run)
    return found


def results(run: list[Formula]) -> tuple[Sheet, Area]:
    """The cells that hold a run's results."""
    first, last = run[0], run[-1]
    top, left, _, right = first.area
    return first.sheet, first.area if first is last else Area(top, left, last.cell.row, right)


def dependents(
    formulas: Collection[Formula], first: Iterable[Formula], cells: Iterable[tuple[Sheet, Place]] = ()
) -> set[Formula]:
    """`first`, and the formulas that read those or `cells`, directly or through others."""
    found = set(first)
    changed = [(sheet, Area(*place, *place)) for sheet, place in cells]
    if not (changed or found) or len(found) == len(formulas):
        return found
    changed += map(results, runs(sorted(found, key=lambda formula: formula.cell.row)))
    every = runs(formulas)
    readers = _Readers(every)
    reached = [run for run in every if run[0].fill.anywhere]
    while reached or changed:
        if not reached:
            reached = readers.take(*changed.pop())
        elif not found.issuperset(run := reached.pop()):
            found.update(run)
            changed.append(results(run))
    return found


class _Readers:
    """Finds the formulas that read some cells, in logarithmic time, and forgets those it has given.

    The rows that a run reads are filed under the smallest aligned block of 2**n rows that holds them, so
    they cross that block's middle. A row above the middle is then in the ranges that start early enough,
    and a row below it in those that end late enough.
    """

    def __init__(self, every: Iterable[list[Formula]]) -> None:
        self._columns: dict[tuple[Sheet, int], dict[int, dict[int, list[tuple[int, int]]]]]
        self._columns = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
        """By level and then by half a block: a heap of how far each range reaches, with its number."""
        self._filed: dict[int, tuple[Reference, list[Formula], int, int]] = {}
        self._numbers = count()
        for run in every:
            for reference in run[0].fill.references:
                self._file(reference, run, run[0].cell.row, run[-1].cell.row)

    def _file(self, reference: Reference, run: list[Formula], first: int, last: int) -> None:
        self._filed[number := next(self._numbers)] = reference, run, first, last
        top, left, bottom, right = reference.over(first, last)
        level = ((top ^ bottom) | 1).bit_length() - 1
        for column in range(left, right + 1) if right - left < _WIDE else (0,):
            halves = self._columns[reference.sheet, column][level]
            for half in range(top >> level, (bottom >> level) + 1):
                heappush(halves[half], (-bottom if half & 1 else top, number))

    def take(self, sheet: Sheet, area: Area) -> list[list[Formula]]:
        top, left, bottom, right = area
        numbers = []
        for column in (0, *range(left, right + 1)):
            for level, halves in self._columns.get((sheet, column), {}).items():
                for half in range(top >> level, (bottom >> level) + 1):
                    ranges = halves.get(half)
                    while ranges and ranges[0][0] <= (-top if half & 1 else bottom):
                        numbers.append(heappop(ranges)[1])
        found = []
        for number in numbers:
            if filed := self._filed.pop(number, None):
                reference, run, first, last = filed
                start, end = reference.readers(area, first, last)
                found.append(run[start - run[0].cell.row : end - run[0].cell.row + 1])
                if first < start:
                    self._file(reference, run, first, start - 1)
                if end < last:
                    self._file(reference, run, end + 1, last)
        return found
