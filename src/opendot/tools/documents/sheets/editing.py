"""The edits of a workbook, from bytes to bytes. Each also returns what to tell the model."""

import io
import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

import openpyxl

from opendot.errors import OpendotError
from opendot.phrases import count
from opendot.tools.documents.sheets import tables
from opendot.tools.documents.sheets.addresses import (
    MAX_COLUMN,
    MAX_ROW,
    Area,
    Place,
    address,
    area_of,
    parse_area,
    split_sheet,
)
from opendot.tools.documents.sheets.book import Book, Sheet, check_sheet_name
from opendot.tools.documents.sheets.cells import Cell, formula_element
from opendot.tools.documents.sheets.dates import Dates
from opendot.tools.documents.sheets.entries import Entry, Exact
from opendot.tools.documents.sheets.formulas import SHARED, Texts
from opendot.tools.documents.sheets.reading import spelled
from opendot.tools.documents.sheets.recalculation import Recalculated, recalculate
from opendot.tools.documents.sheets.references import shifted
from opendot.tools.documents.sheets.spelling import stored_form

Rows = Sequence[Sequence[Entry]]
_MAX_TEXT, _MAX_DIGITS = 32_767, 15
_LISTED = 10
_ARRAY = "array formula"


def edit_cell(data: bytes, cell: str, value: Entry, sheet: str | None = None) -> tuple[bytes, str]:
    sheet, cell = split_sheet(cell, sheet)
    area = parse_area(cell)
    if not area.is_cell:
        raise OpendotError(f"{cell} is a range. Nothing was changed.", "Name one cell.")
    edit = _Edit(data, sheet)
    table = edit.book.table_at(edit.sheet, *area.corner)
    if table and table.header_rows and area.top == table.area.top:
        name = value.text if isinstance(value, Exact) else value
        tables.rename_column(edit.book, table, area.left - table.area.left, name)
        value = Exact(text=str(name))
    edit.open_rows(area.top, area.bottom)
    shown = edit.set(edit.grid.cell(*area.corner), value)
    return edit.finish(f"{edit.sheet.name}!{area} is now {shown}.")


def append_rows(data: bytes, rows: Rows, sheet: str | None = None) -> tuple[bytes, str]:
    if not any(entry not in (None, "") for row in rows for entry in row):
        raise OpendotError("There is nothing in `rows`. Nothing was changed.")
    edit = _Edit(data, sheet)
    return edit.finish(f"Added {edit.append(rows)}.")


def create_sheet(data: bytes | None, name: str, rows: Rows = ()) -> tuple[bytes, str]:
    """Add a sheet at the end. With no `data`, start a workbook."""
    if data is None:
        check_sheet_name(name)
        workbook = openpyxl.Workbook()
        workbook.worksheets[0].title = name
        workbook.properties.creator = None
        workbook.save(output := io.BytesIO())
        edit = _Edit(output.getvalue(), name)
    else:
        edit = _Edit(data, name, new=True)
    return edit.finish(f"Created the sheet {name!r}{f', with {edit.append(rows)}' if any(rows) else ''}.")


