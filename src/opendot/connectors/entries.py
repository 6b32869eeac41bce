"""Turns one entry of mcp.json into a `Server` and back, accepting other clients' spellings."""

import difflib
import os
import re
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from opendot.connectors.values import OAuth, Server
from opendot.errors import UsageError

_ALIASES = {
    "type": "transport",
    "transporttype": "transport",
    "serverurl": "url",
    "httpurl": "url",
    "environment": "env",
    "httpheaders": "headers",
    "disabledtools": "exclude_tools",
    "enabledtools": "include_tools",
    "scope": "scopes",
}
_TRANSPORTS = {"stdio": "stdio", "local": "stdio", "http": "http", "streamablehttp": "http", "sse": "sse"}
_PLACEHOLDER = re.compile(r"\$\{(?:env:)?([A-Za-z_][\w:-]*?)(?::-([^}]*))?\}")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def fold(key: str) -> str:
    """A key without its letter case, spaces and separators."""
    return re.sub(r"[\s_-]", "", key).lower()


def parse(name: str, entry: object) -> Server:
    """Fields that mean nothing to opendot are ignored. Raises `UsageError` if the entry cannot work."""
    if not isinstance(entry, dict):
        raise UsageError("Its entry must be an object, in braces.")
    known: dict[str, Any] = _known(entry, Server) | {"name": name}
    if isinstance(words := known.get("command"), list) and words and "args" not in known:
        known["command"], known["args"] = words[0], words[1:]
    for key in ("command", "url", "cwd"):
        if isinstance(known.get(key), str):
            known[key] = known[key].strip() or None
    if isinstance(known.get("args"), list):
        known["args"] = [_as_text(word) for word in known["args"]]
    for key in ("env", "headers"):
        if isinstance(pairs := known.get(key), dict):
            known[key] = {label.strip(): _as_text(value) for label, value in pairs.items()}
    if isinstance(kind := known.get("transport"), str) and fold(kind) != "remote":
        if fold(kind) not in _TRANSPORTS:
            raise UsageError(f'Its type "{kind}" is not supported.', "Use stdio, http or sse.")
        known["transport"] = _TRANSPORTS[fold(kind)]
    else:
        known.pop("transport", None)
    known["oauth"] = _oauth(known.get("oauth"))
    if any(fold(key) == "enabled" and str(value).lower() in ("false", "0") for key, value in entry.items()):
        known["disabled"] = True
    try:
        server = msgspec.convert(known, Server, strict=False)
    except msgspec.ValidationError as error:
        problem, _, field = str(error).partition(" - at `$.")
        raise UsageError(f'"{_camel(field.rstrip("`"))}" is wrong: {problem}.') from None
    if not (server.command or server.url):
        near = [key for key in entry if difflib.get_close_matches(fold(key), ["command", "url"], cutoff=0.65)]
        raise UsageError('It gives neither a "command" nor a "url".', f'Check "{near[0]}".' if near else "")
    check(server)
    return server


def check(server: Server) -> None:
    """Raise `UsageError` unless the server's fields fit together."""
    if bool(server.command) == bool(server.url):
        raise UsageError("A server needs either a command or a URL.", "Give one of the two.")
    if server.transport and (server.transport == "stdio") != bool(server.command):
        needed = "command" if server.url else "URL"
        raise UsageError(f"A server of type {server.transport} needs a {needed}.")
    if server.command and (server.headers or server.oauth):
        raise UsageError("Headers and OAuth are for a server with a URL.", "Give a command its keys in env.")
    if not (server.startup_timeout > 0 and server.tool_timeout > 0):
        raise UsageError("A timeout must be a positive number of seconds.")
    for name, value in server.headers.items():
        if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
            raise UsageError(f'The header "{name}" has a character that HTTP does not allow.')
    try:
        parts = urlsplit(server.url or "")
    except ValueError as error:
        raise UsageError(f"The URL is not valid: {error}.") from None
    if server.url and "${" not in server.url and not (parts.scheme in ("http", "https") and parts.hostname):
        raise UsageError("The URL must start with http:// or https:// and name a host.")


def as_entry(server: Server) -> dict[str, Any]:
    """The server in the usual `mcpServers` form, with only what differs from the defaults."""
    entry = _changed(server, Server(name=server.name))
    if server.oauth:
        entry["oauth"] = _changed(server.oauth, OAuth()) or True
    return {"type" if key == "transport" else key: value for key, value in entry.items()}


def anchored(server: Server, root: Path) -> Server:
    """Give the full path of the program, and of arguments that name files in `root`.

    A saved server starts in every workspace, where `python server.py` would run that project's file.
    """
    if not server.command or server.cwd:
        return server

    def full(word: str) -> str:
        return os.path.abspath(root / word) if os.path.isfile(root / word) else word

    command = full(server.command) if "/" in server.command else server.command
    # A bare word is a package or a subcommand, even if a file happens to have its name.
    args = tuple(full(word) if "/" in word or "." in word else word for word in server.args)
    return replace(server, command=command, args=args)


def expand(server: Server, variables: Mapping[str, str]) -> Server:
    """Fill in `${NAME}`, `${env:NAME}` and `${NAME:-default}`. A name with no value is a `UsageError`."""

    def value_of(placeholder: re.Match[str]) -> str:
        name, default = placeholder.groups()
        if (value := variables.get(name) or default) is None and name not in variables:
            raise UsageError(f"It uses {placeholder[0]}, which is not set.", "Set it, or write the value in.")
        return value or ""

    def fill(value: object) -> object:
        if isinstance(value, dict):
            return {key: fill(inner) for key, inner in value.items()}
        if isinstance(value, tuple | list):
            return [fill(inner) for inner in value]
        return _PLACEHOLDER.sub(value_of, value) if isinstance(value, str) else value

    expanded = msgspec.convert(fill(asdict(server)), Server)
    check(expanded)
    return expanded


def _known(entry: dict[str, Any], shape: type[Server | OAuth]) -> dict[str, Any]:
    names = {fold(field.name): field.name for field in fields(shape)} | _ALIASES
    known: dict[str, Any] = {}
    for key, value in entry.items():
        if value is None or (name := names.get(fold(key))) is None:
            continue
        if name in known and known[name] != value:
            raise UsageError(f'"{key}" contradicts an earlier field with the same meaning.', "Keep one.")
        known[name] = value
    return known


def _oauth(value: object) -> object:
    if not isinstance(value, dict):
        return {} if value is True else value or None
    known = _known(value, OAuth)
    if isinstance(known.get("scopes"), str):
        known["scopes"] = known["scopes"].split()
    return known


def _as_text(value: object) -> object:
    """People leave the quotes off ports and switches."""
    return str(value).lower() if isinstance(value, int | float) else value


def _changed(value: Server | OAuth, default: Server | OAuth) -> dict[str, Any]:
    return {_camel(name): given for name, given in asdict(value).items() if given != getattr(default, name)}


def _camel(name: str) -> str:
    return re.sub(r"_(.)", lambda letter: letter[1].upper(), name)
