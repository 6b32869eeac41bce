"""Dates in a workbook: a number of days, in a cell whose style shows it as a date."""

import datetime
import re
from functools import cached_property

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900, from_excel, to_excel

from opendot.errors import OpendotError
from opendot.tools.documents.office.markup import Markup, with_attributes
from opendot.tools.documents.sheets.book import Book

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,3})?)?)?", re.ASCII)
_DATE_FORMAT, _DATE_TIME_FORMAT = 14, 22  # built in, and shown in the reader's own locale
_ASIAN_DATE_FORMATS = dict.fromkeys((*range(27, 37), *range(50, 59)), "yyyy-mm-dd")
_STYLES_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.styles+xml"
_PLAIN_STYLES = (
    b'<styleSheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main">'
    b'<fonts count="1"><font><sz val="11"/><name val="Calibri"/></font></fonts>'
    b'<fills count="2"><fill><patternFill patternType="none"/></fill>'
    b'<fill><patternFill patternType="gray125"/></fill></fills><borders count="1"><border/></borders>'
    b'<cellXfs count="1"><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/></cellXfs></styleSheet>'
)


class Dates:
    def __init__(self, book: Book) -> None:
        self._book = book
        self._epoch = CALENDAR_MAC_1904 if book.date1904 else CALENDAR_WINDOWS_1900
        self._dated: dict[tuple[int, int], int] = {}

    @cached_property
    def _formats(self) -> list[str]:
        """Each style's number format."""
        part = self._book.package.related(self._book.part, "styles")
        if not part:
            return []
        root = self._book.package.root(part)
        own = {int(each.get("numFmtId")): each.get("formatCode") for each in root.all("numFmts", "numFmt")}
        codes = {**_ASIAN_DATE_FORMATS, **BUILTIN_FORMATS, **own}
        return [codes.get(int(style.get("numFmtId", "0")), "General") for style in root.all("cellXfs", "xf")]

    def format(self, style: int) -> str:
        return self._formats[style] if style < len(self._formats) else "General"

    def shown(self, number: float, style: int) -> str | None:
        """The ISO date, time or duration that the number stands for in this style, if it does."""
        code = self.format(style)
        if number < 0 or code == "General" or not is_date_format(code):
            return None
        try:
            if is_timedelta_format(code):
                minutes, seconds = divmod(round(number * 86400), 60)
                return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
            return str(from_excel(number, self._epoch)).removesuffix(" 00:00:00")
        except (OverflowError, ValueError):
            return None

    def serial(self, text: str) -> float | None:
        """The number for an ISO date. None for other text, and for a day before the calendar starts."""
        if not _ISO.fullmatch(text):
            return None
        try:
            moment = datetime.datetime.fromisoformat(text)
        except ValueError:
            return None
        serial: float = to_excel(moment, self._epoch)  # type: ignore[no-untyped-call]
        return serial if moment.year >= (1904 if self._book.date1904 else 1900) else None

    def date_style(self, style: int, serial: float) -> int:
        """`style` if it shows dates, or else one just like it that does, added if need be."""
        wanted = _DATE_TIME_FORMAT if serial % 1 else _DATE_FORMAT
        if (style, wanted) not in self._dated:
            shows_dates = is_date_format(self.format(style))
            self._dated[style, wanted] = style if shows_dates else self._add_style(style, wanted)
        return self._dated[style, wanted]

    def _add_style(self, style: int, number_format: int) -> int:
        package, book = self._book.package, self._book.part
        if not (part := package.related(book, "styles")):
            package.add(book, part := "xl/styles.xml", _PLAIN_STYLES, "styles", _STYLES_TYPE)
        markup = Markup(package.read(part))
        styles = markup.parse().find("cellXfs")
        if not styles or style >= len(styles.children):
            raise OpendotError("The workbook lacks the cell's style, so it cannot show a date there.")
        opening, source = markup.opening(styles.children[style]), markup.source(styles.children[style])
        changes = {"numFmtId": str(number_format), "applyNumberFormat": "1"}
        dated = with_attributes(opening, changes) + source[len(opening) :]
        existing = [markup.source(each) for each in styles.children]
        if dated in existing:
            return existing.index(dated)
        markup.update(styles, dated, count=str(len(existing) + 1))
        package.write(part, markup.result())
        return len(existing)
