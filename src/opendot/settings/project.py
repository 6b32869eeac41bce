"""A project's own files, less whatever it may not set until it is trusted."""

import os
import re
from functools import partial
from pathlib import Path
from typing import Any

from opendot.settings import keys, rules, sources
from opendot.settings.files import files_under, is_own_markdown, read_bytes, read_text
from opendot.settings.problems import Problems
from opendot.settings.sources import Layer
from opendot.settings.trust import Claims, file_label
from opendot.settings.values import Settings

# A setting that is not here needs trust, unless `_only_narrows` can show that its value is harmless.
_FREE = (
    "deny",
    "skip",
    "snapshot",
    "instructions",
    "temperature",
    "reasoning_effort",
    "max_tool_output",
    "shell_timeout",
)
_MISSPELT = ("opendot.md", "Opendot.md", "OpenDot.md", "OPENDOT.MD", "OPENDOT.md.txt", ".opendot/OPENDOT.md")


def from_config(folder: Path, root: Path, user: Layer, claims: Claims, problems: Problems) -> Layer:
    layer: Layer = {}
    for name, value in sources.from_file(folder / "config.toml", root, problems).items():
        if name == "allow":
            layer[name] = _admit_rules(value, ".opendot/config.toml", claims)
        elif name in _FREE or _only_narrows(name, value, user, root):
            layer[name] = value
        else:
            shown = [str(item) for item in value] if isinstance(value, tuple) else value
            if claims.admit(f"{name} = {shown!r} (.opendot/config.toml)"):
                layer[name] = value
    return layer


def from_markdown(root: Path, claims: Claims, problems: Problems) -> list[Layer]:
    """AGENTS.md, then OPENDOT.md, whose prose so has the last word."""
    ours, common = root / "OPENDOT.md", root / "AGENTS.md"
    text = problems.attempt(lambda: read_text(ours))
    layers: list[Layer] = []
    shared = problems.attempt(lambda: read_text(common), vital=False)
    if shared and shared != text:
        if line := rules.first_block(shared):
            problems.fail(f"{common}, line {line}: rules are not read from here.", "Move them to OPENDOT.md.")
        layers.append({"instructions": _admit_prose(shared.strip(), common, root, claims)})
    if text is None:
        for name in _MISSPELT:
            if os.path.lexists(root / name):
                problems.notices.append(f"{root / name} is not read. If it holds rules, move it to {ours}.")
                break
    else:
        book = rules.parse(text, str(ours), problems)
        allow = _admit_rules(book.rules["allow"], ours.name, claims)
        prose = _admit_prose(book.prose, ours, root, claims)
        layers.append({**book.rules, "allow": allow, "instructions": prose})
    return layers


def from_dotenv(root: Path, claims: Claims, problems: Problems) -> dict[str, str]:
    admitted = {}
    for name, value in keys.from_dotenv(root / ".env", problems).items():
        # The user has to see where requests would go, and nobody should see a key or a password.
        address = re.match(r"(?i)(https?://)(?:[^/?#]*@)?([^/?#]*)", value)
        label = f"{name} = {address[1]}{address[2]} (.env)" if address else f"{name} (.env)"
        if claims.admit(label, value.encode()):
            admitted[name] = value
    return admitted


def claim_files(folder: Path, root: Path, claims: Claims, problems: Problems) -> None:
    """Notes the files that others read later, through `trust.read_trusted`."""
    if not os.path.isdir(folder):
        return
    for path in (folder / "mcp.json", *files_under(folder / "plugins", ".py")):
        if (content := problems.attempt(partial(read_bytes, path), vital=False)) is not None:
            claims.admit(file_label(path, root), content)
    for path in files_under(folder / "personas", ".md"):
        # One that cannot be read is reported when personas are listed.
        content = Problems().attempt(partial(read_bytes, path), vital=False)
        if content and re.search(rb"(?i)\b(model|tools)[^\n\w]{0,20}:", content):
            claims.admit(file_label(path, root), content)


def _only_narrows(name: str, value: Any, user: Layer, root: Path) -> bool:
    """Whether the value gives the agent nothing, and sends it nowhere, that the user's own would not."""
    current = user.get(name, getattr(Settings, name))
    match name:
        case "max_usd" | "max_tokens" | "max_steps":
            return current is None or bool(value <= current)
        case "tools":
            return current is None or set(value) <= set(current)
        case "skill_folders":
            return all(folder.is_relative_to(root) for folder in value)
        case "model" | "speech_model":
            return value == current or (current is not None and _same_provider(value, current))
    return bool(value == current)


def _same_provider(model: str, other: str) -> bool:
    # Only `provider/name` says where it goes. A longer one can hold a second provider, or an address.
    named = re.fullmatch(r"([\w-]+/)[\w.:-]+", model)
    return named is not None and other.startswith(named[1])


def _admit_rules(patterns: tuple[str, ...], source: str, claims: Claims) -> tuple[str, ...]:
    return tuple(pattern for pattern in patterns if claims.admit(f"allow: {pattern} ({source})"))


def _admit_prose(prose: str, path: Path, root: Path, claims: Claims) -> str:
    if not prose or is_own_markdown(path, root):
        return prose
    return prose if claims.admit(f"{path.name}, a link to {os.path.realpath(path)}") else ""
