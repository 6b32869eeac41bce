"""The tools for Office files. Their libraries load when one is called."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from opendot.errors import OpendotError
from opendot.phrases import count
from opendot.tools.collector import held_off
from opendot.tools.documents.sheets.entries import Entry, Exact
from opendot.tools.extras import require
from opendot.tools.files.changing import change
from opendot.tools.files.text import open_regular
from opendot.tools.tool import Context, Result, tool

WORKBOOKS = (".xlsx", ".xlsm", ".xltx", ".xltm")
DOCUMENTS = (".docx", ".docm", ".dotx")
PRESENTATIONS = (".pptx", ".pptm", ".ppsx", ".potx")
SHEET_LIBRARIES = ("openpyxl", "formualizer")

_SIZE_LIMIT = 2**30
_ABOUT_SHEETS = r"(?i)\.xl[st][xm]\b|\b(excel|spreadsheets?|workbooks?|worksheets?)\b"
_ABOUT_TEXT = r"(?i)\.(do[ct][xm]|p(pt|ps|ot)[xm])\b|\b(word (document|file)s?|powerpoint|slide deck)\b"
_Sheet = Annotated[str | None, "Default: the first"]
_Rows = Annotated[
    list[list[Entry]],
    'Numbers as numbers, dates as "2025-01-31", formulas as {"formula": "=A1*2"}; other strings stay text',
]


@tool(effect="read", through_workspace=True, relevant=_ABOUT_SHEETS)
def read_sheet(
    context: Context, path: str, sheet: _Sheet = None, range: Annotated[str | None, "Such as A1:D50"] = None
) -> Result:
    """Read the values and formulas of a workbook's sheet."""
    _load_sheets(path)
    from opendot.tools.documents.sheets import reading

    with open_regular(context.workspace.readable(path, caller=context.caller)) as file:
        return reading.read_range(context, file, sheet, range)


@tool(effect="change", through_workspace=True, relevant=_ABOUT_SHEETS)
def edit_cell(
    context: Context,
    path: str,
    cell: Annotated[str, "Such as B2"],
    value: Annotated[
        str | int | float | bool | None,
        'A number as a number, a date as "2025-01-31", "" to clear; other strings stay text',
    ],
    sheet: _Sheet = None,
    kind: Annotated[Literal["formula", "text"] | None, "Store `value` as exactly this"] = None,
) -> str:
    """Set one cell of a workbook. The rest of the file is kept, and formulas are recalculated."""
    _load_sheets(path)
    from opendot.tools.documents.sheets import editing

    entry = Exact(**{kind: str(value)}) if kind and value is not None else value
    summary = f"set {f'{sheet}!' if sheet else ''}{cell} in {path}"
    return _change(
        context, path, summary, lambda data: editing.edit_cell(_held(data, path), cell, entry, sheet)
    )


@tool(effect="change", through_workspace=True, relevant=_ABOUT_SHEETS)
def append_rows(context: Context, path: str, rows: _Rows, sheet: _Sheet = None) -> str:
    """Add rows below a sheet's last row, from its first used column. They extend a table that ends there."""
    _load_sheets(path)
    from opendot.tools.documents.sheets import editing

    summary = f"append {count(len(rows), 'row')} to {path}"
    return _change(context, path, summary, lambda data: editing.append_rows(_held(data, path), rows, sheet))


@tool(effect="change", through_workspace=True, relevant=_ABOUT_SHEETS)
def create_sheet(context: Context, path: str, name: str, rows: _Rows | None = None) -> str:
    """Add a sheet to a workbook. An .xlsx file that does not exist is created."""
    _load_sheets(path)
    from opendot.tools.documents.sheets import editing

    def edit(data: bytes | None) -> tuple[bytes, str]:
        return editing.create_sheet(
            data if path.lower().endswith(".xlsx") else _held(data, path), name, rows or ()
        )

    return _change(context, path, f"add the sheet {name} to {path}", edit)


@tool(effect="change", through_workspace=True, relevant=_ABOUT_TEXT)
def replace_text(
    context: Context,
    path: str,
    old: Annotated[str, "Exact text within one paragraph"],
    new: str,
    all: Annotated[bool, "Replace every occurrence"] = False,
) -> str:
    """Replace text in a Word document or a presentation, keeping its formatting."""
    slides = _suffix(path, (*DOCUMENTS, *PRESENTATIONS)) in PRESENTATIONS
    from opendot.tools.documents.office import replacing

    def edit(data: bytes | None) -> tuple[bytes, str]:
        changed, times = replacing.replace_text(_held(data, path), old, new, slides=slides, every=all)
        return changed, f"Replaced {count(times, 'occurrence')} in {path}."

    return _change(context, path, f"replace text in {path}", edit)


def _change(
    context: Context, path: str, summary: str, edit: Callable[[bytes | None], tuple[bytes, str]]
) -> str:
    report = ""

    def content(current: bytes | None) -> bytes:
        nonlocal report
        with held_off():
            changed, report = edit(current)
        return changed

    # The report and the errors tell of the file's content, so the edit must be allowed to read it too.
    real = context.workspace.readable(path, caller=context.caller)
    change(context, path, summary, content, _SIZE_LIMIT)
    # Word drops up to two characters of a long name to make room for its mark.
    marks = (f".~lock.{real.name}#", *(f"~${real.name[cut:]}" for cut in range(3)))
    if any(os.path.lexists(real.parent / mark) for mark in marks):
        report += (
            "\nIt seems to be open in an Office program. Tell the user: saving it there loses this edit."
        )
    return report


def _load_sheets(path: str) -> None:
    _suffix(path, WORKBOOKS)
    for module in SHEET_LIBRARIES:
        require(module, "office")


def _suffix(path: str, suffixes: tuple[str, ...]) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in suffixes:
        raise OpendotError(f"This tool is for {', '.join(suffixes)} files, and {path} is not one.")
    return suffix


def _held(data: bytes | None, path: str) -> bytes:
    if data is None:
        raise OpendotError(f"{path} does not exist.")
    return data
