"""Keeps a Jupyter notebook whole. `read` shows its cells' code, but the file holds that code as JSON."""

import codecs
import json
import re
from collections.abc import Callable
from pathlib import Path

import msgspec

from opendot.errors import OpendotError
from opendot.tools.files.match import Splice, applied, plan

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_SOURCE = re.compile(rf'"source"\s*:\s*({_STRING}|\[(\s*)(?:{_STRING}|\s*,\s*)*+(\s*)\])')


class _Notebook(msgspec.Struct):
    cells: list[msgspec.Raw]


def cells_of(data: bytes) -> list[msgspec.Raw]:
    """Each cell's JSON, not yet decoded: plots make notebooks large. Raises `ValueError`."""
    return msgspec.json.decode(data.removeprefix(codecs.BOM_UTF8), type=_Notebook).cells


def is_notebook(path: Path, data: bytes) -> bool:
    """Whether it is a whole one. A damaged one is plain text, so that it can be mended."""
    if path.suffix.lower() != ".ipynb":
        return False
    try:
        cells_of(data)
    except ValueError:
        return False
    return True


def plan_in_cells(text: str, old: str, new: str, every: bool, mask: Callable[[str], str]) -> list[Splice]:
    """As `plan`, for the code as `read` shows it. Empty if no cell holds `old`."""
    cells = [(found, "".join(json.loads(found[1]))) for found in _SOURCE.finditer(text)]
    holding = [(found, code) for found, code in cells if old.strip() and old in f"{code}\n"]
    if len(holding) > 1 and not every:
        raise OpendotError(
            f"old is in {len(holding)} cells. Nothing was changed.",
            "Add neighbouring lines to it, or set all.",
        )
    return [
        Splice(*found.span(1), _as_json(applied(code, plan(code, old, new, every, mask)), found))
        for found, code in holding
    ]


def _as_json(code: str, before: re.Match[str]) -> str:
    """In the layout of the source that was there, whose unchanged lines keep their spelling."""
    if before[2] is None:
        return json.dumps(code, ensure_ascii=False)
    spellings = {json.loads(string): string for string in re.findall(_STRING, before[1])}
    lines = re.findall(r"[^\n]*\n|[^\n]+", code)
    strings = [spellings.get(line) or json.dumps(line, ensure_ascii=False) for line in lines]
    return f"[{before[2]}{f',{before[2]}'.join(strings)}{before[3]}]"
