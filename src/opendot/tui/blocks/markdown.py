"""Markdown as lines of a given width.

Textual's own Markdown makes a widget of every paragraph, which a long session cannot afford. Here each
paragraph and run of code is cached, so laying out a growing reply again costs only its last few lines.
"""

from collections.abc import Sequence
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
_LONG_PARAGRAPH = 20
_LONGEST_HIGHLIGHTED = 1000


class Part(NamedTuple):
    """A top-level block, which starts at `line` of the source."""

    line: int
    lines: list[Content]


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


def parts(source: str, width: int) -> list[Part]:
    """`source` must be `plain`."""
    nodes = SyntaxTreeNode(_parser("inline").parse(source)).children
    return [Part(node.map[0] if node.map else 0, _block(node, width)) for node in nodes]


def _blocks(nodes: Sequence[SyntaxTreeNode], width: int, *, tight: bool) -> list[Content]:
    lines: list[Content] = []
    for node in nodes:
        lines += [BLANK] if lines and not tight else []
        lines += _block(node, width)
    return lines or [BLANK]


def _block(node: SyntaxTreeNode, width: int) -> list[Content]:
    width = max(width, 8)
    match node.type:
        case "heading":
            style = f"bold {ACCENT}" if node.tag in ("h1", "h2") else "bold"
            return _paragraph(node.children[0].content, style, width)
        case "fence" | "code_block":
            return _code(node.content, "".join(node.info.split()[:1]), width)
        case "blockquote":
            bar = styled("▎ ", FAINT)
            quoted = _blocks(node.children, width - 2, tight=False)
            return led([line.stylize_before(MUTED) for line in quoted], bar, bar)
        case "bullet_list" | "ordered_list":
            lines = []
            for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
                mark = styled("• " if node.type == "bullet_list" else f"{number}. ", ACCENT)
                lines += led(_blocks(item.children, width - len(mark), tight=True), mark)
            return lines
        case "table":
            rows = [
                [cell.children[0].content for cell in row.children]
                for part in node.children
                for row in part.children
            ]
            return _table(rows, ["right" in str(cell.attrs) for cell in node[0][0].children], width)
        case "hr":
            return [styled("─" * width, FAINT)]
        case _:
            source = node.children[0].content if node.children else node.content
            pieces = source.split("\n") if source.count("\n") > _LONG_PARAGRAPH else [source]
            return [line for piece in pieces for line in _paragraph(piece.strip(), "", width)]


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


def _code(code: str, language: str, width: int) -> list[Content]:
    """Highlighted in runs, which end where a string or a comment is unlikely to go on: before a definition."""
    runs: list[list[str]] = [[]]
    for line in code.removesuffix("\n").split("\n"):
        run = runs[-1]
        if len(run) >= _LONG_RUN or (len(run) >= _SHORT_RUN and not run[-1] and line[:1].strip()):
            runs.append([])
        runs[-1].append(line)
    return [line for run in runs for line in _code_run(tuple(run), language, width)]


@lru_cache(512)
def _code_run(lines: tuple[str, ...], language: str, width: int) -> list[Content]:
    code = "\n".join(lines)
    known = language and max(map(len, lines)) <= _LONGEST_HIGHLIGHTED
    content = highlight(code + "\n", language=language, theme=_Colours) if known else Content(plain(code))
    rows = [row for line in content.split(allow_blank=True) for row in line.fold(width - 2) or [BLANK]]
    return [cut(Content(" ") + row, width, pad=True).stylize_before("on $surface") for row in rows]


def _table(rows: list[list[str]], right: list[bool], width: int) -> list[Content]:
    widths = [
        min(max(_inline(cell).cell_length for cell in column), width) for column in zip(*rows, strict=True)
    ]
    while sum(widths) + 2 * (len(widths) - 1) > width and max(widths) > 4:
        widths[widths.index(max(widths))] -= 1
    lines = _table_row(tuple(rows[0]), "bold", tuple(widths), tuple(right))
    lines = [*lines, styled("  ".join("─" * each for each in widths), FAINT)]
    for row in rows[1:]:
        lines += _table_row(tuple(row), "", tuple(widths), tuple(right))
    return [row for line in lines for row in line.fold(width) or [BLANK]]


@lru_cache(1024)
def _table_row(
    cells: tuple[str, ...], style: str, widths: tuple[int, ...], right: tuple[bool, ...]
) -> list[Content]:
    columns = [_paragraph(cell, style, width) for cell, width in zip(cells, widths, strict=True)]
    return [
        Content("  ").join(
            cell.pad_left(max(width - cell.cell_length, 0)) if to_right else cut(cell, width, pad=True)
            for cell, width, to_right in zip(row, widths, right, strict=True)
        )
        for row in zip_longest(*columns, fillvalue=BLANK)
    ]
