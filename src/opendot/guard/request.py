"""What the guard is asked, what it knows, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class RunCommand:
    text: str
    cwd: Path
    unfenced: bool = False
    by_model: bool = True
    tool: str = "shell"
    background: bool = False


@dataclass(frozen=True)
class ReadPath:
    path: Path
    """Absolute, as given: the guard follows its symlinks."""
    tool: str = "read"


@dataclass(frozen=True)
class WritePath:
    path: Path
    tool: str = "write"


@dataclass(frozen=True)
class CallTool:
    """A tool whose work the guard cannot see into, so it is judged by its declared effect."""

    tool: str
    effect: Literal["read", "change", "external"]
    host: str | None = None


Request = RunCommand | ReadPath | WritePath | CallTool


@dataclass(frozen=True)
class Policy:
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    yes: bool = False
    plan: bool = False


@dataclass(frozen=True)
class Holds:
    """What a live probe saw a fence stop. Every fence stops writes outside, the network and host sockets."""

    name: str
    metadata: bool
    """Changing modes or times outside is stopped."""
    read_only: bool
    """Paths inside the workspace can be made read-only."""
    private: bool
    """Loopback and /tmp are the fence's own."""
    sealed: bool = False
    """A sandbox: no command can reach the host, whatever it is approved to do."""
    online: bool = False
    """A sandbox started with --sandbox-net, so tools that act from the host are judged as usual."""
    original: Path | None = None
    """The folder that a sandbox's workspace is a copy of. Commands see the copy there, and rules name it so."""


def nothing_skipped(name: str) -> bool:
    """Stands for no `skip:` rules, and spares the guard a search beneath whatever a command removes."""
    return False


@dataclass(frozen=True)
class Ground:
    """Where a request would run."""

    root: Path
    scratch: Path
    hidden: tuple[Path, ...] = ()
    fence: Holds | None = None
    uncaptured: tuple[Path, ...] = ()
    """Skipped folders, and whatever does not fit the store or cannot be read."""
    skipped: Callable[[str], bool] = nothing_skipped
    """Whether a `skip:` rule leaves out the file of this name, which is relative to the root."""
    too_big: bool = False
    """The workspace as a whole is not captured, so only file tools are undoable."""


@dataclass(frozen=True)
class Verdict:
    verdict: Literal["run", "ask", "deny"]
    reasons: tuple[str, ...] = ()
    fence: str | None = None
    """The back end in force."""
    approved_by: str | None = None
    """`--yes` or `rule <pattern>`, when that is what turned a question into `run`."""
    escapes: tuple[str, ...] = ()
    """What undo could not take back if this ran. Empty means fully undoable."""
    leaves_fence: bool = False
    """Once approved, it has to run outside the fence."""
    destructive: bool = False
    """It visibly destroys something outside the workspace."""
    rules: tuple[str, ...] = ()
    """Readable `allow` rules under which this would not ask again."""
    targets: tuple[Path, ...] = ()
    """Paths that it visibly writes, moves or removes, an installer's dependency folder included."""
    no_snapshot: bool = False
    """It carries the OPENDOT_NO_SNAPSHOT=1 prefix."""
    read_only: tuple[Path, ...] = ()
    """The hooks, git data and rules that the fence has to keep from a background job."""
