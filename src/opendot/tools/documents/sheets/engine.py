"""Calculates formulas with formualizer. It is asked for values only, and never writes the user's file."""

import io
import logging
import math
import re
import zipfile
from collections.abc import Collection
from functools import cache

import formualizer
import msgspec

from opendot.tools.documents.office.markup import escape, quote
from opendot.tools.documents.sheets.addresses import Area, address, column_letters, parse_area, quoted
from opendot.tools.documents.sheets.book import Book
from opendot.tools.documents.sheets.cells import Error, Value, pattern
from opendot.tools.documents.sheets.dialect import rewrite
from opendot.tools.documents.sheets.formulas import Formula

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


def calculate(book: Book, formulas: dict[Formula, str]) -> dict[Formula, Outcome]:
    """Calculate these formulas, from the given texts. Every other cell counts as its saved value.

    A formula that has no answer is left out.
    """
    if not formulas:
        return {}
    texts, room = {}, _MAX_GROWTH
    for formula, text in formulas.items():
        if room > 0 and (rewritten := rewrite(text)).complete:
            texts[formula] = rewritten.text
            room -= len(rewritten.text) if rewritten.on_arrays else 0
    data = _values_only(book, texts)
    try:
        settings = formualizer.EvaluationConfig()
        settings.date_system = "1904" if book.date1904 else "1900"
        engine = formualizer.Workbook.from_bytes(
            data, config=formualizer.WorkbookConfig(eval_config=settings, enable_changelog=False)
        )
        engine.set_temporal_egress("serial")
        for formula, text in texts.items():
            engine.set_formula(formula.sheet.name, *formula.area.corner, f"={text}")
        engine.evaluate_all()
        return {formula: outcome for formula in texts if (outcome := _outcome(engine, formula))}
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException:  # a panic in Rust is not an Exception
        logging.getLogger(__name__).info("The formula engine failed", exc_info=True)
        return {}


def _outcome(engine: formualizer.Workbook, formula: Formula) -> Outcome | None:
    name, area = formula.sheet.name, formula.area
    if formula.is_array or _MAY_SPILL.search(formula.reads.text):
        corner = f"{quoted(name)}!{address(*area.corner)}"
        spill = engine.inspect_cell(corner, include_values=False).cell.spill
        area = parse_area((spill.extent if spill and spill.extent else corner).rpartition("!")[2])
    values: list[Value] = []
    for place in area.places():
        value = engine.get_value(name, *place)
        if isinstance(value, dict) and value.get("kind") in _ERRORS:
            if value["kind"] == "Ref" and not _FOLLOWED_IN_PART.isdisjoint(formula.reads.functions):
                return None
            values.append(Error(_ERRORS[value["kind"]]))
        elif isinstance(value, str) or (isinstance(value, int | float) and math.isfinite(value)):
            values.append(value)
        elif value is None and not area.is_cell:
            values.append(0)
        else:
            return None
    return Outcome(area, values)


def _values_only(book: Book, formulas: Collection[Formula]) -> bytes:
    """A workbook of the saved values that these formulas may read, and nothing else that could upset it."""
    spans = {
        (sheet.name, area.left, area.right)
        for each in formulas
        for sheet, area in ((each.sheet, each.area), *each.reads.areas)
    }
    needed = {name for name, _, _ in spans}
    anywhere = any(formula.reads.anywhere for formula in formulas)
    # LOOKUP stretches a short last range.
    spans_are_certain = not anywhere and not any("LOOKUP" in each.reads.functions for each in formulas)
    sheets = [sheet for sheet in book.sheets if sheet.has_cells and (anywhere or sheet.name in needed)]
    main = f"{_SCHEMAS}/spreadsheetml/2006/main"
    links = [("worksheet", f"worksheets/sheet{number}.xml") for number in range(len(sheets))]
    output, has_strings = io.BytesIO(), False
    with zipfile.ZipFile(output, "w") as archive:
        for sheet, (_, part) in zip(sheets, links, strict=True):
            grid = book.grid(sheet)
            # An array's old results would be in the way of its new ones.
            arrays = [each.area for each in formulas if each.is_array and each.sheet.name == sheet.name]
            xml = grid.with_cells({place: b"" for area in arrays for place in area.places()})
            own = [range(left, right + 1) for name, left, right in spans if name == sheet.name]
            if spans_are_certain and sum(map(len, own)) <= _FEW_COLUMNS:
                columns = {column for span in own for column in span}
                xml = _only_columns(xml, grid.prefix, columns)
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
    """Loading is most of the engine's time. The last row stays whole, so that `A:A` is as long as it was."""
    last = xml.rfind(f"<{prefix}row ".encode(), 0, max(xml.rfind(f"<{prefix}v>".encode()), 0))
    kept = "|".join(map(column_letters, columns))
    other = rf'<{prefix}c r="(?!(?:{kept})\d)[^>]*+(?<!/)><{prefix}v>[^<]*+</{prefix}v></{prefix}c>'
    return re.sub(f"{other}(?:{other})*+".encode(), b"", xml[:last]) + xml[last:] if last > 0 else xml


def _relationships(links: list[tuple[str, str]]) -> str:
    entries = "".join(
        f'<Relationship Id="r{number}" Type="{_RELATIONS}/{kind}" Target="{target}"/>'
        for number, (kind, target) in enumerate(links)
    )
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{entries}</Relationships>'
