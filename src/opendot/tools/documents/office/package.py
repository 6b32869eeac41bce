"""The zip file around a workbook, document or presentation."""

import copy
import io
import posixpath
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO
from urllib.parse import unquote

from opendot.errors import OpendotError
from opendot.tools.documents.office.markup import Element, Markup, check, damaged, unusual

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
_CHUNK = 2**18
_MAX_PART = 2**30
# Real sheets shrink by 10 to 50 times. A small part may shrink by any ratio.
_MAX_RATIO, _SMALL_PART = 200, 20 * 2**20
_TYPES = "[Content_Types].xml"


@dataclass(frozen=True)
class Relation:
    id: str
    kind: str
    """The last word of its type, such as `worksheet`."""
    target: str
    """A part's name, or an address outside the file."""


class Package:
    """Parts are read from `file` as needed. Changes are held in memory until `to_bytes`."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._changes: dict[str, bytes | None] = {}
        file.seek(0)
        start = file.read(4)
        if start == _COMPOUND_FILE:
            raise OpendotError(
                "The file is encrypted with a password, or is in the binary format of Office 2003.",
                "Save a copy with no password, as .xlsx, .docx or .pptx.",
            )
        try:
            self._zip = zipfile.ZipFile(file)
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError) as error:
            if start.startswith(b"PK"):
                raise damaged("its zip directory is missing, as when a copy is cut short") from error
            cause = "it is not a zip file, as every Office file is" if start else "it is empty"
            raise OpendotError(f"The file is corrupt or has the wrong extension: {cause}.") from error
        members = self._zip.infolist()
        self._members = {_key(member.filename): member for member in members}
        if any(member.flag_bits & _ENCRYPTED for member in members):
            raise OpendotError("The file is encrypted with a password.", "Save a copy with no password.")
        sizes = [(member.file_size, member.compress_size) for member in members]
        for size, packed in [*sizes, (sum(size for size, _ in sizes), file.seek(0, io.SEEK_END))]:
            if size > max(_SMALL_PART, packed * _MAX_RATIO):
                raise OpendotError(
                    f"The file is absurdly compressed: {packed:,} bytes would expand to {size:,}. "
                    "It was not unpacked."
                )

    def __contains__(self, part: str) -> bool:
        return self._changes.get(_key(part), self._members.get(_key(part))) is not None

    def chunks(self, part: str) -> Iterator[bytes]:
        if part not in self:
            raise damaged(f"its part {part} is missing")
        if changed := self._changes.get(_key(part)):
            yield changed
            return
        member = self._members[_key(part)]
        if member.file_size > _MAX_PART:
            raise OpendotError(f"The file's part {part} is past the limit of {_MAX_PART >> 30} GiB.")
        try:
            with self._zip.open(member) as source:
                if source.read(2) in (b"\xff\xfe", b"\xfe\xff"):
                    raise OpendotError(f"The file's part {part} is UTF-16.", "Save it again from Office.")
                source.seek(0)
                yield from iter(lambda: source.read(_CHUNK), b"")
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
            raise damaged(f"its part {part} cannot be unpacked ({error})") from error

    def read(self, part: str) -> bytes:
        return b"".join(self.chunks(part))

    def root(self, part: str) -> Element:
        return Markup(self.read(part)).parse()

    def write(self, part: str, data: bytes) -> None:
        self._changes[_key(part)] = data
        self._members.setdefault(_key(part), zipfile.ZipInfo(part))

    def relations(self, part: str, *kinds: str) -> list[Relation]:
        """What `part` points to: everything, or only these kinds."""
        if _relations_part(part) not in self:
            return []
        found = []
        for element in self.root(_relations_part(part)).all("Relationship"):
            target, kind = element.get("Target"), element.get("Type").rpartition("/")[2]
            if element.get("TargetMode") != "External":
                target = posixpath.normpath(posixpath.join("/", posixpath.dirname(part), target)).lstrip("/")
            if kind in kinds or not kinds:
                found.append(Relation(element.get("Id"), kind, target))
        return found

    def related(self, part: str, kind: str) -> str | None:
        return next((each.target for each in self.relations(part, kind) if each.target in self), None)

    def main(self, folder: str, noun: str) -> str:
        """The name of the main part, which is in `folder` if the file is what its extension says."""
        part = self.related("", "officeDocument")
        if not part or part.partition("/")[0] in {"xl", "word", "ppt"} - {folder} or part.endswith(".bin"):
            raise OpendotError(f"The file is corrupt or has the wrong extension: it holds no {noun}.")
        return part

    def add(self, owner: str, part: str, data: bytes, kind: str, content_type: str) -> str:
        """Add a part that `owner` points to, and return the relationship's id."""
        self.write(part, data)
        types = Markup(self.read(_TYPES))
        root = types.parse()
        types.update(
            root, f'<{root.prefix}Override PartName="/{part}" ContentType="{content_type}"/>'.encode()
        )
        self.write(_TYPES, types.result())

        relations = Markup(self.read(_relations_part(owner)))
        root = relations.parse()
        taken = {element.get("Id") for element in root.children}
        name = next(f"rId{n}" for n in range(1, len(taken) + 2) if f"rId{n}" not in taken)
        # Strict and transitional files name their types differently, so follow this file's.
        family = next(e.get("Type") for e in root.children if "/officeDocument/" in e.get("Type"))
        target = posixpath.relpath(f"/{part}", f"/{posixpath.dirname(owner)}")
        attributes = f'Id="{name}" Type="{family.rpartition("/")[0]}/{kind}" Target="{target}"'
        relations.update(root, f"<{root.prefix}Relationship {attributes}/>".encode())
        self.write(_relations_part(owner), relations.result())
        return name

    def remove(self, owner: str, kind: str) -> None:
        """Remove the parts of this kind that `owner` points to."""
        for relation in self.relations(owner, kind):
            self._changes[_key(relation.target)] = None
            for index, attribute, value in (
                (_TYPES, "PartName", f"/{relation.target}"),
                (_relations_part(owner), "Id", relation.id),
            ):
                markup = Markup(self.read(index))
                for element in markup.parse().children:
                    if element.get(attribute) == value:
                        markup.replace(element, b"")
                self.write(index, markup.result())

    def to_bytes(self) -> bytes:
        """The file with the changes. Every other member is copied still compressed, in its old place."""
        output = io.BytesIO()
        changes = dict(self._changes)
        members = sorted(self._zip.infolist(), key=lambda member: member.header_offset)
        ends = [*(member.header_offset for member in members[1:]), self._zip.start_dir]
        with zipfile.ZipFile(output, "w") as archive:
            archive.comment = self._zip.comment
            for member, end in zip(members, ends, strict=True):
                if not member.filename.isascii() and not member.flag_bits & _UTF8_NAME:
                    raise unusual(f"the name of its part {member.filename} is in an unknown encoding")
                if _key(member.filename) not in self._changes:
                    self._file.seek(member.header_offset)
                    moved = copy.copy(member)
                    moved.header_offset = output.tell()
                    output.write(self._file.read(end - member.header_offset))
                    archive.filelist.append(moved)
                    archive.start_dir = output.tell()
                elif data := changes.pop(_key(member.filename), None):  # a second of that name is dropped
                    _store(archive, zipfile.ZipInfo(member.filename, member.date_time), data)
            for name, data in changes.items():
                if data:
                    _store(archive, self._members[name], data)
        return output.getvalue()


def _store(archive: zipfile.ZipFile, member: zipfile.ZipInfo, data: bytes) -> None:
    check(data)
    archive.writestr(member, data, zipfile.ZIP_DEFLATED, compresslevel=1)  # a third of the usual time


def _key(part: str) -> str:
    return unquote(part).replace("\\", "/").lower()


def _relations_part(part: str) -> str:
    folder, name = posixpath.split(part)
    return posixpath.join(folder, "_rels", f"{name}.rels")
