"""Calculates formulas with formualizer. It is asked for values only, and never writes the user's file."""

import io
import logging
import math
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import cache

import formualizer
import msgspec

from opendot.tools.documents.office.markup import escape, quote
from opendot.tools.documents.sheets.addresses import Area, column_letters, parse_area, quoted
from opendot.tools.documents.sheets.book import Book
from opendot.tools.documents.sheets.cells import Cell, Error, Value, column_pattern, pattern
from opendot.tools.documents.sheets.dialect import rewrite
from opendot.tools.documents.sheets.fills import Series
from opendot.tools.documents.sheets.formulas import Formula, results, runs

# Its other errors (#NAME?, #SPILL!, a cycle) may be gaps in the engine, so they count as no answer.
_ERRORS = {
    "Div": "#DIV/0!",
    "Na": "#N/A",
    "Num": "#NUM!",
    "Ref": "#REF!",
    "Value": "#VALUE!",
    "Null": "#NULL!",
}
_NEEDS_THE_PROGRAM = {"CELL", "INFO", "ISFORMULA", "FORMULATEXT"}
_FOLLOWED_IN_PART = {"INDIRECT", "ANCHORARRAY"}  # the engine gives #REF! for some valid references
_MAX_GROWTH = 20 * 2**20  # characters, in all, of formulas that are written out element by element
_FEW_COLUMNS = 64
_MAY_SPILL = re.compile(r"[:{#]|\w\(")
_SCHEMAS = "http://schemas.openxmlformats.org"
_RELATIONS = f"{_SCHEMAS}/officeDocument/2006/relationships"


class Outcome(msgspec.Struct, frozen=True):
    area: Area
    values: list[Value]
    """Row by row."""


@cache
def knows(function: str) -> bool:
    if function in _NEEDS_THE_PROGRAM:
        return False
    probe = formualizer.Workbook()
    probe.add_sheet("S")
    try:
        probe.set_formula("S", 1, 1, f"={function}(1)")
        value = probe.evaluate_cell("S", 1, 1)
    except formualizer.ExcelEvaluationError as error:
        return "#NAME?" not in str(error)
    return not (isinstance(value, dict) and value.get("kind") == "Name")


def syntax_error(text: str) -> str | None:
    try:
        formualizer.parse(f"={text}")
    except (formualizer.ParserError, formualizer.TokenizerError) as error:
        return str(error)
    return None


def calculate(
    book: Book, formulas: Iterable[Formula], plain: Callable[[Formula], str] | None = None
) -> dict[Formula, Outcome]:
    """Calculate these formulas, from the `plain` texts or their own. Any other cell counts as its saved value.

    A formula that has no answer is left out.
    """
    batches = list(_in_dialect(formulas, plain or (lambda each: each.fill.plain.at(each.cell.row))))
    if not batches:
        return {}
    data = _values_only(book, [run for run, _ in batches])
    try:
        settings = formualizer.EvaluationConfig()
        settings.date_system = "1904" if book.date1904 else "1900"
        engine = formualizer.Workbook.from_bytes(
            data, config=formualizer.WorkbookConfig(eval_config=settings, enable_changelog=False)
        )
        engine.set_temporal_egress("serial")
        for run, texts in batches:
            engine.set_formulas_batch(
                run[0].sheet.name, *run[0].area.corner, [[f"={text}"] for text in texts]
            )
        engine.evaluate_all()
        return dict(outcome for run, _ in batches for outcome in _outcomes(engine, run))
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException:  # a panic in Rust is not an Exception
        logging.getLogger(__name__).info("The formula engine failed", exc_info=True)
        return {}


def _in_dialect(
    formulas: Iterable[Formula], plain: Callable[[Formula], str]
) -> Iterator[tuple[list[Formula], list[str]]]:
    """Runs, with the texts for the engine. Those that would be too long for it are left out."""
    room, pending = _MAX_GROWTH, runs(formulas)[::-1]
    while pending and room > 0:
        run = pending.pop()
        top, bottom = run[0].cell.row, run[-1].cell.row
        first = rewrite(plain(run[0]))
        if top == bottom:
            if first.complete:
                room -= len(first.text) if first.on_arrays else 0
                yield run, [first.text]
            continue
        last = rewrite(plain(run[-1]))
        if not (first.on_arrays or last.on_arrays) and (
            series := Series.between(first.text, last.text, top, bottom)
        ):
            yield run, series.over(top, bottom)
        else:
            pending += ([formula] for formula in reversed(run))


def _outcomes(engine: formualizer.Workbook, run: list[Formula]) -> Iterator[tuple[Formula, Outcome]]:
    name, fill = run[0].sheet.name, run[0].fill
    may_spill = run[0].is_array or _MAY_SPILL.search(fill.plain.at(run[0].cell.row))
    column = f"{quoted(name)}!{column_letters(run[0].area.left)}"
    for formula in run:
        area = formula.area
        if may_spill:
            spill = engine.inspect_cell(f"{column}{area.top}", include_values=False).cell.spill
            if spill and spill.extent:
                area = parse_area(spill.extent.rpartition("!")[2])
            elif formula.is_array:
                area = Area(*area.corner, *area.corner)
        values: list[Value] = []
        for place in area.places():
            value = engine.get_value(name, *place)
            if isinstance(value, str) or (isinstance(value, (int, float)) and math.isfinite(value)):
                values.append(value)
            elif isinstance(value, dict) and value.get("kind") in _ERRORS:
                if value["kind"] == "Ref" and not _FOLLOWED_IN_PART.isdisjoint(fill.functions):
                    break
                values.append(Error(_ERRORS[value["kind"]]))
            elif value is None and not area.is_cell:
                values.append(0)
            else:
                break
        else:
            yield formula, Outcome(area, values)


