"""XML as elements that know their byte offsets, so that an edit is a splice and the rest stays as it is."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from xml.parsers import expat

from opendot.errors import OpendotError

Splice = tuple[int, int, bytes]
"""Start, end, and what goes between them."""

_TAG = re.compile(rb"""<(?:[^>"']|"[^"]*"|'[^']*')*>""")
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"})
UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
"""Characters that XML cannot hold."""


@dataclass(slots=True, eq=False)
class Element:
    name: str
    prefix: str
    """With its colon, or empty."""
    attributes: dict[str, str]
    start: int
    parent: "Element | None"
    closing: int = 0
    """Where its end tag starts."""
    text: str = ""
    children: list["Element"] = field(default_factory=list)

    def get(self, name: str, default: str = "") -> str:
        """An attribute that has no prefix, or the element's own."""
        return self.attributes.get(name, self.attributes.get(self.prefix + name, default))

    def flag(self, name: str) -> bool:
        return self.get(name) in ("1", "true")

    @property
    def relation(self) -> str:
        """The relationship that it points to."""
        return next((value for name, value in self.attributes.items() if name.endswith(":id")), "")

    def find(self, *path: str) -> "Element | None":
        return next(iter(self.all(*path)), None)

    def all(self, *path: str) -> list["Element"]:
        found = [self]
        for name in path:
            found = [child for element in found for child in element.children if child.name == name]
        return found

    def below(self, *names: str, skip: Collection[str] = ()) -> Iterator["Element"]:
        """The nearest descendants with one of these names, in order."""
        for child in self.children:
            if child.name in names:
                yield child
            elif child.children and child.name not in skip:
                yield from child.below(*names, skip=skip)

    def above(self) -> Iterator["Element"]:
        element = self
        while element.parent:
            element = element.parent
            yield element


def stream(chunks: Iterable[bytes], names: Collection[str] = ()) -> Iterator[Element]:
    """The outermost elements with these names, each dropped once yielded. With no names, the root."""
    parser = expat.ParserCreate()
    parser.buffer_text = True
    finished: list[Element] = []
    current: Element | None = None
    wanted: Element | None = None

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal current, wanted
        prefix, colon, name = tag.rpartition(":")
        element = Element(name, prefix + colon, attributes, parser.CurrentByteIndex, current)
        if wanted and current:
            current.children.append(element)
        elif name in names or not names:
            wanted = element
        current = element

    def end(_: str) -> None:
        nonlocal current, wanted
        assert current
        current.closing = parser.CurrentByteIndex
        if current is wanted:
            finished.append(current)
            wanted = None
        current = current.parent

    def text(characters: str) -> None:
        if wanted and current and not current.children:
            current.text += characters

    def doctype(*_: object) -> None:
        raise expat.ExpatError("it declares a DOCTYPE, which Office files never do")

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = text, doctype
    try:
        for chunk in chunks:
            parser.Parse(chunk)
            yield from finished
            finished.clear()
        parser.Parse(b"", True)
    except expat.ExpatError as error:
        raise damaged(f"its XML cannot be parsed: {error}") from error
    yield from finished


class Markup:
    """A part, and the changes to it so far. Changes may not overlap."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.splices: list[Splice] = []

    def parse(self) -> Element:
        return [*stream([self.data])][0]  # noqa: RUF015 (read to the end, to check all of it)

    def opening(self, element: Element) -> bytes:
        tag = _TAG.match(self.data, element.start)
        assert tag
        return tag[0]

    def end(self, element: Element) -> int:
        opening = self.opening(element)
        if opening.endswith(b"/>"):
            return element.start + len(opening)
        return self.data.index(b">", element.closing) + 1

    def source(self, element: Element) -> bytes:
        return self.data[element.start : self.end(element)]

    def replace(self, element: Element, xml: bytes) -> None:
        self.splices.append((element.start, self.end(element), xml))

    def insert_after(self, element: Element, xml: bytes) -> None:
        self.splices.append((self.end(element), self.end(element), xml))

    def update(self, element: Element, append: bytes = b"", **attributes: str | None) -> None:
        """Set attributes (None removes one), and add children at the end."""
        opening = self.opening(element)
        changed = with_attributes(opening, attributes)
        if append and opening.endswith(b"/>"):
            changed = changed[:-2] + b">" + append + f"</{element.prefix}{element.name}>".encode()
        elif append:
            self.splices.append((element.closing, element.closing, append))
        self.splices.append((element.start, element.start + len(opening), changed))

    def result(self) -> bytes:
        return spliced(self.data, self.splices)


def spliced(data: bytes, splices: Iterable[Splice]) -> bytes:
    whole, position = memoryview(data), 0
    pieces: list[bytes | memoryview] = []
    for start, end, replacement in sorted(splices, key=lambda splice: splice[:2]):
        assert start >= position, "splices overlap"
        pieces += [whole[position:start], replacement]
        position = end
    return b"".join([*pieces, whole[position:]])


def with_attributes(tag: bytes, attributes: Mapping[str, str | None]) -> bytes:
    """A start tag with these attributes set, or removed where None."""
    for name, value in attributes.items():
        text = b"" if value is None else f" {name}={quote(value)}".encode()
        if old := re.search(rb"""\s%b\s*=\s*(?:"[^"]*"|'[^']*')""" % name.encode(), tag):
            start, end = old.span()
        else:
            start = end = len(tag) - (2 if tag.endswith(b"/>") else 1)
        tag = tag[:start] + text + tag[end:]
    return tag


def escape(text: str) -> str:
    return text.translate(_ESCAPES)


def quote(value: str) -> str:
    """An attribute's value, with its quotation marks."""
    return '"' + escape(value).replace('"', "&quot;").replace("\n", "&#10;") + '"'


def check(data: bytes) -> None:
    """Refuse XML that is not well-formed, or in which the UTF-8 of a splice would read as something else."""

    def declaration(_version: str, encoding: str | None, _standalone: int) -> None:
        if (encoding or "utf-8").lower() not in ("utf-8", "utf8") and not data.isascii():
            raise unusual(f"its XML is in {encoding}")

    parser = expat.ParserCreate(namespace_separator=" ")
    parser.XmlDeclHandler = declaration
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        raise damaged(f"its XML cannot be parsed: {error}") from error


def unusual(cause: str) -> OpendotError:
    return OpendotError(
        f"The file cannot be edited safely: {cause}. Nothing was changed.", "Save it again from Office."
    )


def damaged(cause: str) -> OpendotError:
    return OpendotError(f"The file is corrupt: {cause}.", "Repair it in the program that made it.")
