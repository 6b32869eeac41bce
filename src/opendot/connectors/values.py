"""What a server and an app are, and how each is doing."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

Origin = Literal["user", "project", "session", "composio"]
State = Literal["starting", "ready", "failed", "needs sign-in", "disabled", "untrusted"]


@dataclass(frozen=True, kw_only=True)
class OAuth:
    """How to sign in. Most servers need none of these, because they register clients themselves."""

    client_id: str | None = None
    client_secret: str | None = field(default=None, repr=False)
    issuer: str | None = None
    scopes: tuple[str, ...] | None = None
    redirect_uri: str | None = None
    callback_port: int | None = None
    client_metadata_url: str | None = None
    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"
    private_key: str | None = field(default=None, repr=False)
    algorithm: str = "RS256"


@dataclass(frozen=True, kw_only=True)
class Server:
    """One MCP server: a `command` to start, or a `url` to reach."""

    name: str
    command: str | None = None
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str | None = None
    url: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    transport: Literal["stdio", "http", "sse"] | None = None
    """None follows from `command` or `url`. A URL is then tried as streamable HTTP, and next as SSE."""
    oauth: OAuth | None = None
    disabled: bool = False
    include_tools: tuple[str, ...] | None = None
    exclude_tools: tuple[str, ...] = ()
    startup_timeout: float = 60
    tool_timeout: float = 600

    @property
    def target(self) -> str:
        """The command line, or the URL without the parts that may hold a credential."""
        if self.url is None:
            return shlex.join([self.command or "", *self.args])
        parts = urlsplit(self.url)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


@dataclass(frozen=True, kw_only=True)
class App:
    """An entry in Composio's catalogue."""

    slug: str
    name: str
    description: str = ""
    needs_sign_in: bool = True
    connected: bool = False


@dataclass(frozen=True, kw_only=True)
class Status:
    """A server or a connected app at one moment. Its text comes from outside: show it as plain text."""

    name: str
    """The server's name, or the app's slug."""
    origin: Origin
    state: State
    target: str = ""
    """The server's command or URL, or the app's display name."""
    tools: Mapping[str, str] = field(default_factory=dict)
    """Each tool's name in the registry, with its description."""
    problem: str = ""
    """What is wrong and what to do, when something is."""