def _values_only(book: Book, every: list[list[Formula]]) -> bytes:
    """A workbook of the saved values that these runs may read, and nothing else that could upset it."""
    fills = {run[0].fill for run in every}
    spans = {(run[0].sheet.name, run[0].area.left, run[0].area.right) for run in every} | {
        (each.sheet.name, each.area.left, each.area.right) for fill in fills for each in fill.references
    }
    needed = {name for name, _, _ in spans}
    anywhere = any(fill.anywhere for fill in fills)
    # LOOKUP stretches a short last range.
    spans_are_certain = not anywhere and not any("LOOKUP" in fill.functions for fill in fills)
    sheets = [sheet for sheet in book.sheets if sheet.has_cells and (anywhere or sheet.name in needed)]
    main = f"{_SCHEMAS}/spreadsheetml/2006/main"
    links = [("worksheet", f"worksheets/sheet{number}.xml") for number in range(len(sheets))]
    output, has_strings = io.BytesIO(), False
    with zipfile.ZipFile(output, "w") as archive:
        for sheet, (_, part) in zip(sheets, links, strict=True):
            grid = book.grid(sheet)
            xml = grid.xml
            own = [range(left, right + 1) for name, left, right in spans if name == sheet.name]
            if spans_are_certain and len(columns := {n for span in own for n in span}) <= _FEW_COLUMNS:
                xml = _only_columns(xml, grid.prefix, columns)
            # Old results would hide the new ones, or be in their way.
            xml = _without(
                xml, grid.prefix, [results(run)[1] for run in every if run[0].sheet.name == sheet.name]
            )
            has_strings = has_strings or b'"s"' in xml or b"'s'" in xml
            archive.writestr(f"xl/{part}", pattern("f", grid.prefix).sub(b"", xml))
        if has_strings and (strings := book.package.related(book.part, "sharedStrings")):
            archive.writestr("xl/sharedStrings.xml", book.package.read(strings))
            links.append(("sharedStrings", "sharedStrings.xml"))
        entries = "".join(
            f'<sheet name={quote(sheet.name)} sheetId="{number + 1}" r:id="r{number}"/>'
            for number, sheet in enumerate(sheets)
        )
        names = "".join(  # for INDIRECT
            f"<definedName name={quote(name)}>{escape(text)}</definedName>"
            for (scope, name), text in book.names.items()
            if anywhere and not scope
        )
        content = f"<sheets>{entries}</sheets><definedNames>{names}</definedNames>"
        archive.writestr(
            "xl/workbook.xml", f'<workbook xmlns="{main}" xmlns:r="{_RELATIONS}">{content}</workbook>'
        )
        archive.writestr("xl/_rels/workbook.xml.rels", _relationships(links))
        archive.writestr("_rels/.rels", _relationships([("officeDocument", "xl/workbook.xml")]))
    return output.getvalue()


def _only_columns(xml: bytes, prefix: str, columns: set[int]) -> bytes:
    """Loading is most of the engine's time. It goes by the cells' addresses, so one row can hold them all."""
    p = prefix.encode()
    end = xml.rfind(b"</%bc>" % p)
    if end < 0 or not (found := pattern("c", prefix).match(xml, xml.rfind(b"<%bc" % p, 0, end))):
        return xml
    kept = [cell[0] for cell in column_pattern(prefix, columns).finditer(xml, 0, found.end())]
    if (last := Cell.parse(found)).column not in columns:  # so that `A:A` is as long as it was
        kept.append(last.holding(0, prefix))
    head = xml[: xml.find(b"<%brow" % p)]
    return b"%b<%brow>%b</%brow></%bsheetData></%bworksheet>" % (head, p, b"".join(kept), p, p, p)


def _without(xml: bytes, prefix: str, areas: list[Area]) -> bytes:
    gone: set[bytes] = set()
    columns: set[int] = set()
    for top, left, bottom, right in areas:
        for column in range(left, right + 1):
            columns.add(column)
            gone.update(map(f"{column_letters(column)}%d".encode().__mod__, range(top, bottom + 1)))
    cells = column_pattern(prefix, columns if len(columns) <= _FEW_COLUMNS else ())
    return cells.sub(lambda cell: b"" if cell[1].upper() in gone else cell[0], xml) if gone else xml


def _relationships(links: list[tuple[str, str]]) -> str:
    entries = "".join(
        f'<Relationship Id="r{number}" Type="{_RELATIONS}/{kind}" Target="{target}"/>'
        for number, (kind, target) in enumerate(links)
    )
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{entries}</Relationships>'
