"""mcp.json: which servers it lists, and adding and removing one."""

import re
from pathlib import Path

from opendot.connectors import entries
from opendot.connectors.jsonfile import JsonFile, editing
from opendot.connectors.values import Server
from opendot.errors import OpendotError, UsageError

_SECTIONS = ("mcpservers", "servers")
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,31}")

Listing = dict[str, Server | OpendotError]
"""Each server by name, or why its entry cannot be used."""


def read(path: Path, data: bytes | None = None) -> Listing:
    """Raises `OpendotError` if the file as a whole is broken."""
    file = JsonFile(path, data)
    servers: Listing = {}
    for name, (section, key) in _places(file).items():
        try:
            servers[name] = entries.parse(name, file.content[section][key])
        except UsageError as error:
            servers[name] = OpendotError(error.message, f"{error.hint} It is set in {path}.".lstrip())
    return servers


def add(path: Path, server: Server) -> None:
    if not _NAME.fullmatch(server.name):
        raise UsageError(
            f'"{server.name}" cannot name a server.',
            "Use up to 32 letters, digits, dots, dashes or underscores.",
        )
    entries.check(server)
    with editing(path) as file:
        if server.name in _places(file):
            raise OpendotError(
                f"There is already a server named {server.name}.",
                f"Pick another name, or first run `opendot mcp remove {server.name}`.",
            )
        section = next(iter(_sections(file)), "mcpServers")
        file.set([section, server.name], entries.as_entry(server))


def remove(path: Path, name: str) -> None:
    with editing(path) as file:
        if place := _places(file).get(name):
            file.delete(place)


def _sections(file: JsonFile) -> list[str]:
    sections = [key for key in file.content if entries.fold(key) in _SECTIONS]
    for section in sections:
        if not isinstance(file.content[section] or {}, dict):
            raise OpendotError(f'"{section}" in {file.path} must be an object that maps names to servers.')
    if not sections and any(map(_holds_a_server, [file.content, *file.content.values()])):
        raise OpendotError(
            f'{file.path} has servers outside "mcpServers".', 'Write {"mcpServers": {"NAME": {...}}}.'
        )
    return sections


def _places(file: JsonFile) -> dict[str, tuple[str, str]]:
    places: dict[str, tuple[str, str]] = {}
    for section in _sections(file):
        for key in file.content[section] or ():
            if places.setdefault(key.strip(), (section, key)) != (section, key):
                raise OpendotError(f'{file.path} has two servers named "{key.strip()}".', "Rename one.")
    return places


def _holds_a_server(value: object) -> bool:
    return isinstance(value, dict) and any(
        entries.fold(key) in ("command", "url", *_SECTIONS)
        or (isinstance(inner, dict) and not {"command", "url"}.isdisjoint(inner))
        for key, inner in value.items()
    )
