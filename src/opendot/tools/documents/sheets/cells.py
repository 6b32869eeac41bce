"""The XML of rows and cells.

A sheet can hold millions of them, so they are found by pattern, and only those in use are taken apart.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache

import msgspec

from opendot.tools.documents.office.markup import UNWRITABLE, damaged, escape, with_attributes
from opendot.tools.documents.sheets.addresses import address, column_letters, column_number


@dataclass(frozen=True)
class Error:
    code: str


Value = str | int | float | bool | Error

_ATTRIBUTE = re.compile(r"""\s([\w:]++)\s*+=\s*+(?:"([^"]*+)"|'([^']*+)')""")
_ADDRESS = re.compile(rb"""\sr\s*+=\s*+["'](?:([A-Za-z]{1,3})([0-9]+)|([^"']*+))["']""")
_ROOT = re.compile(rb"<(\w+:)?(?:worksheet|sst)\b")
_ENTITY = re.compile(r"<!\[CDATA\[(.*?)\]\]>|&#(x?)([0-9a-fA-F]+);|&(lt|gt|amp|quot|apos);", re.DOTALL)
_NAMED = {"lt": "<", "gt": ">", "amp": "&", "quot": '"', "apos": "'"}
_CODED = re.compile("_x([0-9A-Fa-f]{4})_")


@cache
def pattern(name: str, prefix: str = r"(?:\w+:)?") -> re.Pattern[bytes]:
    """Matches a whole element. The groups are its start tag, and its content or None."""
    tag = prefix + name
    return re.compile(rf"(<{tag}(?:\s[^>]*)?/?>)(?:(?<=/>)|(.*?)</{tag}>)".encode(), re.DOTALL)


def column_pattern(prefix: str, columns: Iterable[int]) -> re.Pattern[bytes]:
    """Matches a whole cell of one of these columns, or with none given of any. The group is its address."""
    names = sorted(map(column_letters, columns))
    letters = "|".join([*names, *map(str.lower, names)]) or "[A-Za-z]+"
    tag = rf"""<{prefix}c(?> r="|\s(?:[^>]*?\s)??r\s*=\s*["'])((?:{letters})\d+)[^>]*+>"""
    return re.compile(rf"{tag}(?:(?<=/>)|.*?</{prefix}c>)".encode(), re.DOTALL)


_FORMULA, _SAVED = pattern("f"), pattern("v")


def prefix_of(xml: bytes) -> str:
    root = _ROOT.search(xml)
    if not root:
        raise damaged("a sheet's part holds no sheet")
    return (root[1] or b"").decode()


def attributes_of(tag: bytes) -> dict[str, str]:
    return {name: one or other for name, one, other in _ATTRIBUTE.findall(tag.decode())}


_shared_attributes = lru_cache(maxsize=4096)(attributes_of)


def text_of(content: bytes | None) -> str:
    text = (content or b"").decode().replace("\r\n", "\n")
    return _ENTITY.sub(_character, text) if "&" in text or "<" in text else text


def _character(match: re.Match[str]) -> str:
    if match[3]:
        return chr(int(match[3], 16 if match[2] else 10))
    return _NAMED[match[4]] if match[4] else match[1]


def string_of(content: bytes) -> str:
    """The text of a shared or inline string: its runs, without the phonetic guides."""
    runs = pattern("t").findall(pattern("rPh").sub(b"", content))
    return decoded("".join(text_of(text) for _, text in runs))


def decoded(text: str) -> str:
    return _CODED.sub(lambda match: chr(int(match[1], 16)), text)


def encoded(text: str) -> str:
    """Text with what XML cannot hold spelled as `_x0001_`, the way Excel does."""
    text = re.sub("_(?=x[0-9A-Fa-f]{4}_)", "_x005F_", text)
    return UNWRITABLE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


