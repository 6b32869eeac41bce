"""Changes as a unified diff, in the form that `patch -p1` and `git apply` take."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from opendot.history import git
from opendot.history.contents import Damaged
from opendot.history.lines import LARGEST_TEXT, Edit, edits, is_text, split
from opendot.history.states import ABSENT, Change, Kind, State
from opendot.phrases import count

_CONTEXT = 3
Read = Callable[[bytes], bytes]


@dataclass(frozen=True)
class FileDiff:
    """`text` holds bytes that are not UTF-8 as surrogates. It starts with `#` where there are no lines to show."""

    path: str
    change: str
    text: str
    added: int = 0
    removed: int = 0
    binary: bool = False
    """A file that is no text, or too large to compare, so that no patch can carry it."""


def diffs(changes: Iterable[Change], read: Read, most: int = -1) -> Iterator[FileDiff]:
    """The inside of a repository, but for its config and hooks, is summed up in one line.

    Paths after the first `most` are listed with no text.
    """
    repositories: dict[str, list[git.Part]] = {}
    for change in sorted(changes, key=lambda change: not _makes_way(change)):
        part = git.part_of(change.path)
        if (
            part
            and part.role is not git.Role.REPOSITORY
            and (part.role is not git.Role.SETTING or ".sample" in part.name)
        ):
            repositories.setdefault(part.repository, []).append(part)
        elif most:
            most -= 1
            yield _diff(change, read)
        else:
            yield FileDiff(change.path, change.change, "")
    for repository, parts in repositories.items():
        names = [part.name for part in parts if part.role in (git.Role.REF, git.Role.INDEX)][:6]
        text = f"git's own data, {count(len(parts), 'path')}" + (f" ({', '.join(names)})" if names else "")
        yield FileDiff(repository, "modified", f"# {_quote(repository)}: {text}\n")


def _makes_way(change: Change) -> bool:
    """What goes is listed first, since something else may take its name."""
    return change.after.kind is Kind.ABSENT or (
        change.after.is_folder and change.before.kind in (Kind.FILE, Kind.LINK)
    )


def _diff(change: Change, read: Read) -> FileDiff:
    path, before, after = change.path, change.before, change.after
    if before.kind is not after.kind and not {before.kind, after.kind} & {Kind.ABSENT, Kind.UNCAPTURED}:
        gone, made = _diff(Change(path, before, ABSENT), read), _diff(Change(path, ABSENT, after), read)
        text, binary = gone.text + made.text, gone.binary or made.binary
        return FileDiff(path, change.change, text, made.added, gone.removed, binary)
    try:
        old, new = _text(before, read), _text(after, read)
    except Damaged:
        return FileDiff(
            path, change.change, f"# {_quote(path)}: {change.change}; its content is no longer stored\n"
        )
    if old is None or new is None:
        text = f"# {_quote(path)}: {_describe(before)} -> {_describe(after)}\n"
        return FileDiff(path, change.change, text, binary=Kind.FILE in (before.kind, after.kind))
    old_lines, new_lines = split(old), split(new)
    found = edits(old_lines, new_lines)
    old_name, new_name = _quote(f"a/{path.lstrip('/')}"), _quote(f"b/{path.lstrip('/')}")
    header = [f"diff --git {old_name} {new_name}"]
    if before.kind is Kind.ABSENT:
        header += [f"new file mode {_mode(after)}", *([] if new else ["index 0000000..e69de29"])]
        old_name = "/dev/null"
    elif after.kind is Kind.ABSENT:
        header += [f"deleted file mode {_mode(before)}", *([] if old else ["index e69de29..0000000"])]
        new_name = "/dev/null"
    elif before.mode != after.mode:
        header += [f"old mode {_mode(before)}", f"new mode {_mode(after)}"]
    elif before.kind is Kind.LINK:
        # patch takes a link's mode from here, and ignores the rest.
        header.append("index 1111111..2222222 120000")
    if found:
        header += [f"--- {old_name}", f"+++ {new_name}"]
    text = (
        "\n".join(header)
        + "\n"
        + b"".join(_hunks(old_lines, new_lines, found)).decode("utf-8", "surrogateescape")
    )
    added = sum(edit.new_end - edit.new_start for edit in found)
    return FileDiff(path, change.change, text, added, sum(edit.end - edit.start for edit in found))


def _text(state: State, read: Read) -> bytes | None:
    if state.kind in (Kind.ABSENT, Kind.LINK):
        return state.data
    if state.kind is Kind.FILE and state.size <= LARGEST_TEXT and is_text(data := read(state.data)):
        return data
    return None


def _describe(state: State) -> str:
    if state.why:
        return f"not captured ({state.why.words})"
    if state.kind is Kind.FILE:
        return f"file of {count(state.size, 'byte')}, mode {state.mode:o}"
    return (
        f"folder, mode {state.mode:o}"
        if state.kind is Kind.FOLDER and state.mode >= 0
        else state.kind.name.lower()
    )


def _mode(state: State) -> str:
    return "120000" if state.kind is Kind.LINK else f"{0o100000 | state.mode:o}"


def _quote(name: str) -> str:
    """C-style, as git does, when the name would otherwise be misread."""
    if name.isprintable() and not any(character in name for character in ' "\\'):
        return name
    plain = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}"
        for byte in os.fsencode(name)
    )
    return f'"{"".join(plain)}"'


def _hunks(old: list[bytes], new: list[bytes], found: list[Edit]) -> Iterator[bytes]:
    groups: list[list[Edit]] = []
    for edit in found:
        if not groups or edit.start - groups[-1][-1].end > 2 * _CONTEXT:
            groups.append([])
        groups[-1].append(edit)
    for group in groups:
        first, last = group[0], group[-1]
        lead, trail = min(_CONTEXT, first.start), min(_CONTEXT, len(old) - last.end)
        old_range = _range(first.start - lead, last.end + trail)
        yield f"@@ -{old_range} +{_range(first.new_start - lead, last.new_end + trail)} @@\n".encode()
        at = first.start - lead
        for edit in group:
            yield from _marked(b" ", old[at : edit.start])
            yield from _marked(b"-", old[edit.start : edit.end])
            yield from _marked(b"+", new[edit.new_start : edit.new_end])
            at = edit.end
        yield from _marked(b" ", old[at : at + trail])


def _range(start: int, end: int) -> str:
    return f"{start + 1 if end > start else start},{end - start}"


def _marked(mark: bytes, lines: list[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield mark + line if line.endswith(b"\n") else mark + line + b"\n\\ No newline at end of file\n"
