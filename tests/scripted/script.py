"""What a script is made of, and what the server saw."""

import json
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Call:
    """`arguments` is sent as it is, so it need not be JSON."""

    name: str
    arguments: str
    id: str | None = None


def call(tool: str, /, **arguments: Any) -> Call:
    return Call(tool, json.dumps(arguments))


@dataclass(frozen=True)
class Say:
    """One streamed reply, a word to a chunk."""

    text: str = ""
    calls: Sequence[Call] = ()
    reasoning: str = ""
    cut_off: bool = False
    """Ends as if the output limit was reached."""
    usage: tuple[int, int] | None = None
    """Input and output tokens. By default, a quarter of the characters. OpenAI's format leaves out (0, 0)."""
    delay: float = 0
    """Seconds between chunks."""
    hold: threading.Event | None = None
    """The reply stays unfinished, after its content, until this is set."""
    drop: str | None = None
    """After the content, `reset` breaks the connection and `eof` ends the body, with no finish reason."""


@dataclass(frozen=True)
class Fail:
    status: int
    message: str = "The scripted server failed on purpose"
    retry_after: float | None = 0


@dataclass(frozen=True)
class Said:
    """A message in either format. `role` is user, assistant or tool."""

    role: str
    text: str = ""
    calls: tuple[str, ...] = ()
    call_id: str | None = None
    images: int = 0


@dataclass(frozen=True)
class Received:
    system: str
    messages: Sequence[Said]
    tools: Sequence[str]
    body: Mapping[str, Any] = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    time: float = 0

    @property
    def text(self) -> str:
        """All that the messages say."""
        return "\n".join(message.text for message in self.messages)

    @property
    def prompt(self) -> str:
        """The last user message."""
        return next(message.text for message in reversed(self.messages) if message.role == "user")

    @property
    def results(self) -> list[str]:
        """The tool results since the model last spoke."""
        spoke = max((i for i, message in enumerate(self.messages) if message.role == "assistant"), default=0)
        return [message.text for message in self.messages[spoke:] if message.role == "tool"]

    @property
    def tokens(self) -> int:
        size = len(json.dumps([self.body.get(part, "") for part in ("system", "messages", "tools")]))
        return size // 4

    @property
    def is_compaction(self) -> bool:
        return not self.tools and "summar" in self.system


Step = str | Call | Say | Fail | Callable[[Received], "Step"]

_ORDER = re.compile(r"^(?:call (\S+) *(\{.*\})?|\$ (.+))$", re.MULTILINE)


def obey(request: Received) -> Step:
    """Makes the calls that the user's message spells out, then reports their results. Else it echoes.

    A line `call write {"path": "a.txt", "content": "hi"}` calls a tool, and `$ ls` is short for `shell`.
    """
    if request.results:
        return "Done: " + "\n".join(request.results)
    orders = _ORDER.findall(request.prompt)
    if not orders:
        return f"You said: {request.prompt}"
    return Say(
        calls=[Call(name, text or "{}") if name else call("shell", command=c) for name, text, c in orders]
    )