class _Edit:
    """Changes to the cells of one sheet."""

    def __init__(self, data: bytes, sheet: str | None, *, new: bool = False) -> None:
        self.data = data
        self.book = Book(io.BytesIO(data))
        self.sheet: Sheet = self.book.add_sheet(sheet or "") if new else self.book.sheet(sheet)
        self.grid = self.book.grid(self.sheet)
        self.dates = Dates(self.book)
        self.cells: dict[Place, bytes] = {}
        self.edited: set[Place] = set()
        self._blocks: dict[int, list[tuple[str, Area]]] = defaultdict(list)

    def open_rows(self, top: int, bottom: int) -> None:
        """Note the merged cells and array formulas in these rows, before any of their cells is set."""
        cells = self.grid.formula_cells(r"""[^>]*\st=["'](?:array|dataTable)""")
        arrays = [area for cell in cells if (area := area_of(Texts().of(cell)[1].get("ref", "")))]
        for noun, areas in (("merged cell", self.grid.merged), (_ARRAY, arrays)):
            for area in areas:
                for row in range(max(top, area.top), min(bottom, area.bottom) + 1):
                    self._blocks[row].append((noun, area))

    def append(self, rows: Rows) -> str:
        last, *earlier = [*islice(self.grid.used_rows(), 2)] or [0]
        ending = [
            table
            for table in self.book.tables.values()
            if table.sheet is self.sheet and table.area.top <= last <= table.area.bottom
        ]
        table = min(ending, key=lambda each: each.area.left, default=None)
        if table and table.total_rows:
            raise OpendotError(
                f"The table {table.name} ends with a totals row, so new rows would fall outside it. "
                "Nothing was changed.",
                "Turn its totals row off first, or write below it with edit_cell.",
            )
        left = table.area.left if table else self.grid.first_column()
        area = Area(last + 1, left, last + len(rows), left + max(map(len, rows)) - 1)
        if area.bottom > MAX_ROW or area.right > MAX_COLUMN:
            raise OpendotError("The rows go past XFD1048576, where a sheet ends. Nothing was changed.")
        self.open_rows(area.top, area.bottom)
        if table and area.bottom > table.area.bottom:
            tables.extend(self.book, table, area.bottom)
            # Even its empty new cells change what formulas over the table give.
            self.edited.update(table.area._replace(top=table.area.bottom + 1, bottom=area.bottom).places())

        # New rows look like the last one, unless that is the heading.
        is_data = last >= table.area.top + table.header_rows if table else bool(earlier)
        above = dict(self.grid.row(last)) if is_data else {}
        calculated = dict(enumerate(table.formulas if table else (), left))
        for row, entries in enumerate(rows, area.top):
            given = dict(enumerate(entries, left))
            for column in sorted(given.keys() | calculated.keys()):
                entry = given.get(column)
                if entry is None and table and calculated.get(column):
                    first_row = table.area.top + table.header_rows
                    entry = Exact(formula=shifted(calculated[column], row - first_row, 0))
                cell = self.grid.cell(row, column)
                if column in above and column not in self.grid.row(row):
                    cell = Cell.blank(row, column, self.grid.prefix, above[column].style)
                if entry not in (None, "") or cell.style:
                    self.set(cell, entry)
        within = f", in the table {table.name}" if table else ""
        return f"{count(len(rows), 'row')} at {self.sheet.name}!{area}{within}"

    def set(self, cell: Cell, entry: Entry) -> str:
        """Put the entry in the cell, and describe it."""
        place, prefix = (cell.row, cell.column), self.grid.prefix
        if entry not in (None, "") or cell.content:
            self._make_way(cell)
        self.edited.add(place)
        if isinstance(entry, Exact) and (entry.formula is None) == (entry.text is None):
            raise OpendotError(
                f"For {address(*place)}, give either `formula` or `text`. Nothing was changed."
            )
        if isinstance(entry, Exact) and entry.formula is not None:
            text, is_array = stored_form(self.book, self.sheet, *place, entry.formula)
            kind = {"t": "array", "ref": address(*place)} if is_array else {}
            self.cells[place] = cell.holding(None, prefix, formula_element(text, prefix, **kind), cm=None)
            return f"the formula ={text}"
        serial = self.dates.serial(entry) if isinstance(entry, str) else None
        if serial is not None and self.dates.format(cell.style) != "@":
            self.cells[place] = cell.holding(serial, prefix, s=str(self.dates.date_style(cell.style, serial)))
            return f"the date {entry}"
        value = entry.text if isinstance(entry, Exact) else entry
        if value is None or value == "":
            self.cells[place] = cell.holding(None, prefix)
            return "empty"
        _check(value, address(*place))
        self.cells[place] = cell.holding(value, prefix)
        return ("the text " if isinstance(value, str) else "") + spelled(value, self.dates, cell.style)

    def _make_way(self, cell: Cell) -> None:
        """Refuse a cell that cannot be set alone, and free what rests on its old formula."""
        place, prefix = (cell.row, cell.column), self.grid.prefix
        for noun, area in self._blocks[cell.row]:
            if area.holds(*place) and area.corner != place:
                raise OpendotError(
                    f"{address(*place)} is part of the {noun} {area}. Nothing was changed.",
                    f"Set {address(*area.corner)} instead.",
                )
        if not cell.formula:
            return
        self.book.drop_calculation_chain()
        texts = Texts()
        text, attributes = texts.of(cell)
        for noun, area in self._blocks[cell.row]:
            for member in area.places() if noun == _ARRAY and area.corner == place else ():
                self.cells[member] = self.grid.cell(*member).holding(None, prefix)
                self.edited.add(member)
        if attributes.get("t") == "shared" and text:
            for other in self.grid.formula_cells(SHARED):
                own, marks = texts.of(other)
                if marks.get("si") == attributes.get("si"):
                    element = formula_element(own, prefix, **{k: marks[k] for k in marks.keys() & {"ca"}})
                    self.cells[other.row, other.column] = other.holding(other.value, prefix, element)

    def finish(self, summary: str) -> tuple[bytes, str]:
        self.book.put(self.sheet, self.cells)
        edited = [(self.sheet, place) for place in self.edited]
        result = recalculate(
            self.book, edited, lambda: Book(io.BytesIO(self.data)).adopt(self.sheet.name, self.grid)
        )
        lines = [summary, *_report(result)]
        if self.book.package.relations(self.book.part, "pivotCacheDefinition"):
            lines.append("Pivot tables keep their figures until they are refreshed in a spreadsheet program.")
        return self.book.package.to_bytes(), "\n".join(lines)


def _check(value: str | float, cell: str) -> None:
    if isinstance(value, str):
        if len(value.encode("utf-16-le", "replace")) > 2 * _MAX_TEXT:
            raise OpendotError(f"The text for {cell} is past {_MAX_TEXT:,} characters. Nothing was changed.")
    elif isinstance(value, int) and len(str(abs(value)).rstrip("0")) > _MAX_DIGITS:
        raise OpendotError(
            f"A spreadsheet would round {value}, for {cell}, to {_MAX_DIGITS} digits. Nothing was changed.",
            "Pass it as a string to keep it as text.",
        )
    elif not abs(value) < math.nextafter(math.inf, 0):
        raise OpendotError(f"{cell} cannot hold the number {value}. Nothing was changed.")


def _report(result: Recalculated) -> list[str]:
    def listed(entries: list[str], total: int) -> str:
        return "; ".join(entries) + (f"; and {total - _LISTED:,} more." if total > _LISTED else ".")

    lines = []
    if result.changed:
        values = [f"{name} = {spelled(value)}" for name, value in islice(result.changed.items(), _LISTED)]
        lines.append(f"Recalculated: {listed(values, len(result.changed))}")
    if result.pending:
        causes = [f"{name} ({reason})" for name, reason in islice(result.pending.items(), _LISTED)]
        lines.append(
            f"Without a value until a spreadsheet program opens it: {listed(causes, len(result.pending))}"
        )
    return lines
