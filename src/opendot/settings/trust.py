"""What the user has agreed to in one workspace. It is kept in opendot's home, beyond the project's reach.

Trust is in content. Each claim is trusted by its digest, so a changed one waits while the others still hold.
"""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from blake3 import blake3

from opendot.settings.files import read_bytes, read_table, update_table
from opendot.settings.values import Claim, Settings

_GRANTS = "trust.json"
_ALWAYS = "allowed.json"
HOW = "Run `opendot trust`, or pass --trust."


class Claims:
    """Collects a project's claims while its settings load."""

    def __init__(self, granted: Collection[str], *, everything: bool) -> None:
        self._granted = granted
        self._everything = everything
        self.made: list[Claim] = []

    def admit(self, label: str, content: bytes = b"") -> bool:
        """Notes a claim, and says whether it may take effect. `content` is what the label leaves out."""
        digest = _digest(label, content)
        self.made.append(Claim(label, digest, self._everything or digest in self._granted))
        return self.made[-1].trusted


def pending(settings: Settings) -> list[str]:
    """What was ignored for want of trust, in words for the user."""
    return [claim.label for claim in settings.claims if not claim.trusted]


def grant(settings: Settings) -> None:
    """Trusts the content as it was when `settings` was loaded, which the user saw. Then load again."""
    # The old record goes first, since it may be damaged and nothing in it is kept.
    (settings.data / _GRANTS).unlink(missing_ok=True)
    update_table(settings.data / _GRANTS, lambda _: {claim.digest: claim.label for claim in settings.claims})


def revoke(data: Path) -> None:
    """Withdraws all trust from the workspace with this data folder, and every "always allow" answer."""
    for name in (_GRANTS, _ALWAYS):
        (data / name).unlink(missing_ok=True)


def read_trusted(settings: Settings, path: Path) -> bytes | None:
    """A project file's content if exactly that is trusted, else None.

    Use it in place of `settings.trusted` and a plain read: the file may have changed since settings loaded.
    """
    content = read_bytes(path)
    if content is None:
        return None
    label = file_label(path, settings.root)
    return content if Claim(label, _digest(label, content), True) in settings.claims else None


def file_label(path: Path, root: Path) -> str:
    return os.path.relpath(path, root)


def granted(data: Path) -> Collection[str]:
    return read_table(data / _GRANTS).keys()


def remember_rules(settings: Settings, rules: Iterable[str]) -> None:
    """Keeps "always allow" rules for later runs in this workspace. Nothing is written into the project."""
    from datetime import date

    added = dict.fromkeys(rules, date.today().isoformat())
    update_table(settings.data / _ALWAYS, lambda known: known | added)


def remembered_rules(data: Path) -> tuple[str, ...]:
    return tuple(read_table(data / _ALWAYS))


def _digest(label: str, content: bytes) -> str:
    return blake3(ascii(label).encode() + b"\0" + content).hexdigest()
