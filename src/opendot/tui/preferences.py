"""What the chat remembers between runs: in opendot's home for the user, in a data folder for a workspace."""

import json
import os
from contextlib import suppress
from pathlib import Path

from opendot.errors import OpendotError
from opendot.settings import private_folder, write_private
from opendot.settings.files import read_table, update_table

_FILE = "chat.json"
_MOST_PROMPTS = 500
_LONGEST_PROMPT = 20_000


def recall(folder: Path, name: str) -> str | None:
    """A damaged file is reported by `remember`, and never keeps the chat from opening."""
    with suppress(OpendotError):
        return read_table(folder / _FILE).get(name)
    return None


def remember(folder: Path, name: str, value: str) -> None:
    update_table(folder / _FILE, lambda known: known | {name: value})


def _prompts_file(data: Path) -> Path:
    """In the cache, because a prompt may quote a file that `opendot forget` is later asked to erase."""
    return data / "cache" / "prompts.jsonl"


def past_prompts(data: Path) -> list[str]:
    """Oldest first."""
    path, prompts = _prompts_file(data), []
    with suppress(OSError, OpendotError):
        lines = path.read_bytes().splitlines(keepends=True)
        for line in lines[-_MOST_PROMPTS:]:
            with suppress(ValueError):
                prompts.append(str(json.loads(line)))
        if len(lines) > 2 * _MOST_PROMPTS:
            write_private(path, b"".join(lines[-_MOST_PROMPTS:]))
    return prompts


def keep_prompt(data: Path, text: str) -> None:
    if len(text) > _LONGEST_PROMPT:
        return
    path = _prompts_file(data)
    with suppress(OSError):  # the session has the message too, and reports a disk that is full
        private_folder(path.parent)
        with open(path, "a", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(json.dumps(text) + "\n")
