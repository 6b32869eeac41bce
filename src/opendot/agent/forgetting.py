"""Erases from saved sessions what tools and attachments showed of some paths.

Every line keeps its id and every call its result, so a session can still be resumed.
"""

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import filter as matching
from itertools import pairwise
from pathlib import Path

from msgspec.structs import replace

from opendot.agent import session_file
from opendot.agent.arguments import parse_arguments
from opendot.agent.events import Action
from opendot.agent.mentions import ATTACHED
from opendot.agent.messages import AssistantMessage, ToolCall, ToolMessage, UserMessage, note
from opendot.agent.saved import sessions_folder
from opendot.agent.session_file import Acted, Ended, Entry, Knew, Line, Summarised
from opendot.errors import OpendotError
from opendot.history.records import Record
from opendot.history.states import ancestors
from opendot.settings import Settings

_GONE = "[forgotten]"
_ERASED = "[This was erased afterwards, because the user had a file that it concerned forgotten.]"
_FILE_TEXT = ("content", "old", "new")
"""Arguments that are text for the file in `path`. A name inside them is only a mention."""
_QUOTED = re.compile(r"""'([^'\n]+)'|"([^"\n]+)\"""")
_WORD = re.compile(r"""(?:\\ |[^\s'"`;&|<>(){}=,:\\])+""")
_SHOWN = re.compile(r"^(?:(?:---|\+\+\+) (?:[ab]/)?([^\t\n]+)|==> (.+) <==|([^:\n]+):)", re.MULTILINE)
"""How diff, head and grep say whose lines follow."""


def forget_destroyed(settings: Settings, record: Record, tell: Callable[[str], None]) -> None:
    """To follow each of the user's own actions. Only one that ran under OPENDOT_NO_SNAPSHOT=1 has any effect."""
    try:
        forget_in_sessions(settings, [change.path for change in record.changes if record.forgets])
    except OpendotError as error:
        tell(str(error))


def forget_in_sessions(settings: Settings, paths: Sequence[str]) -> int:
    """Returns how many sessions changed. `paths` are as the ledger names them, and include all below them.

    Each file is replaced atomically. One that cannot be is an error, once the others are done.
    """
    forgotten, changed, failed = _Paths(settings.root, paths), 0, []
    for file in sorted(sessions_folder(settings.data).glob("*.jsonl")) if paths else ():
        try:
            changed += session_file.rewrite(file, lambda lines: _erased(lines, forgotten))
        except (OpendotError, OSError) as error:
            failed.append(f"{file} ({getattr(error, 'message', error)})")
    if failed:
        raise OpendotError(
            f"These sessions may still hold what was to be forgotten: {'; '.join(failed)}.",
            "Delete their files.",
        )
    return changed


class _Paths:
    def __init__(self, root: Path, paths: Sequence[str]) -> None:
        self._root = str(root)
        self._full = {os.path.normpath(root / path) for path in paths}

    def hold(self, name: str, base: str = "") -> bool:
        full = os.path.normpath(os.path.join(self._root, base, os.path.expanduser(name.replace("\0", ""))))
        return full in self._full or not self._full.isdisjoint(ancestors(full))

    def named_in(self, text: str, *, command: bool = False) -> bool:
        words = [word.replace("\\ ", " ") for word in _WORD.findall(text)]
        bases = {"", *(word for before, word in pairwise(words) if before == "cd")}
        names = {*words, *(word.rstrip(".") for word in words), *map("".join, _QUOTED.findall(text))} - {""}
        patterns = [word for word in words if command and ("*" in word or "?" in word)]
        return any(self.hold(name, base) for name in names for base in bases) or any(
            matching(self._full, os.path.normpath(os.path.join(self._root, base, pattern)))
            for pattern in patterns
            for base in bases
        )

    def named_by(self, call: ToolCall) -> bool:
        return any(
            self.hold(text)
            or (key == "path" and self.hold(os.path.realpath(Path(self._root, text.replace("\0", "")))))
            or (key != "path" and self.named_in(text, command=key == "command"))
            for key, value in parse_arguments(call.arguments).items()
            if key not in _FILE_TEXT
            for text in _strings(value)
        )

    def shown_in(self, result: str) -> bool:
        return any(map(self.hold, set(map("".join, _SHOWN.findall(result)))))

    def changed_by(self, action: Action) -> bool:
        return any(self.hold(change.path) for change in action.changes)


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)


def _erased(lines: list[Line], paths: _Paths) -> list[Line]:
    calls: set[str] = set()
    for line in lines:
        match line.entry:
            case AssistantMessage() as message:
                calls.update(call.id for call in message.calls if paths.named_by(call))
            case Acted(call_id, action) if paths.changed_by(action):
                calls.add(call_id)
            case ToolMessage(call_id, _, text) if paths.shown_in(text):
                calls.add(call_id)
    acted = (line.entry for line in lines if isinstance(line.entry, Acted))
    actions = {entry.action.id for entry in acted if entry.call_id in calls}

    result, tainted = [], False
    for line in lines:
        # A summary may quote what is erased. Without it, the model gets the messages that it stood for.
        dropped = tainted and isinstance(line.entry, Summarised)
        entry = Knew() if dropped else _without(line.entry, paths, calls, actions)
        tainted |= entry != line.entry
        result.append(replace(line, entry=entry))
    return result


def _without(entry: Entry, paths: _Paths, calls: set[str], actions: set[int]) -> Entry:
    def action(each: Action) -> Action:
        if each.id not in actions:
            return each
        return replace(
            each, summary=_GONE, escapes=(_GONE,) if each.escapes else (), refusal=each.refusal and _GONE
        )

    match entry:
        case AssistantMessage():
            return replace(entry, calls=tuple(_blank(c) if c.id in calls else c for c in entry.calls))
        case ToolMessage() if entry.call_id in calls:
            return replace(entry, text=_ERASED, attachments=())
        case UserMessage(source="note"):  # such as the output of a command that the user ran
            return note(_ERASED) if paths.named_in(entry.text) else entry
        case UserMessage():
            text = ATTACHED.sub(lambda block: _ERASED if paths.hold(block[1]) else block[0], entry.text)
            return entry if text == entry.text else replace(entry, text=text, attachments=())
        case Acted():
            return replace(entry, action=action(entry.action))
        case Ended(outcome) if actions.intersection(each.id for each in outcome.actions):
            unanswered = tuple(_GONE for _ in outcome.unanswered)
            return Ended(replace(outcome, actions=tuple(map(action, outcome.actions)), unanswered=unanswered))
        case Knew(seen):
            # A short secret can be guessed from its digest. The mark makes the model read the file again.
            marked = {path: _GONE.encode() for path, digest in seen.items() if digest and paths.hold(path)}
            return replace(entry, seen=seen | marked)
    return entry


def _blank(call: ToolCall) -> ToolCall:
    kept = {
        key: value if key == "path" else _GONE
        for key, value in parse_arguments(call.arguments).items()
        if isinstance(value, str)
    }
    return replace(call, arguments=json.dumps(kept, ensure_ascii=False))
