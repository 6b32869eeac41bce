"""Markdown as lines of a given width.

Textual's own Markdown makes a widget of every paragraph, which a long session cannot afford. Here the lines come
in parts, and reading can go on from any part, also in the middle of a list, a table or a block of code.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import zip_longest
from typing import ClassVar, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from textual.content import Content
from textual.highlight import HighlightTheme, highlight

from opendot.tui.text import ACCENT, BLANK, FAINT, MUTED, cut, led, plain, styled, wrapped

_MARKS = {"strong": "bold", "em": "italic", "s": "strike", "link": "underline"}
_SHORT_RUN, _LONG_RUN = 8, 60
_LONG_PARAGRAPH = _LONG_TABLE = 20
_LONGEST_HIGHLIGHTED = 1000
_OPENING_LINES = {"fence": 2, "table": 2, "paragraph": _LONG_PARAGRAPH + 1}


class Outer(NamedTuple):
    """A block that has several parts. Its `opening` lines of the source put the parser inside it."""

    opening: range
    type: str
    columns: tuple[int, ...] = ()


class Part(NamedTuple):
    """A block, item, row or run of code. It starts at `line` of the source, `inside` blocks that began earlier."""

    line: int
    lines: list[Content]
    inside: tuple[Outer, ...] = ()


class _Colours(HighlightTheme):
    # Code that is still arriving is full of errors.
    STYLES: ClassVar = {  # type: ignore[misc]
        token: style.replace(" underline", "")
        for token, style in HighlightTheme.STYLES.items()
        if "Error" not in token and token != ("Name",)
    }


@cache
def _parser(*without: str) -> MarkdownIt:
    # Without references, a link's definition stays in sight instead of being dropped.
    return MarkdownIt("js-default", {"maxNesting": 20}).disable(["reference", *without])


class Document:
    """`source` is its lines, which may only be added to, until it is `finished`."""

    def __init__(self) -> None:
        self.source = [""]
        self.finished = False
        self._start = 0
        self._read: list[int] = []
        """The lines of the source that the parser was given."""
        # What a later reading needs from the lines that it skips, by a block's line and depth.
        self._numbers: dict[tuple[int, int], int] = {}
        self._widest: dict[tuple[int, int], list[int]] = {}

    def parts(self, width: int, start: Part) -> list[Part]:
        """From `start` on, which an earlier call gave. They hold only if the first is still placed as that is."""
        skipped = {line for outer in start.inside for line in outer.opening if line < start.line}
        if skipped:
            starts = (*(outer.opening.start for outer in start.inside[1:]), start.line)
            skipped |= {line - 1 for line in starts if line and not self.source[line - 1].strip("> \t\r")}
        self._start, self._read = start.line, [*sorted(skipped), *range(start.line, len(self.source))]
        tokens = _parser("inline").parse(plain("\n".join(self.source[line] for line in self._read)))
        parts = (part for node in SyntaxTreeNode(tokens).children for part in self._block(node, width))
        return [part for part in parts if part.line >= start.line]

    def _line(self, node: SyntaxTreeNode, further: int = 0) -> int:
        assert node.map
        return self._read[node.map[0] + further]

    def _within(
        self, node: SyntaxTreeNode, parts: Iterable[Part], columns: tuple[int, ...] = ()
    ) -> Iterator[Part]:
        line, rest = self._line(node), iter(parts)
        outer = Outer(range(line, line + _OPENING_LINES.get(node.type, 1)), node.type, columns)
        yield Part(line, next(rest, Part(line, [BLANK])).lines)
        yield from (Part(part.line, part.lines, (outer, *part.inside)) for part in rest)

    def _block(self, node: SyntaxTreeNode, width: int) -> Iterator[Part]:
        width = max(width, 8)
        parts: Iterable[Part]
        match node.type:
            case "heading":
                style = f"bold {ACCENT}" if node.tag in ("h1", "h2") else "bold"
                parts = [Part(0, _paragraph(node.children[0].content, style, width))]
            case "fence" | "code_block":
                parts = self._code(node, width)
            case "blockquote":
                return self._quote(node, width)
            case "bullet_list" | "ordered_list":
                parts = self._items(node, width)
            case "table":
                return self._table(node, width)
            case "hr":
                parts = [Part(0, [styled("─" * width, FAINT)])]
            case _:
                source = node.children[0].content if node.children else node.content
                pieces = source.split("\n") if source.count("\n") > _LONG_PARAGRAPH else [source]
                parts = (
                    Part(self._line(node, index), _paragraph(piece.strip(), "", width))
                    for index, piece in enumerate(pieces)
                )
        return self._within(node, parts)

    def _quote(self, node: SyntaxTreeNode, width: int) -> Iterator[Part]:
        bar = styled("▎ ", FAINT)
        parts = (part for child in node.children for part in self._block(child, width - 2))
        spaced = (
            part._replace(lines=[BLANK, *part.lines]) if index and not part.inside else part
            for index, part in enumerate(parts)
        )
        for part in self._within(node, spaced):
            yield part._replace(lines=led([line.stylize_before(MUTED) for line in part.lines], bar, bar))

    def _items(self, node: SyntaxTreeNode, width: int) -> Iterator[Part]:
        number = int(node.attrs.get("start", 1))
        for item in node.children:
            place = self._line(item), item.level
            if place[0] <= self._start and item.previous_sibling:
                number = self._numbers.get(place, number)
            self._numbers[place] = number
            mark = styled("• " if node.type == "bullet_list" else f"{number}. ", ACCENT)
            parts = (part for child in item.children for part in self._block(child, width - len(mark)))
            for part in self._within(item, parts):
                yield part._replace(lines=led(part.lines, Content(" " * len(mark)) if part.inside else mark))
            number += 1

    def _code(self, node: SyntaxTreeNode, width: int) -> Iterator[Part]:
        """In runs, which end where a string or a comment is unlikely to go on: before a definition."""
        language = "".join(node.info.split()[:1])
        start, run = 0, list[str]()
        for index, text in enumerate(node.content.removesuffix("\n").split("\n")):
            line = self._line(node, index + (node.type == "fence")) if index else 0
            ended = len(run) >= _LONG_RUN or (len(run) >= _SHORT_RUN and not run[-1] and text[:1].strip())
            if run and (ended or line == self._start):
                yield Part(start, _code_run(tuple(run), language, width))
                start, run = line, []
            run.append(text)
        yield Part(start, _code_run(tuple(run), language, width))

    def _table(self, node: SyntaxTreeNode, width: int) -> Iterator[Part]:
        rows = {
            self._line(row): tuple(cell.children[0].content for cell in row.children)
            for section in node.children
            for row in section.children
        }
        right = tuple("right" in str(cell.attrs) for cell in node[0][0].children)
        top, last = self._line(node), len(self.source) - 1
        widest = self._widest.get((top, node.level), [0] * len(right))
        for line, cells in rows.items():
            # Markup that is not closed yet takes room. It would move a long table's columns out and back again.
            if line < last or self.finished or line - top < _LONG_TABLE:
                widest = [
                    max(most, _inline(cell).cell_length) for most, cell in zip(widest, cells, strict=True)
                ]
            if line < last:
                self._widest[top, node.level] = widest
        columns = _fitted(widest, width)
        parts = (
            Part(line, _table_row(cells, columns, right, width, heading=line == top))
            for line, cells in rows.items()
        )
        return self._within(node, parts, columns)


@lru_cache(2048)
def _paragraph(source: str, style: str, width: int) -> list[Content]:
    content = _inline(source)
    return wrapped(content.stylize_before(style) if style else content, width)


@lru_cache(512)
def wrapped_plain(text: str, style: str, width: int) -> list[Content]:
    return wrapped(styled(text, style), width)


@lru_cache(2048)
def _inline(source: str) -> Content:
    return _spans(SyntaxTreeNode(_parser().parseInline(source)))


def _spans(node: SyntaxTreeNode) -> Content:
    if node.type in ("softbreak", "hardbreak"):
        return Content("\n")
    if node.type in ("text", "code_inline"):
        # An entity can stand for a control character.
        return styled(node.content, "$text-accent" if node.type == "code_inline" else "")
    content = BLANK.join(map(_spans, node.children))
    if node.type in _MARKS:
        content = content.stylize_before(_MARKS[node.type])
    # The address is always shown, so that a link cannot pass for another.
    address = (
        str(node.attrs.get("href") or node.attrs.get("src") or "") if node.type in ("link", "image") else ""
    )
    return content + styled(f" ({address})", MUTED) if address not in ("", content.plain) else content


@lru_cache(512)
def _code_run(lines: tuple[str, ...], language: str, width: int) -> list[Content]:
    code = "\n".join(lines)
    known = language and max(map(len, lines)) <= _LONGEST_HIGHLIGHTED
    content = highlight(code + "\n", language=language, theme=_Colours) if known else Content(plain(code))
    rows = [row for line in content.split(allow_blank=True) for row in line.fold(width - 2) or [BLANK]]
    return [cut(Content(" ") + row, width, pad=True).stylize_before("on $surface") for row in rows]


def _fitted(widest: Sequence[int], width: int) -> tuple[int, ...]:
    widths = [min(each, width) for each in widest]
    while sum(widths) + 2 * (len(widths) - 1) > width and max(widths) > 4:
        widths[widths.index(max(widths))] -= 1
    return tuple(widths)


@lru_cache(1024)
def _table_row(
    cells: tuple[str, ...], widths: tuple[int, ...], right: tuple[bool, ...], room: int, *, heading: bool
) -> list[Content]:
    columns = [_paragraph(cell, "bold" * heading, width) for cell, width in zip(cells, widths, strict=True)]
    lines = [
        Content("  ").join(
            cell.pad_left(max(width - cell.cell_length, 0)) if to_right else cut(cell, width, pad=True)
            for cell, width, to_right in zip(row, widths, right, strict=True)
        )
        for row in zip_longest(*columns, fillvalue=BLANK)
    ]
    if heading:
        lines.append(styled("  ".join("─" * each for each in widths), FAINT))
    return [row for line in lines for row in line.fold(room) or [BLANK]]
