"""Replaces text in a Word document or a presentation, across runs, and keeps its formatting."""

import difflib
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

from opendot.errors import OpendotError
from opendot.tools.documents.office import paragraphs
from opendot.tools.documents.office.markup import UNWRITABLE, Element, Markup, escape, stream
from opendot.tools.documents.office.package import Package
from opendot.tools.documents.office.slides import slide_parts
from opendot.tools.documents.office.word import ASIDES

_Change = tuple[int, int, str]
_WORDS = re.compile(r"\w+|.", re.DOTALL)
_CHUNK = 2**18
_NOT_OWN_TEXT = ("dataBinding", "showingPlcHdr")
"""With these, Word fills a content control from its data again, or drops its text as a prompt."""


def replace_text(data: bytes, old: str, new: str, *, slides: bool, every: bool = False) -> tuple[bytes, int]:
    """The changed file and the number of replacements. `old` must occur once, unless `every` is set."""
    old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    if not old or old == new:
        raise OpendotError("`old` must be some text, and differ from `new`. Nothing was changed.")
    if bad := UNWRITABLE.search(new):
        raise OpendotError(f"A document cannot hold the character {bad[0]!a}. Nothing was changed.")
    package = Package(io.BytesIO(data))
    changes = _differences(old, new)
    count = 0
    for part in _text_parts(package, slides):
        markup = Markup(package.read(part))
        count += _replace_in_part(markup, old, changes, slides)
        if markup.splices:
            package.write(part, markup.result())
    if not count:
        raise OpendotError(
            "The text was not found. Nothing was changed.",
            "It must lie within one paragraph and match exactly, with curly quotes and no-break spaces.",
        )
    if count > 1 and not every:
        raise OpendotError(
            f"The text occurs {count} times. Nothing was changed.", "Give more of it, or set `all`."
        )
    return package.to_bytes(), count


def _text_parts(package: Package, slides: bool) -> list[str]:
    owners = slide_parts(package) if slides else [package.main("word", "Word document")]
    kinds = ("notesSlide",) if slides else ASIDES
    others = [relation.target for owner in owners for relation in package.relations(owner, *kinds)]
    return list(dict.fromkeys([*owners, *others]))


def _differences(old: str, new: str) -> list[_Change]:
    """Only the words that differ are touched, so that the others keep their own formatting."""
    before, after = _WORDS.findall(old), _WORDS.findall(new)
    offsets = [0, *accumulate(map(len, before))]
    changes = []
    for _, i, j, k, m in difflib.SequenceMatcher(str.isspace, before, after).get_opcodes():
        if j - i == m - k:  # word for word
            pairs = zip(range(i, j), after[k:m], strict=True)
            changes += [(offsets[n], offsets[n + 1], word) for n, word in pairs if word != before[n]]
        else:
            changes.append((offsets[i], offsets[j], "".join(after[k:m])))
    return changes


def _replace_in_part(markup: Markup, old: str, changes: list[_Change], slides: bool) -> int:
    count = 0
    pattern = re.compile(re.escape(old))
    marks: dict[Element | None, list[Element]] = defaultdict(list)
    changed_controls: set[Element] = set()
    chunks = (markup.data[start : start + _CHUNK] for start in range(0, len(markup.data), _CHUNK))
    for block in stream(chunks, ("p", *_NOT_OWN_TEXT)):
        if block.name != "p":
            marks[block.parent and block.parent.parent].append(block)
            continue
        for paragraph in (block, *paragraphs.nested(block, fallbacks=True)):
            pieces = list(paragraphs.pieces(paragraph))
            matches = [match.start() for match in pattern.finditer("".join(text for _, text in pieces))]
            around = {element.name for element in paragraph.above()} if matches else set()
            if not matches or around & set(paragraphs.REMOVED):
                continue
            count += 0 if "Fallback" in around else len(matches)
            for element, text in _changed_pieces(pieces, matches, changes):
                markup.replace(element, _written(markup, element, text, slides))
                changed_controls.update(each for each in element.above() if each.name == "sdt")
    for control in changed_controls:
        # A control within a paragraph has its marks as children. One around paragraphs was streamed past.
        for mark in marks[control] or [each for name in _NOT_OWN_TEXT for each in control.all("sdtPr", name)]:
            markup.replace(mark, b"")
    return count


def _changed_pieces(
    pieces: list[tuple[Element, str]], matches: list[int], changes: list[_Change]
) -> Iterator[tuple[Element, str]]:
    characters = list("".join(text for _, text in pieces))
    for match in matches:
        for start, end, text in changes:
            # New text takes the formatting of the first character it replaces, or of the one before it.
            if start < end:
                characters[match + start : match + end] = [text, *[""] * (end - start - 1)]
            elif start:
                characters[match + start - 1] += text
            else:
                characters[match] = text + characters[match]
    position = 0
    for element, text in pieces:
        changed = "".join(characters[position : position + len(text)])
        position += len(text)
        if changed != text:
            yield element, changed


def _written(markup: Markup, element: Element, text: str, slides: bool) -> bytes:
    """The XML that takes the place of one piece."""
    p = element.prefix
    if not slides:
        marks = {"\t": f"<{p}tab/>", "\n": f"<{p}br/>"}
        if element.name != "t":  # a page break stays one
            marks[paragraphs.CHARACTERS[element.name]] = markup.source(element).decode()
        return "".join(
            marks.get(piece) or f'<{p}t xml:space="preserve">{escape(piece)}</{p}t>'
            for piece in re.split("([\t\n])", text)
            if piece
        ).encode()

    # In a slide a line break stands between runs, so each line needs a run of its own.
    run = element if element.name == "br" else element.parent
    assert run
    if run.name == "fld":
        raise OpendotError("The text is in a field that PowerPoint fills in itself. Nothing was changed.")
    style = b"".join(map(markup.source, run.all("rPr"))).decode()
    lines = [f"<{p}t>{escape(line)}</{p}t>" for line in text.split("\n")]
    joined = f"</{p}r><{p}br>{style}</{p}br><{p}r>{style}".join(lines)
    return (f"<{p}r>{style}{joined}</{p}r>" if run is element else joined).encode()