class Cell(msgspec.Struct, frozen=True):
    row: int
    column: int
    opening: bytes
    content: bytes
    attributes: Mapping[str, str]
    """All but its address."""
    start: int = 0
    end: int = 0
    """Where it is in the XML that it came from."""

    @classmethod
    def parse(cls, match: re.Match[bytes], row: int = 0, column: int = 0) -> "Cell":
        """`row` and `column` are where it stands if it does not say."""
        opening, content = match.groups(b"")
        rest = opening
        if found := _ADDRESS.search(opening):
            letters, digits, other = found.groups()
            if other:
                raise damaged(f"a cell has the address {other.decode()!r}")
            if letters:
                row, column = int(digits), column_number(letters.decode())
            rest = opening.replace(found[0], b"")
        return cls(row, column, opening, content, _shared_attributes(rest), *match.span())

    @classmethod
    def blank(cls, row: int, column: int, prefix: str, style: int = 0) -> "Cell":
        styled = f' s="{style}"' if style else ""
        opening = f'<{prefix}c r="{address(row, column)}"{styled}/>'.encode()
        return cls(row, column, opening, b"", {"s": str(style)} if style else {})

    @property
    def style(self) -> int:
        return int(self.attributes.get("s") or 0)

    @property
    def formula(self) -> re.Match[bytes] | None:
        return _FORMULA.search(self.content)

    @property
    def string_index(self) -> int | None:
        """Its place in the shared strings, if that is where its text is."""
        saved = _SAVED.search(self.content) if self.attributes.get("t") == "s" else None
        return int(saved[2]) if saved and saved[2] else None

    @property
    def value(self) -> Value | None:
        """What is saved in it. For a shared string that is the index."""
        kind = self.attributes.get("t", "n")
        if kind == "inlineStr":
            return string_of(self.content) if self.content else None
        saved = _SAVED.search(self.content)
        if not saved:
            return None
        text = text_of(saved[2])
        if kind == "str":
            return decoded(text)
        if not text.strip():
            return None
        if kind in ("e", "d"):
            return Error(text) if kind == "e" else text
        if kind == "b":
            return text in ("1", "true")
        try:
            return int(text) if text.isdecimal() else float(text)
        except ValueError:
            raise damaged(f"the number in {address(self.row, self.column)} is {text!r}") from None

    def holding(
        self, value: Value | None, prefix: str, formula: bytes = b"", **attributes: str | None
    ) -> bytes:
        """The XML of this cell, with its style, and with a new value and `<f>` element."""
        p = prefix
        kind, content = None, ""
        if isinstance(value, str) and not formula:  # inline, so that the shared strings stay as they are
            text = escape(encoded(value))
            kind, content = "inlineStr", f'<{p}is><{p}t xml:space="preserve">{text}</{p}t></{p}is>'
        elif value is not None:
            kind, text = _spelled(value)
            content = f"<{p}v>{text}</{p}v>"
        opening = self.opening
        for name, new in {"t": kind, "vm": None, **attributes, **({} if formula else {"cm": None})}.items():
            if self.attributes.get(name) != new:
                opening = with_attributes(opening, {name: new})
        opening = opening.rstrip(b"/>")
        if not formula and not content:
            return opening + b"/>"
        return b"%b>%b%b</%bc>" % (opening, formula, content.encode(), p.encode())


def _spelled(value: Value) -> tuple[str | None, str]:
    if isinstance(value, Error):
        return "e", value.code
    if isinstance(value, str):
        return "str", escape(encoded(value))
    if isinstance(value, bool):
        return "b", str(int(value))
    return None, repr(value).removesuffix(".0")


def formula_element(text: str, prefix: str, **attributes: str) -> bytes:
    return with_attributes(f"<{prefix}f>".encode(), attributes) + f"{escape(text)}</{prefix}f>".encode()


def cells_in(row: re.Match[bytes], number: int, prefix: str) -> Iterator[Cell]:
    column = 0
    for match in pattern("c", prefix).finditer(row.string, row.end(1), row.end()):
        cell = Cell.parse(match, number, column + 1)
        column = cell.column
        yield cell


def formula_cells(xml: bytes, prefix: str, mark: str = "") -> Iterator[Cell]:
    """The cells that have an `<f>` element whose start tag matches `mark`."""
    opening, cells = f"<{prefix}c".encode(), pattern("c", prefix)
    for found in re.finditer(rf"<{prefix}f(?=[\s/>]){mark}".encode(), xml):
        match = cells.match(xml, xml.rfind(opening, 0, found.start()))
        if match and match.end() > found.start():
            yield Cell.parse(match)
