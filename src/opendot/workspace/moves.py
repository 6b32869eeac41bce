"""`/undo` and its kin, as a person types them into any chat."""

import argparse
import shlex
from typing import Any, NoReturn

from opendot.errors import UsageError
from opendot.workspace.timeline import Timeline

_SELECTORS = "[ID] [--only] [--turn] [--path P] [--exact] [--force]"
USAGES = {
    "log": "[--all] [-n N]",
    "show": "ID",
    "diff": f"{_SELECTORS} [--redo]",
    "undo": _SELECTORS,
    "redo": "[ID] [--force]",
}
_ARGUMENTS: dict[str, dict[str, Any]] = {
    "ID": {"nargs": "?", "type": int},
    "--path": {"action": "append", "dest": "paths", "metavar": "P"},
    "-n": {"type": int, "dest": "last", "metavar": "N"},
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def parse(verb: str, line: str) -> dict[str, Any]:
    """The arguments that were given, named as the workspace's methods name them."""
    parser = _Parser(add_help=False, allow_abbrev=False)
    for word in USAGES[verb].replace("[", "").replace("]", "").split():
        if word == "ID" or word.startswith("-"):
            parser.add_argument(
                word.lower(), **_ARGUMENTS.get(word, {"action": "store_true", "default": None})
            )
    try:
        given = vars(parser.parse_args(shlex.split(line)))
    except ValueError as error:
        raise UsageError(f"{str(error)[:1].upper()}{str(error)[1:]}.", usage(verb)) from None
    return {name: value for name, value in given.items() if value is not None}


def usage(verb: str) -> str:
    return f"Usage: /{verb} {USAGES[verb]}"


def meant_session(timeline: Timeline, session: str, id: int | None) -> str | None:
    """The `session` selector for what was typed in that session. It blocks.

    Other sessions' actions are left alone, unless `id` is one of theirs.
    """
    return session if id is None or timeline.record(id).session == session else None
