"""Markdown files with optional front matter, which is what skills and personas both are."""

import os
import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from opendot.errors import OpendotError
from opendot.settings import Settings, project_folder
from opendot.settings.files import is_own_markdown, read_text

SHIPPED = Path(__file__).with_name("shipped")
Notice = Callable[[str], None]

_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^[ \t]*(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"""["']?([\w-]+)["']?[ \t]*:(.*)""")
_FIRST_LINE = re.compile(r"(?i)(?:(description)\s*:|#+\s)?(.*)")


@dataclass(frozen=True)
class Page:
    name: str
    path: Path
    body: str
    fields: dict[str, str]
    """The front matter's YAML text by lower-case key. Only the values that are asked for get parsed."""
    from_project: bool

    @property
    def description(self) -> str:
        """From the front matter, else the first line."""
        first = _FIRST_LINE.match(self.body)
        assert first
        return " ".join((self.text("description") or first[2]).split())

    def text(self, key: str) -> str | None:
        value = self._value(key)
        if isinstance(value, str | None):
            return value or None
        raise OpendotError(f"{self.path}: `{key}` must be text.", "Put it in quotes.")

    def names(self, key: str) -> tuple[str, ...] | None:
        """A YAML list, or names between commas or spaces."""
        value = self._value(key)
        if isinstance(value, str):
            return tuple(value.replace(",", " ").split())
        if isinstance(value, list) and all(isinstance(item, str) for item in value):
            return tuple(value)
        if value is None:
            return None
        raise OpendotError(f"{self.path}: `{key}` must be a list of names.", f"Write `{key}: one, two`.")

    def _value(self, key: str) -> object:
        source = self.fields.get(key)
        if source is None:
            return None
        # Published skills are full of plain values that YAML rejects, such as `Use when: ...`.
        if not source.lstrip().startswith(("'", '"', "[", "{", "|", ">", "- ", "#")):
            return " ".join(re.sub(r"(?m)\s#(?: .*)?$", "", source).split())
        import yaml

        try:
            return yaml.load(f"value: {source}", yaml.BaseLoader)["value"]
        except (yaml.YAMLError, RecursionError):
            raise OpendotError(
                f"{self.path}: the value of `{key}` is not valid YAML.", "Check its quotes and brackets."
            ) from None


def name_of(text: str) -> str:
    """The name under which a file is known, and into which what the user types is turned."""
    return "-".join(unicodedata.normalize("NFC", text).lower().split())


def find(settings: Settings, kind: str, notice: Notice, named: tuple[Path, ...] = ()) -> Iterator[Page]:
    """The shipped pages, the user's, those in `named` folders, then the project's. A broken one is named."""
    folders = [(SHIPPED / f"{kind}s", False), (settings.home / f"{kind}s", False)]
    for folder in named:
        if not os.path.isdir(folder):
            notice(f"The {kind} folder {folder} does not exist. Create it, or take it out of the settings.")
        folders.append((folder, folder.is_relative_to(settings.root)))
    if own := project_folder(settings.home, settings.root):
        folders.append((own / f"{kind}s", True))
    for folder, from_project in dict(folders).items():
        for name, path in _files(folder, f"{kind}.md", notice):
            try:
                if from_project and not is_own_markdown(path, settings.root):
                    raise OpendotError(
                        f"{path} is a link to something other than Markdown in this workspace.",
                        f"Put the {kind} itself there, or link to it from {settings.home / kind}s.",
                    )
                yield _read(name_of(name), path, from_project)
            except OpendotError as error:
                notice(skipped(kind, name, error))


def skipped(kind: str, name: str, error: OpendotError) -> str:
    return f"The {kind} {name} was not loaded. {error}"


def _files(folder: Path, main: str, notice: Notice) -> Iterator[tuple[str, Path]]:
    for entry in _entries(folder, notice):
        if os.path.isdir(entry):
            yield from ((entry.name, path) for path in _entries(entry, notice) if path.name.lower() == main)
        elif entry.suffix.lower() == ".md" and entry.stem.lower() != "readme":
            yield folder.name if entry.name.lower() == main else entry.stem, entry


def _entries(folder: Path, notice: Notice) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder)) if not name.startswith(".")]
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        notice(f"{folder} cannot be read: {error.strerror}. What it holds was not loaded.")
        return []


def _read(name: str, path: Path, from_project: bool) -> Page:
    text = (read_text(path) or "").strip()
    fields: dict[str, str] = {}
    if front := _FRONT_MATTER.match(text):
        fields, text = _fields(front[1], path), text[front.end() :]
    elif text.startswith("---"):
        raise OpendotError(f"{path}: the front matter never ends.", "Close it with a line of `---`.")
    elif (first := _FIRST_LINE.match(text)) and first[1]:
        fields, text = {"description": first[2]}, text[first.end() :]
    if not text.strip():
        raise OpendotError(f"{path} has no instructions.", "Write them below the description.")
    return Page(name, path, text.strip(), fields, from_project)


def _fields(front_matter: str, path: Path) -> dict[str, str]:
    lines: dict[str, list[str]] = {}
    current: list[str] = []
    plain = textwrap.dedent(front_matter.replace("\u00a0", " ").expandtabs())
    for line in map(str.rstrip, plain.split("\n")):
        if field := _FIELD.fullmatch(line):
            current = lines[field[1].lower()] = [field[2]]
        elif current and line.startswith((" ", "- ", "]")):
            current.append(line)
        elif line.strip() and not line.lstrip().startswith("#"):
            raise OpendotError(f"{path}: `{line[:80]}` is not understood.", "Write `name: value`.")
    return {key: "\n".join(value) for key, value in lines.items()}
