"""Turns a formula as people type it into the form that a workbook stores."""

import re

from opendot.errors import OpendotError
from opendot.tools.documents.office.markup import UNWRITABLE
from opendot.tools.documents.sheets import engine
from opendot.tools.documents.sheets.book import Book, Sheet
from opendot.tools.documents.sheets.dialect import rewrite
from opendot.tools.documents.sheets.references import TOKEN, function_name, resolve

# Without its prefix, Excel shows #NAME? for a function that is newer than the 2007 format.
_NEWER = """
ACOT ACOTH AGGREGATE ANCHORARRAY ARABIC ARRAYTOTEXT BASE BITAND BITLSHIFT BITOR BITRSHIFT BITXOR BYCOL BYROW
CHOOSECOLS CHOOSEROWS COMBINA CONCAT COT COTH CSC CSCH DAYS DECIMAL DROP ENCODEURL EXPAND FILTERXML
FORMULATEXT GAMMA GAUSS GROUPBY HSTACK IFNA IFS IMAGE IMCOSH IMCOT IMCSC IMCSCH IMSEC IMSECH IMSINH IMTAN
ISFORMULA ISOMITTED ISOWEEKNUM LAMBDA LET MAKEARRAY MAP MAXIFS MINIFS MUNIT NUMBERVALUE PDURATION PERCENTOF
PERMUTATIONA PHI PIVOTBY RANDARRAY REDUCE REGEXEXTRACT REGEXREPLACE REGEXTEST RRI SCAN SEC SECH SEQUENCE
SHEET SHEETS SINGLE SORTBY SWITCH TAKE TEXTAFTER TEXTBEFORE TEXTJOIN TEXTSPLIT TOCOL TOROW TRIMRANGE UNICHAR
UNICODE UNIQUE VALUETOTEXT VSTACK WEBSERVICE WRAPCOLS WRAPROWS XLOOKUP XMATCH XOR
"""
_PREFIXES = dict.fromkeys(_NEWER.split(), "_xlfn.") | dict.fromkeys(("FILTER", "SORT"), "_xlfn._xlws.")
_OLD_DOTTED = {"ERROR.TYPE", "ISO.CEILING", "NETWORKDAYS.INTL", "WORKDAY.INTL"}
_MAX_LENGTH = 8192


def stored_form(book: Book, sheet: Sheet, row: int, column: int, typed: str) -> tuple[str, bool]:
    """The text to store, and whether it calculates on whole ranges and so must be an array formula."""
    text = typed.strip().removeprefix("=")
    bare = re.sub(r"\{[^}]*\}", "", TOKEN.sub("0", text))
    without_tables = TOKEN.sub(lambda match: match[0] if match["items"] is None else "A1", text)
    problem = "arguments are separated by commas" if ";" in bare else engine.syntax_error(without_tables)
    if not text or len(text) > _MAX_LENGTH or UNWRITABLE.search(text):
        problem = f"a formula has 1 to {_MAX_LENGTH} printable characters"
    if problem:
        raise OpendotError(f"{typed!r} is not a valid formula: {problem}. Nothing was changed.")

    has_variables = any(function_name(m["function"] or "") in ("LET", "LAMBDA") for m in TOKEN.finditer(text))
    known = {"true", "false", *book.tables, *(name for _, name in book.names)}
    table = book.table_at(sheet, row, column)

    def stored(match: re.Match[str]) -> str:
        if match["function"]:
            name = function_name(match["function"])
            dotted = "." in name and name not in _OLD_DOTTED and engine.knows(name)
            prefix = "_xlfn." if dotted else _PREFIXES.get(name)
            return f"{prefix}{name}(" if prefix else match[0]
        if match["items"] is not None:
            items = match["items"]
            if items.startswith("@"):
                columns = items[1:] if items.startswith("@[") else f"[{items[1:]}]"
                items = f"[#This Row],{columns}" if items[1:] else "#This Row"
            return f"{match['table'] or (table.name if table else '')}[{items}]"
        if has_variables and match["name"] and match["name"].casefold() not in known:
            return "_xlpm." + match["name"].removeprefix("_xlpm.")
        if match["cells"] and text.startswith("#", match.end()):
            return f"_xlfn.ANCHORARRAY({match[0]}\0"
        return match[0]

    text = TOKEN.sub(stored, text).replace("\0#", ")")
    reads = resolve(book, sheet, row, column, text)
    if reads.unknown and not re.match(r"'?\[\d+\]", reads.unknown):
        raise OpendotError(f"The workbook has nothing called {reads.unknown}. Nothing was changed.")
    return text, "SUMPRODUCT" not in reads.functions and not table and rewrite(reads.text).on_arrays
