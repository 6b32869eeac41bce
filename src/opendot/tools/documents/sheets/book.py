"""A workbook's structure: its sheets, names and tables."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO

from opendot.errors import OpendotError
from opendot.tools.documents.office.markup import UNWRITABLE, Markup, Splice, damaged, with_attributes
from opendot.tools.documents.office.package import Package
from opendot.tools.documents.sheets.addresses import Area, Place, parse_area
from opendot.tools.documents.sheets.cells import decoded, encoded
from opendot.tools.documents.sheets.grid import Grid

_SHEET_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.worksheet+xml"
_BAD_NAME = re.compile(r"[\[\]:*?/\\\x00-\x1f]|^'|'$|^\s*$|^history$", re.IGNORECASE)
# What XlsxWriter and openpyxl write. They calculate nothing, and XlsxWriter saves 0 for every result.
_LIBRARY_CALC_ID = "124519"
_BEFORE_CALC = ("sheets", "functionGroups", "externalReferences", "definedNames")


@dataclass(frozen=True, eq=False)
class Sheet:
    name: str
    part: str
    hidden: bool = False
    has_cells: bool = True
    """False for a chart or macro sheet."""


@dataclass(frozen=True)
class Table:
    name: str
    sheet: Sheet
    part: str
    area: Area
    header_rows: int
    total_rows: int
    columns: tuple[str, ...]
    formulas: tuple[str, ...]
    """What each calculated column holds, and "" for the others."""


class Book:
    def __init__(self, file: BinaryIO) -> None:
        self.package = Package(file)
        self.part = self.package.main("xl", "workbook")
        root = self.package.root(self.part)
        relations = {relation.id: relation for relation in self.package.relations(self.part)}
        self.sheets = []
        for entry in root.all("sheets", "sheet"):
            if relation := relations.get(entry.relation):
                hidden = entry.get("state", "visible") != "visible"
                name = decoded(entry.get("name"))
                self.sheets.append(Sheet(name, relation.target, hidden, relation.kind == "worksheet"))
        if not self.sheets:
            raise damaged("it has no sheets")
        self.by_name = {sheet.name.casefold(): sheet for sheet in self.sheets}

        scopes = {str(index): decoded(e.get("name")) for index, e in enumerate(root.all("sheets", "sheet"))}
        self.names = {
            (scopes.get(name.get("localSheetId"), ""), name.get("name").casefold()): name.text
            for name in root.all("definedNames", "definedName")
        }
        """Each defined name's formula, by the sheet it is local to (or "") and its name."""
        self.date1904 = any(element.flag("date1904") for element in root.all("workbookPr"))
        self.zeros_are_placeholders = any(
            element.get("calcId") == _LIBRARY_CALC_ID and element.flag("fullCalcOnLoad")
            for element in root.all("calcPr")
        )
        self._has_chain = any(relation.kind == "calcChain" for relation in relations.values())
        self._grids: dict[Sheet, Grid] = {}

    def sheet(self, name: str | None) -> Sheet:
        """The sheet of that name, or the first visible one."""
        usable = [sheet for sheet in self.sheets if sheet.has_cells]
        found = (
            self.by_name.get(name.casefold()) if name else min(usable, key=lambda s: s.hidden, default=None)
        )
        if not found or not found.has_cells:
            names = ", ".join(repr(sheet.name) for sheet in usable)
            raise OpendotError(f"There is no sheet of cells named {name!r}.", f"The sheets are: {names}.")
        return found

    def grid(self, sheet: Sheet) -> Grid:
        if sheet not in self._grids:
            self._grids[sheet] = Grid(self.package.read(sheet.part))
        return self._grids[sheet]

    def adopt(self, sheet: str, grid: Grid) -> "Book":
        """Spares unpacking a sheet that another `Book` of the same file has read."""
        if own := self.by_name.get(sheet.casefold()):
            self._grids[own] = grid
        return self

    def put(self, sheet: Sheet, cells: dict[Place, bytes], known: Collection[Splice] = ()) -> None:
        if cells or known:
            xml = self.grid(sheet).with_cells(cells, known)
            self.package.write(sheet.part, xml)
            self._grids[sheet] = Grid(xml, addressed=True)

    @cached_property
    def tables(self) -> dict[str, Table]:
        tables = {}
        for sheet in self.sheets:
            for relation in self.package.relations(sheet.part, "table"):
                root = self.package.root(relation.target)
                columns = root.all("tableColumns", "tableColumn")
                tables[root.get("displayName").casefold()] = Table(
                    root.get("displayName"),
                    sheet,
                    relation.target,
                    parse_area(root.get("ref")),
                    int(root.get("headerRowCount", "1")),
                    int(root.get("totalsRowCount", "0")),
                    tuple(decoded(column.get("name")) for column in columns),
                    tuple("".join(f.text for f in each.all("calculatedColumnFormula")) for each in columns),
                )
        return tables

    def table_at(self, sheet: Sheet, row: int, column: int) -> Table | None:
        return next((t for t in self.tables.values() if t.sheet is sheet and t.area.holds(row, column)), None)

    def add_sheet(self, name: str) -> Sheet:
        check_sheet_name(name)
        if name.casefold() in self.by_name:
            raise OpendotError(f"The workbook already has a sheet named {name!r}. Nothing was changed.")
        markup = Markup(self.package.read(self.part))
        root = markup.parse()
        entries = root.all("sheets", "sheet")
        number = max(int(entry.get("sheetId", "0")) for entry in entries) + 1
        parts = (f"xl/worksheets/sheet{n}.xml" for n in range(number, 2**20))
        sheet = Sheet(name, next(part for part in parts if part not in self.package))
        namespace = root.attributes[f"xmlns:{root.prefix}".rstrip(":")]
        relation = self.package.add(self.part, sheet.part, empty_sheet(namespace), "worksheet", _SHEET_TYPE)

        # The new entry starts as a copy of the last, which may declare the prefix of its own link.
        last = entries[-1]
        changes = {key: None for key in last.attributes if not key.startswith("xmlns")} | {
            "name": encoded(name),
            "sheetId": str(number),
            next(key for key in last.attributes if key.endswith(":id")): relation,
        }
        markup.insert_after(last, with_attributes(markup.opening(last).rstrip(b"/>") + b"/>", changes))
        self.package.write(self.part, markup.result())
        self.sheets.append(sheet)
        self.by_name[name.casefold()] = sheet
        return sheet

    def drop_calculation_chain(self) -> None:
        """For when a formula goes. Excel rebuilds this list of them when it is missing, but not when it is wrong."""
        if self._has_chain:
            self.package.remove(self.part, "calcChain")
            self._has_chain = False

    def ask_for_recalculation(self) -> None:
        """Have Excel calculate everything when it next opens the file."""
        markup = Markup(self.package.read(self.part))
        root = markup.parse()
        if settings := root.find("calcPr"):
            if settings.flag("fullCalcOnLoad"):
                return
            markup.update(settings, fullCalcOnLoad="1")
        else:
            before = [child for child in root.children if child.name in _BEFORE_CALC][-1]
            markup.insert_after(before, f'<{root.prefix}calcPr fullCalcOnLoad="1"/>'.encode())
        self.package.write(self.part, markup.result())


def check_sheet_name(name: str) -> None:
    if _BAD_NAME.search(name) or UNWRITABLE.search(name) or len(name.encode("utf-16-le", "replace")) > 62:
        raise OpendotError(
            f"Excel does not allow the sheet name {name!r}. Nothing was changed.",
            "Use 1 to 31 characters, none of [ ] : * ? / \\, no ' at either end, and not History.",
        )


def empty_sheet(namespace: str) -> bytes:
    declaration = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
    return (
        f'{declaration}<worksheet xmlns="{namespace}"><dimension ref="A1"/><sheetData/></worksheet>'.encode()
    )
