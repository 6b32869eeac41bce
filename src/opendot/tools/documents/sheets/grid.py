"""One sheet's XML in memory, and the splices that change its cells."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from opendot.tools.documents.office.markup import Splice, damaged, spliced, with_attributes
from opendot.tools.documents.sheets.addresses import MAX_COLUMN, Area, Place, address, area_of, column_number
from opendot.tools.documents.sheets.cells import (
    Cell,
    attributes_of,
    cells_in,
    formula_cells,
    pattern,
    prefix_of,
)

_FEW = 8


class Grid:
    """Never changes: `with_cells` gives the XML for the next one."""

    def __init__(self, xml: bytes, *, addressed: bool = False) -> None:
        self.prefix = prefix_of(xml)
        self.xml = xml if addressed else _addressed(xml, self.prefix)
        self._lookups = 0
        self._recent: tuple[int, dict[int, Cell]] = (0, {})

    @cached_property
    def _rows(self) -> dict[int, int]:
        """Where each row starts."""
        starts = re.finditer(rf"""<{self.prefix}row\s(?:[^>]*?\s)??r\s*=\s*["'](\d+)""".encode(), self.xml)
        return {int(start[1]): start.start() for start in starts}

    @cached_property
    def _numbers(self) -> list[int]:
        return sorted(self._rows)

    def _row(self, number: int) -> re.Match[bytes] | None:
        # For a few rows, searching is much quicker than listing them all.
        self._lookups += 1
        usual = f'<{self.prefix}row r="{number}"'.encode()
        start = self.xml.find(usual) if self._lookups <= _FEW else -1
        if start < 0 and (start := self._rows.get(number, -1)) < 0:
            return None
        if row := pattern("row", self.prefix).match(self.xml, start):
            return row
        raise damaged(f"row {number} does not end")

    def _tags(self, name: str) -> Iterator[dict[str, str]]:
        return (attributes_of(match[1]) for match in pattern(name, self.prefix).finditer(self.xml))

    def row(self, number: int) -> dict[int, Cell]:
        if self._recent[0] != number:
            row = self._row(number)
            cells = cells_in(row, number, self.prefix) if row else ()
            self._recent = number, {cell.column: cell for cell in cells}
        return self._recent[1]

    def cell(self, row: int, column: int) -> Cell:
        """The cell, or a blank one with the style of its row or column."""
        if cell := self.row(row).get(column):
            return cell
        match = self._row(row)
        own = attributes_of(match[1]) if match else {}
        styles = [own.get("s", "0")] if own.get("customFormat") in ("1", "true") else []
        styles += [style for first, last, style in self._column_styles if first <= column <= last]
        return Cell.blank(row, column, self.prefix, int(styles[0]) if styles else 0)

    @cached_property
    def _column_styles(self) -> list[tuple[int, int, str]]:
        return [
            (int(tag["min"]), int(tag["max"]), tag["style"]) for tag in self._tags("col") if "style" in tag
        ]

    def formula_cells(self, mark: str = "") -> Iterator[Cell]:
        return formula_cells(self.xml, self.prefix, mark)

    def used_rows(self) -> Iterator[int]:
        """The rows that hold more than formatting, from the last one up."""
        for number in reversed(self._numbers):
            if any(cell.value is not None or cell.formula for cell in self.row(number).values()):
                yield number

    def first_column(self) -> int:
        """The leftmost one that holds more than formatting."""
        filled = rf"""<{self.prefix}c\s(?:[^>]*?\s)??r=["']([A-Z]+)[^>]*[^/]>\s*<(?!/)"""
        first = None
        for cell in re.finditer(filled.encode(), self.xml):
            if (first := min(column_number(cell[1].decode()), first or MAX_COLUMN)) == 1:
                break
        return first or 1

    @cached_property
    def hidden_rows(self) -> list[int]:
        tags = re.findall(rf"""<{self.prefix}row\s[^>]*hidden=["'](?:1|true)[^>]*""".encode(), self.xml)
        return sorted(int(attributes_of(tag)["r"]) for tag in tags)

    @cached_property
    def merged(self) -> list[Area]:
        return [area for tag in self._tags("mergeCell") if (area := area_of(tag.get("ref", "")))]

    def with_cells(self, cells: Mapping[Place, bytes], known: Iterable[Splice] = ()) -> bytes:
        """`known` replaces other cells, whose place in this XML need not be looked up."""
        if not cells:
            return spliced(self.xml, known)
        by_row: dict[int, dict[int, bytes]] = defaultdict(dict)
        for (row, column), xml in sorted(cells.items()):
            by_row[row][column] = xml
        p = self.prefix.encode()
        xml = re.sub(rb"<%bsheetData\s*/>" % p, b"<%bsheetData></%bsheetData>" % (p, p), self.xml)
        end = xml.rfind(b"</%bsheetData>" % p)
        if end < 0:
            raise damaged("a sheet has no place for cells")
        splices = list(known)
        for number, new in by_row.items():
            if match := self._row(number):
                splices += self._row_splices(match, number, new)
            else:
                later = bisect_right(self._numbers, number)
                at = self._rows[self._numbers[later]] if later < len(self._numbers) else end
                splices.append((at, at, b'<%brow r="%d">%b</%brow>' % (p, number, b"".join(new.values()), p)))

        # Streaming readers stop where this element says that the sheet ends.
        if size := pattern("dimension", self.prefix).search(xml, 0, end):
            columns = [column for _, column in cells]
            written = Area(min(by_row), min(columns), max(by_row), max(columns))
            old = area_of(attributes_of(size[1]).get("ref", ""))
            if old and old.joined(written) != old:
                splices.append((*size.span(1), with_attributes(size[1], {"ref": str(old.joined(written))})))
        return spliced(xml, splices)

    def _row_splices(self, row: re.Match[bytes], number: int, new: dict[int, bytes]) -> list[Splice]:
        widened = with_attributes(row[1], {"spans": None})  # a hint that new cells would make wrong
        if row[2] is None:
            closing = f"</{self.prefix}row>".encode()
            return [(*row.span(), widened[:-2] + b">" + b"".join(new.values()) + closing)]
        spans = {cell.column: (cell.start, cell.end) for cell in cells_in(row, number, self.prefix)}
        splices = [] if new.keys() <= spans.keys() else [(*row.span(1), widened)]
        columns = sorted(spans)
        for column, xml in new.items():
            earlier = bisect_right(columns, column)
            at = spans[columns[earlier - 1]][1] if earlier else row.end(1)
            splices.append((*spans.get(column, (at, at)), xml))
        return splices


def _addressed(xml: bytes, prefix: str) -> bytes:
    """The sheet with an address on every row and cell. The format lets a writer leave them out."""
    if not re.search(rf"<{prefix}(?:c|row)(?! r=)(?=[\s/>])(?![^>]*\sr\s*=)".encode(), xml):
        return xml
    splices: list[Splice] = []
    number = 0
    for row in pattern("row", prefix).finditer(xml):
        number = int(attributes_of(row[1]).get("r", number + 1))
        splices.append((*row.span(1), with_attributes(row[1], {"r": str(number)})))
        for cell in cells_in(row, number, prefix):
            opening = with_attributes(cell.opening, {"r": address(number, cell.column)})
            splices.append((cell.start, cell.start + len(cell.opening), opening))
    return spliced(xml, splices)
