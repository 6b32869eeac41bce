"""Reading a well-formed command line without building typer's parser.

That imports pydantic, which takes longer than all the rest of `opendot undo`. The options come from the same
signature, and anything unusual, such as --help or a mistake, is left to typer.
"""

import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, get_args, get_origin

from typer.models import OptionInfo, ParameterInfo


class _Parameter(NamedTuple):
    name: str
    kind: Any
    many: bool
    info: ParameterInfo


def read(command: Callable[..., Any], arguments: list[str]) -> dict[str, Any] | None:
    """The command's keyword arguments, or None if typer has to look at these."""
    options, places, values = {}, [], {}
    for name, declared in inspect.signature(command).parameters.items():
        kind, info = get_args(declared.annotation)
        kind = get_args(kind)[0] if type(None) in get_args(kind) else kind
        many = get_origin(kind) is list
        parameter = _Parameter(name, get_args(kind)[0] if many else kind, many, info)
        if isinstance(info, OptionInfo):
            flags = [flag for flag in (info.default, *(info.param_decls or ())) if isinstance(flag, str)]
            options.update(dict.fromkeys(flags or [f"--{name.replace('_', '-')}"], parameter))
        else:
            places.append(parameter)
        values[name] = declared.default
    given: dict[str, list[Any]] = {}
    words, only_places = iter(arguments), False
    try:
        for word in words:
            if word == "--" and not only_places:
                only_places = True
                continue
            if only_places or not word.startswith("-"):
                parameter = places[0] if places[0].many else places.pop(0)
                value = _convert(word, parameter)
            else:
                parameter = options[word]
                value = True if parameter.kind is bool else _convert(next(words), parameter)
            given.setdefault(parameter.name, []).append(value)
            values[parameter.name] = given[parameter.name] if parameter.many else value
    except (LookupError, StopIteration, ValueError):
        return None
    return None if any(value is inspect.Parameter.empty for value in values.values()) else values


def _convert(word: str, parameter: _Parameter) -> Any:
    kind, info = parameter.kind, parameter.info
    if kind is int and word.isascii() and word.isdecimal() and int(word) >= (info.min or 0):
        return int(word)
    if kind is str or (kind is Path and (not info.exists or os.access(f"{word}/.", os.R_OK))):
        return kind(word)
    raise ValueError(word)
