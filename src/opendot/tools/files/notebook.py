"""Keeps a Jupyter notebook whole. `read` shows its cells' code, but the file holds that code as JSON."""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from opendot.errors import OpendotError
from opendot.tools.files.match import Splice, applied, plan
from opendot.tools.files.text import NEWLINE

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_SOURCE = rf'"source"\s*:\s*({_STRING}|\[(\s*)(?:{_STRING}|\s*,\s*)*+(\s*)\])'
_TOKEN = re.compile(rf"{_SOURCE}|{_STRING}|[\[\]{{}}]")
_LIKENESSES: tuple[Callable[[str], str], ...] = (
    lambda code: NEWLINE.sub("\n", code),
    lambda code: " ".join(code.split()),
)
"""As in `plan`, line endings never matter, and spacing is forgiven only if nothing matches exactly."""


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
    cells = [(found, "".join(json.loads(found[1]))) for found in _sources(text) if old.strip()]
    for plain in _LIKENESSES:
        wanted = plain(old)
        if holding := [(found, code) for found, code in cells if wanted in plain(f"{code}\n")]:
            break
    if len(holding) > 1 and not every:
        raise OpendotError(
            f"old is in {len(holding)} cells. Nothing was changed.",
            "Add neighbouring lines to it, or set all.",
        )
    return [
        Splice(*found.span(1), _as_json(applied(code, plan(code, old, new, every, mask)), found))
        for found, code in holding
    ]


def _sources(text: str) -> Iterator[re.Match[str]]:
    """Those of the cells. Outputs and metadata may have a "source" too, which `read` does not show."""
    within: list[str] = []
    for token in _TOKEN.finditer(text):
        if token[1] and within == ["{", "[", "{"]:
            yield token
        elif (first := text[token.start()]) in "[{":
            within.append(first)
        elif first in "]}":
            within.pop()


def _as_json(code: str, before: re.Match[str]) -> str:
    """In the layout of the source that was there, whose unchanged lines keep their spelling."""
    if before[2] is None:
        return json.dumps(code, ensure_ascii=False)
    spellings = {json.loads(string): string for string in re.findall(_STRING, before[1])}
    lines = re.findall(r"[^\n]*\n|[^\n]+", code)
    strings = [spellings.get(line) or json.dumps(line, ensure_ascii=False) for line in lines]
    comma = next(iter(re.split(_STRING, before[1])[1:-1]), f",{before[2]}")
    return f"[{before[2]}{comma.join(strings)}{before[3]}]"
