"""Reads a JSON file that a person keeps, and edits one member while leaving all its other text alone."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from opendot.errors import OpendotError
from opendot.settings import write_private
from opendot.settings.files import read_bytes
from opendot.settings.places import locked

_SEPARATORS = re.compile(r"[\s,:]*")
_MISTAKES = {
    r"/[/*]|#": "JSON has no comments",
    r"[\]}]|,\s*[\]}]": "JSON allows no comma after the last item",
    r"['‘’“”]": "JSON needs straight double quotes",
    r"\\": "A backslash must be written twice",
    r"[\xa0\u200b\ufeff]": "There is an invisible character, such as a no-break space",
    r"```": "That is Markdown's code fence, not JSON",
}


class _Member(NamedTuple):
    key: str
    start: int
    value_start: int
    end: int


class JsonFile:
    """A JSON object on disk, or in `data` if that was read already. A missing or blank file is empty."""

    def __init__(self, path: Path, data: bytes | None = None) -> None:
        self.path = path
        if data is None:
            data = read_bytes(path) or b""
        self._encoding = json.detect_encoding(data)
        try:
            text = data.decode(self._encoding)
        except UnicodeDecodeError:
            raise OpendotError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None
        self._text = text if text.strip() else "{}\n"
        self.content = self._parse()

    def set(self, keys: Sequence[str], value: object) -> None:
        """Give the member at `keys` this value, making the objects on the way."""
        text, opening = self._text, self._text.index("{")
        for depth, key in enumerate(keys, 1):
            members = _members(text, opening)
            found = next((member for member in members if member.key == key), None)
            if found is None or depth == len(keys) or text[found.value_start] != "{":
                break
            opening = found.value_start
        for inner in reversed(keys[depth:]):
            value = {inner: value}
        newline = "\r\n" if "\r\n" in text else "\n"
        step = indented[1] if (indented := re.search(r"\n([ \t]+)\S", text)) else "  "
        margin = newline + step * depth
        written = json.dumps(value, indent=step, ensure_ascii=False).replace("\n", margin)
        member = f"{margin}{json.dumps(key, ensure_ascii=False)}: {written}"
        if found:
            self._splice(found.value_start, found.end, written)
        elif members:
            self._splice(members[-1].end, members[-1].end, "," + member)
        else:
            self._splice(opening + 1, text.index("}", opening), member + margin.removesuffix(step))

    def delete(self, keys: Sequence[str]) -> None:
        """Take out the member at `keys`, which must exist."""
        inside = self._text.index("{")
        for key in keys:
            opening, members = inside, _members(self._text, inside)
            index = [member.key for member in members].index(key)
            inside = members[index].value_start
        if index > 0:
            self._splice(members[index - 1].end, members[index].end, "")
        elif len(members) > 1:
            self._splice(members[0].start, members[1].start, "")
        else:
            self._splice(opening + 1, self._text.index("}", members[0].end), "")

    def _splice(self, start: int, end: int, new: str) -> None:
        self._text = self._text[:start] + new + self._text[end:]
        self.content = self._parse()

    def _save(self) -> None:
        try:
            data = self._text.encode(self._encoding)
        except UnicodeEncodeError:
            raise OpendotError(f"{self.path} was not changed: the new entry is not valid text.") from None
        write_private(self.path, data)

    def _parse(self) -> dict[str, Any]:
        try:
            content = json.loads(self._text, object_pairs_hook=self._without_repeats)
        except json.JSONDecodeError as error:
            rest = self._text[error.pos :]
            if rest.startswith(("}", "]")) and not self._text[: error.pos].rstrip().endswith(","):
                rest = ""
            cause = next((said for sign, said in _MISTAKES.items() if re.match(sign, rest)), error.msg)
            where = f"line {error.lineno}, column {error.colno}"
            raise OpendotError(f"{self.path} is not valid JSON at {where}.", f"{cause}.") from None
        except (RecursionError, ValueError):
            raise OpendotError(
                f"{self.path} has a value too deep or too long to read.", "Mend it or remove it."
            ) from None
        if not isinstance(content, dict):
            raise OpendotError(f"{self.path} must hold one JSON object, in braces.", "Mend it or remove it.")
        return content

    def _without_repeats(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise OpendotError(f'{self.path} has "{key}" twice in one object.', "Merge or rename them.")
        return dict(pairs)


@contextmanager
def editing(path: Path) -> Iterator[JsonFile]:
    """Read, change and save an owner-only file, one process at a time. A broken file is left untouched."""
    try:
        with locked(path.parent):
            file = JsonFile(path)
            yield file
            file._save()
    except OSError as error:
        raise OpendotError(f"{path} could not be saved: {error.strerror}.", "It is unchanged.") from None


def _members(text: str, opening: int) -> list[_Member]:
    """Where each member lies in the valid object whose brace is at `opening`."""

    def skip(position: int) -> int:
        gap = _SEPARATORS.match(text, position)
        return gap.end() if gap else position

    decoder, members = json.JSONDecoder(), []
    start = skip(opening + 1)
    while text[start] != "}":
        key, after_key = decoder.raw_decode(text, start)
        _, end = decoder.raw_decode(text, skip(after_key))
        members.append(_Member(key, start, skip(after_key), end))
        start = skip(end)
    return members
