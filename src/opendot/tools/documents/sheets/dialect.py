"""Rewrites a formula so that the engine gives what a spreadsheet would.

Left alone, the engine compares and joins numbers at 17 digits where spreadsheets use 15, and gives a function
of one value, as in LEN(A1:A9), only the first of several.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from opendot.tools.documents.sheets.addresses import MAX_COLUMN, MAX_ROW, area_of
from opendot.tools.documents.sheets.references import RESIZES_RANGE, TOKEN, function_name

_ONE_VALUE_EACH = """
ABS CEILING CHAR CLEAN CODE CONCATENATE COS DATE DATEDIF DATEVALUE DAY DAYS EXACT EXP FIND FLOOR FV HOUR INT
ISBLANK ISERR ISERROR ISEVEN ISLOGICAL ISNA ISNONTEXT ISNUMBER ISODD ISOWEEKNUM ISTEXT LEFT LEN LN LOG LOG10
LOWER MID MINUTE MOD MONTH MROUND NOT NUMBERVALUE PMT POWER PROPER PV QUOTIENT REPLACE REPT RIGHT ROUND
ROUNDDOWN ROUNDUP SEARCH SECOND SIGN SIN SQRT SUBSTITUTE TAN TEXT TEXTAFTER TEXTBEFORE TIME TRIM TRUNC UNICHAR
UNICODE UPPER VALUE WEEKDAY WEEKNUM YEAR EDATE EOMONTH YEARFRAC
"""
_SINGLE_ARGUMENTS: dict[str, range] = {
    **dict.fromkeys(_ONE_VALUE_EACH.split(), range(255)),
    **dict.fromkeys(("MATCH", "XMATCH", "LOOKUP", "XLOOKUP", "RANK", "RANK.EQ"), range(1)),
    **dict.fromkeys(("VLOOKUP", "HLOOKUP"), range(0, 3, 2)),
    **dict.fromkeys(
        ("COUNTIF", "SUMIF", "AVERAGEIF", "LARGE", "SMALL", "PERCENTILE", "QUARTILE"), range(1, 2)
    ),
    **dict.fromkeys(("SUMIFS", "AVERAGEIFS", "MAXIFS", "MINIFS"), range(2, 255, 2)),
    "COUNTIFS": range(1, 255, 2),
    "INDEX": range(1, 3),
}
"""The positions at which a function takes one value, and is repeated when given several."""
_PASSES_ARRAYS_ON = {"IF", "IFERROR", "IFNA", "IFS", "CHOOSE", "SWITCH"}
_MAKES_AN_ARRAY = """
BYCOL BYROW CHOOSECOLS CHOOSEROWS DROP FILTER FREQUENCY HSTACK MAP MMULT SEQUENCE SORT SORTBY TAKE TEXTSPLIT
TOCOL TOROW TRANSPOSE UNIQUE VSTACK ANCHORARRAY
"""
_ARRAY_MAKERS = frozenset(_MAKES_AN_ARRAY.split())

_PIECE = re.compile(TOKEN.pattern + r"| <> | <= | >= | \{[^}]*\} | .", re.VERBOSE | re.DOTALL)
_LOOSEST_OPERATORS = {"=", "<>", "<", "<=", ">", ">=", "&"}
_LITERAL = re.compile(r"""\s*(?:"(?:[^"]|"")*"|[\d.]*)\s*""")
_ROUNDED = "LET(_n,{},IF(ISNUMBER(_n),ROUND(_n,14-INT(LOG10(ABS(_n)+1E-200))),_n))"
_MAX_LENGTH = 40_000  # the engine parses no more than about this
_Shape = tuple[int, int]
_ONE, _UNKNOWN = (1, 1), (MAX_ROW, MAX_COLUMN)


class _Term(NamedTuple):
    text: str
    shape: _Shape = _ONE


@dataclass
class Rewritten:
    text: str = ""
    on_arrays: bool = False
    """It calculates on whole ranges, as in SUM(A1:A9*2). In an ordinary formula Excel would take one cell."""
    complete: bool = True
    """False if a call would have to be written out too many times, so that `text` is of no use."""


def rewrite(formula: str) -> Rewritten:
    """`formula` has plain cells for all its references."""
    result = Rewritten(formula)
    if re.search("[=<>&:{(]", formula):
        result.text = ",".join(term.text for term in _arguments(_PIECE.finditer(formula), result))
    return result


