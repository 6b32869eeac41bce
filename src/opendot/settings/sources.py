"""Each source of settings, read into a layer: checked values by the name of their setting."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from opendot.errors import UsageError
from opendot.settings.files import read_text
from opendot.settings.options import OPTIONS
from opendot.settings.problems import Problems, suggest

Layer = dict[str, Any]

_SPELLED_OTHERWISE = {"max_usd": "--usd", "max_tokens": "--tokens"}
_ONLY_FLAGS = ("yes", "plan", "api_key", "keys")
_ELSEWHERE = {
    "api_key": "Keys belong in the environment, the project's .env or keys.json.",
    "base_url": "Did you mean `api_base`?",
    "yes": "Pass --yes, or list what may run under `allow`.",
    "plan": "Pass --plan.",
    "trust": "Run `opendot trust`.",
    "mcp_servers": "MCP servers belong in mcp.json.",
}
_PASTED = {
    "\u00a0": "It holds a no-break space: type a plain one.",
    "“": 'It holds curly quotes: type " in their place.',
    "```": "It holds the ``` of a Markdown block: remove those lines.",
}
_EXAMPLE = 'A setting looks like: model = "gpt-5.1"'


def from_file(path: Path, base: Path, problems: Problems) -> Layer:
    """A config.toml. The folders that it names are relative to `base`."""
    text = problems.attempt(lambda: read_text(path))
    if not text:
        return {}
    import tomllib

    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        hint = next((hint for mark, hint in _PASTED.items() if mark in text), _EXAMPLE)
        problems.fail(f"{path} is not valid TOML: {error}.", hint)
        return {}
    layer: Layer = {}
    for key, value in table.items():
        name = key.strip().lower().replace("-", "_")
        if isinstance(value, dict) and name not in _ELSEWHERE:
            problems.fail(f"{path}: [{key}] is a table.", "Settings go at the top level, under no heading.")
        elif name not in OPTIONS:
            problems.fail(
                f"{path}: `{key}` is not a setting.", _ELSEWHERE.get(name) or suggest(name, OPTIONS)
            )
        elif name in layer:
            problems.fail(f"{path}: `{name}` is set twice.", "Keep one.")
        else:
            try:
                layer[name] = OPTIONS[name].check(value)
            except ValueError as expected:
                problems.fail(f"{path}: `{key}` cannot be {value!r:.80}.", f"It must be {expected}.")
    return _with_real_folders(layer, base)


def from_environment(problems: Problems) -> Layer:
    """A limit that is not a positive number is ignored with a notice. An empty variable is an unset one."""
    layer: Layer = {}
    for name, option in OPTIONS.items():
        if not option.variable or not (value := os.environ.get(option.variable, "")).strip():
            continue
        try:
            layer[name] = option.check(value)
        except ValueError as expected:
            if name == "fence":
                problems.fail(f"{option.variable} cannot be {value!r}.", f"It must be {expected}.")
            else:
                problems.notices.append(f"{option.variable}={value!r} is ignored: it must be {expected}.")
    return layer


def from_flags(flags: Mapping[str, object], base: Path) -> Layer:
    """None, False and an empty list mean that a flag was not given."""
    layer: Layer = {}
    for name, value in flags.items():
        if name not in OPTIONS and name not in _ONLY_FLAGS:
            raise UsageError(f"`{name}` is not a setting.", suggest(name, [*OPTIONS, *_ONLY_FLAGS]))
        if value is None or value is False or value in ((), []):
            continue
        if name == "skill_folders" and isinstance(value, list | tuple):
            value = [os.fspath(folder) for folder in value]
        try:
            layer[name] = OPTIONS[name].check(value) if name in OPTIONS else value
        except ValueError as expected:
            flag = _SPELLED_OTHERWISE.get(name)
            label = f"{flag} (`{name}`)" if flag else f"`{name}`"
            raise UsageError(f"{label} cannot be {value!r}.", f"It must be {expected}.") from None
    return _with_real_folders(layer, base)


def _with_real_folders(layer: Layer, base: Path) -> Layer:
    if "skill_folders" in layer:
        folders = (base / os.path.expanduser(name.replace("\0", "")) for name in layer["skill_folders"])
        layer["skill_folders"] = tuple(Path(os.path.realpath(folder)) for folder in folders)
    return layer
