"""Provider variables: keys and the addresses that go with them."""

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path

from opendot.errors import UsageError
from opendot.settings.files import read_table, read_text, update_table
from opendot.settings.problems import Problems

_ENDINGS = ("_API_KEY", "_API_BASE")
_BEGINNINGS = (
    "ANTHROPIC_",
    "AZURE_AD_",
    "AZURE_API_",
    "AZURE_OPENAI_",
    "OPENAI_",
    "VERTEXAI_",
    "WATSONX_",
)
_NAMES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AWS_REGION_NAME",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "CLOUDFLARE_ACCOUNT_ID",
    "HF_TOKEN",
    "OLLAMA_HOST",
    "REPLICATE_API_TOKEN",
)


def is_provider_variable(name: str) -> bool:
    return name.endswith(_ENDINGS) or name.startswith(_BEGINNINGS) or name in _NAMES


def from_environment() -> dict[str, str]:
    return _filled({name: os.environ[name] for name in os.environ if is_provider_variable(name)})


def from_home(home: Path) -> dict[str, str]:
    return _filled({name.strip().upper(): value for name, value in read_table(home / "keys.json").items()})


def from_dotenv(path: Path, problems: Problems) -> dict[str, str]:
    """The provider variables alone. The rest of the file is the project's business, and is never exported."""
    # A virtualenv is often called .env too.
    text = problems.attempt(lambda: read_text(path), vital=False) if os.path.isfile(path) else None
    if not text or not _mentions_provider(text):
        return {}
    # `dotenv_values` would log bad lines to stderr, and expand variables from outside what the user trusted.
    from dotenv.parser import parse_stream

    found: dict[str, str] = {}
    for entry in parse_stream(io.StringIO(text)):
        name, source = (entry.key or "").upper(), entry.original.string
        line = entry.original.line + source[: len(source) - len(source.lstrip())].count("\n")
        if entry.error or (name and entry.value is None):
            if _mentions_provider(source):
                problems.notices.append(f"{path}, line {line} is ignored: write it as NAME=value.")
        elif is_provider_variable(name) and entry.value is not None:
            if "${" in entry.value:
                problems.notices.append(f"{path}, line {line} is ignored: ${{...}} is not expanded.")
            else:
                found[name] = entry.value
    return _filled(found)


def save_key(home: Path, name: str, value: str) -> None:
    """Keeps a provider variable in keys.json, readable by the user alone. An empty value removes it."""
    name = name.strip().upper()
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise UsageError(f"{name!r} is not the name of a variable.", "Use one such as OPENAI_API_KEY.")
    update_table(home / "keys.json", lambda keys: _filled({**keys, name: value}))


def _mentions_provider(text: str) -> bool:
    text = text.upper()
    return any(mark in text for mark in (*_ENDINGS, *_BEGINNINGS, *_NAMES))


def _filled(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value.strip() for name, value in variables.items() if value.strip()}