def _arguments(pieces: Iterator[re.Match[str]], result: Rewritten) -> list[_Term]:
    """The expressions up to the bracket that closes this group."""
    arguments: list[_Term] = []
    terms: list[_Term] = []
    for piece in pieces:
        text = piece[0]
        if text == ")":
            break
        if text == ",":
            arguments.append(_expression(terms, result))
            terms = []
        elif text.endswith("("):
            terms.append(_call(text[:-1], _arguments(pieces, result), result))
        elif text.startswith("{"):
            rows = TOKEN.sub("0", text).split(";")
            terms.append(_Term(text, (len(rows), rows[0].count(",") + 1)))
        elif ":" in (piece["cells"] or "") and (area := area_of(piece["cells"])):
            terms.append(_Term(text, (area.bottom - area.top + 1, area.right - area.left + 1)))
        else:
            terms.append(_Term(text))
    return [*arguments, _expression(terms, result)]


def _expression(terms: list[_Term], result: Rewritten) -> _Term:
    if any(term.text == ":" for term in terms):
        terms = list(map(_anchored, terms))
    shape = _largest(terms)
    result.on_arrays |= shape != _ONE and sum(not term.text.isspace() for term in terms) > 1
    parts = [""]  # operands and operators, in turn
    for term in terms:
        if term.text in _LOOSEST_OPERATORS:
            parts += [term.text, ""]
        else:
            parts[-1] += term.text
    compares_text = "&" not in parts and any(part.startswith('"') for part in parts)
    if len(parts) > 1 and shape == _ONE and not compares_text:
        parts[::2] = [part if _LITERAL.fullmatch(part) else _ROUNDED.format(part) for part in parts[::2]]
    return _Term("".join(parts), shape)


def _call(stored: str, arguments: list[_Term], result: Rewritten) -> _Term:
    name, (first, *_) = function_name(stored), arguments
    if name in ("ROW", "COLUMN") and first.shape != _ONE and (area := area_of(first.text.rpartition("!")[2])):
        shape, start = ((first.shape[0], 1), area.top) if name == "ROW" else ((1, first.shape[1]), area.left)
        return _Term(f"SEQUENCE({shape[0]},{shape[1]},{start})", shape)
    if name in RESIZES_RANGE:
        arguments = [*arguments[:2], *map(_anchored, arguments[2:])]
    single = _SINGLE_ARGUMENTS.get(name, ())
    if arrays := {n: term for n, term in enumerate(arguments) if term.shape != _ONE and n in single}:
        return _repeated(stored, arguments, arrays, result)
    result.on_arrays |= name in _PASSES_ARRAYS_ON and first.shape != _ONE
    shape = _largest(arguments) if not name or name in _PASSES_ARRAYS_ON else _ONE
    text = f"{stored}({','.join(argument.text for argument in arguments)})"
    return _Term(text, _UNKNOWN if name in _ARRAY_MAKERS else shape)


def _anchored(term: _Term) -> _Term:
    """For a cell that stands for the start of a range.

    Down a fill, the engine reuses a result wherever the relative cells hold the same values.
    """

    def token(match: re.Match[str]) -> str:
        if not (cells := match["cells"]):
            return match[0]
        return (match["sheet"] or "") + re.sub(r"\$?([A-Za-z]+|\d+)", r"$\1", cells)

    return _Term(TOKEN.sub(token, term.text), term.shape)


def _repeated(stored: str, arguments: list[_Term], arrays: dict[int, _Term], result: Rewritten) -> _Term:
    """The call, written out for each element of its `arrays`."""
    rows, columns = shape = _largest(arrays.values())
    result.on_arrays = True
    each = 20 + sum(len(term.text) for n, term in enumerate(arguments) if n not in arrays)
    if rows * columns * each > _MAX_LENGTH:
        result.complete = False
        return _Term("", shape)

    def element(n: int, row: int, column: int) -> str:
        if n not in arrays:
            return arguments[n].text
        height, width = arrays[n].shape
        return f"INDEX(_v_{n},{min(row + 1, height)},{min(column + 1, width)})"

    def call(row: int, column: int) -> str:
        return f"{stored}({','.join(element(n, row, column) for n in range(len(arguments)))})"

    lines = [_stacked("HSTACK", [call(row, column) for column in range(columns)]) for row in range(rows)]
    bound = "".join(f"_v_{n},{term.text}," for n, term in arrays.items())
    return _Term(f"LET({bound}{_stacked('VSTACK', lines)})", shape)


def _stacked(function: str, items: list[str]) -> str:
    while len(items) > 1:  # a call takes 255 arguments at most
        items = [f"{function}({','.join(items[at : at + 200])})" for at in range(0, len(items), 200)]
    return items[0]


def _largest(terms: Collection[_Term]) -> _Shape:
    return max((term.shape[0] for term in terms), default=1), max(
        (term.shape[1] for term in terms), default=1
    )
