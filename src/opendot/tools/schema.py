"""Derives a tool's description, JSON Schema and argument checks from a typed function."""

import inspect
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import msgspec

from opendot.errors import UsageError

_ARGS_SECTION = re.compile(r"^Args:\n((?:[ \t]+.*\n?)+)", re.MULTILINE)
_ARGS_ENTRY = re.compile(r"^([ \t]+)(\w+)(?: \(.*?\))?:(.*(?:\n\1[ \t]+.*)*)", re.MULTILINE)
_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


class Signature:
    """What a function takes. A first parameter of the type `injected` is left out of the schema."""

    def __init__(self, function: Callable[..., Any], injected: type) -> None:
        self.name = function.__name__
        hints = get_type_hints(function, include_extras=True)
        parameters = list(inspect.signature(function).parameters.values())
        self.takes_context = bool(parameters) and hints.get(parameters[0].name) is injected
        self.description, notes = _split_docstring(inspect.getdoc(function) or "")

        fields: list[Any] = []
        for parameter in parameters[self.takes_context :]:
            if parameter.kind not in _BY_NAME:
                raise UsageError(
                    f"The tool {self.name} takes `{parameter}`, which a model cannot pass by name.",
                    "Give it named parameters only.",
                )
            kind = _described(hints.get(parameter.name, Any), notes.get(parameter.name))
            if parameter.default is parameter.empty:
                fields.append((parameter.name, kind))
            else:  # only for the schema to show: the function applies its own defaults
                plain = type(parameter.default) in (str, int, float, bool)
                fields.append((parameter.name, kind, parameter.default if plain else None))
        try:
            self._struct = msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)
            full = msgspec.json.schema(self._struct, schema_hook=_custom_schema)
        except TypeError as error:
            raise UsageError(
                f"The tool {self.name} has a parameter that JSON cannot carry: {error}.",
                "Use str, numbers, bool, Path, Literal, lists, dicts or dataclasses.",
            ) from error
        self.schema: dict[str, Any] = _compact(full, full["$defs"], ())

    def parse(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments as the function's types. Only conversions that lose nothing are made."""
        properties, required = self.schema["properties"], self.schema.get("required", ())
        given = {
            name: _unwrapped(value, properties.get(name, {}))
            for name, value in arguments.items()
            if value is not None or name in required  # some models send null for "not given"
        }
        try:
            parsed = msgspec.convert(given, self._struct, strict=False, dec_hook=_custom_value)
        except msgspec.ValidationError as error:
            usage = ", ".join(name if name in required else f"{name}?" for name in properties)
            raise UsageError(f"Bad arguments: {error}.", f"The call is {self.name}({usage}).") from error
        return {name: getattr(parsed, name) for name in given}


def _split_docstring(text: str) -> tuple[str, dict[str, str]]:
    section = _ARGS_SECTION.search(text)
    entries = _ARGS_ENTRY.findall(section[1]) if section else []
    prose = re.sub(r"(?<=\S)\n(?=[^\s*-])", " ", _ARGS_SECTION.sub("", text).strip())
    return prose, {name: " ".join(note.split()) for _, name, note in entries}


def _described(kind: Any, note: str | None) -> Any:
    if get_origin(kind) is Annotated:
        note = next((extra for extra in get_args(kind)[1:] if isinstance(extra, str)), note)
    return Annotated[kind, msgspec.Meta(description=note)] if note else kind


def _custom_schema(kind: type) -> dict[str, Any]:
    if kind is Path:
        return {"type": "string"}
    raise TypeError(kind.__name__)


def _custom_value(kind: type, value: Any) -> Any:
    return kind(value)


def _unwrapped(value: Any, schema: Mapping[str, Any]) -> Any:
    """Decode a list or an object that arrived as JSON text."""
    if isinstance(value, str) and schema.get("type") in ("array", "object"):
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(value)
    return value


def _compact(schema: dict[str, Any], definitions: Mapping[str, Any], within: tuple[str, ...]) -> Any:
    """The same schema in fewer tokens, and without `$ref` or null, which some providers reject."""
    schema = dict(schema)
    if reference := schema.pop("$ref", None):
        name = reference.rpartition("/")[2]
        if name in within:
            return {"type": "object"}
        return _compact({**definitions[name], **schema}, definitions, (*within, name))
    if choices := schema.pop("anyOf", None):
        choices = [choice for choice in choices if choice != {"type": "null"}]
        if len(choices) == 1:
            return _compact({**choices[0], **schema}, definitions, within)
        schema["anyOf"] = [_compact(choice, definitions, within) for choice in choices]
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            schema[key] = _compact(schema[key], definitions, within)
    if "properties" in schema:
        schema["properties"] = {
            name: _compact(part, definitions, within) for name, part in schema["properties"].items()
        }
    if "enum" in schema and all(isinstance(choice, str) for choice in schema["enum"]):
        schema["type"] = "string"
    return {
        key: value
        for key, value in schema.items()
        if key not in ("title", "$defs")
        and (value or key not in ("default", "required", "additionalProperties"))
    }
