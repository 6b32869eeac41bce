"""Reads the arguments of a tool call, repairing only what can be repaired without loss."""

import json
import re
from typing import Any

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_MAX_WRAPPINGS = 4
_SUBJECTS = ("command", "url", "pattern", "query", "task", "path", "name")


def parse_arguments(text: str) -> dict[str, Any]:
    """The JSON object in `text`, which may be fenced, encoded twice, or hold raw line breaks in its strings.

    Raises ValueError for anything else. Missing brackets are never supplied: the rest of a cut-off write or
    command cannot be known.
    """
    value: object = text
    for _ in range(_MAX_WRAPPINGS):
        if not isinstance(value, str):
            break
        value = value.strip()
        if fenced := _FENCED.fullmatch(value):
            value = fenced[1].strip()
        try:
            value = json.loads(value or "{}", strict=False)
        except RecursionError:
            raise ValueError("it is nested too deeply") from None
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise ValueError("it is not an object")
    return value


def subject_of(arguments: dict[str, Any]) -> str:
    """The argument that a person would recognise a call by."""
    values = (*map(arguments.get, _SUBJECTS), *arguments.values())
    return next((value for value in values if value and isinstance(value, str)), "")
