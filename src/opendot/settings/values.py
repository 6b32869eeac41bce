"""Every setting, after flags, environment, project and user files have been merged."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


class Claim(NamedTuple):
    """Project content that takes effect only once trusted. `digest` changes whenever the content does."""

    label: str
    digest: str
    trusted: bool


@dataclass(frozen=True, kw_only=True)
class Settings:
    root: Path
    """The workspace, with symlinks resolved."""
    home: Path
    """opendot's home."""
    data: Path
    """This workspace's folder under `home/workspaces`. Whoever writes there first creates it."""

    model: str | None = None
    api_base: str | None = None
    api_key: str | None = field(default=None, repr=False)
    temperature: float | None = None
    reasoning_effort: str | None = None
    speech_model: str = "whisper-1"
    keys: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Provider variables by name, from the environment, a trusted `.env` and `keys.json`."""

    max_usd: float | None = None
    max_tokens: int | None = None
    max_steps: int = 200
    max_tool_output: int = 30_000
    shell_timeout: float = 120
    store_limit: int = 10 * 2**30

    fence: str = "auto"
    yes: bool = False
    plan: bool = False
    trusted: bool = False
    """The user has trusted this project, and none of its claims has changed since."""
    claims: tuple[Claim, ...] = ()
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    snapshot: tuple[str, ...] = ()

    instructions: str = ""
    """The prose of OPENDOT.md and AGENTS.md, and the `instructions` settings."""
    persona: str | None = None
    tools: tuple[str, ...] | None = None
    """Patterns naming the enabled tools; None enables all."""
    skill_folders: tuple[Path, ...] = ()

    incomplete: bool = False
    """Lenient loading passed over a mistake, so `store_limit` or `skip` may not be what the user set."""
    notices: tuple[str, ...] = ()
    """What the user should be told once: a variable that was ignored, content that wants trust."""

    def secrets(self) -> tuple[str, ...]:
        """The values to mask in any output: these keys, and the credentials in the environment."""
        from opendot.guard.secrets import secret_values

        return secret_values(os.environ, {**self.keys, "API_KEY": self.api_key or ""})
