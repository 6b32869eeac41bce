"""What it means to use a path here: is it hidden, captured, scratch or outside?"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

from opendot.guard.disk import entries, within
from opendot.guard.findings import Effect, Touch
from opendot.guard.request import Ground, Holds, nothing_skipped
from opendot.guard.suggestions import for_path

MAX_ENTRIES = 300_000

_VERBS = {"remove": "removes", "adjust": "changes", "append": "writes to", "write": "writes to"}


@dataclass(frozen=True)
class Concern:
    """One reason to ask."""

    reason: str
    about: Touch | Effect | None = None
    rule: str = ""
    escapes: bool = True
    leaves_fence: bool = False
    destructive: bool = False


@lru_cache(maxsize=256)
def _real(path: Path) -> str:
    return os.path.realpath(path)


class Places:
    def __init__(self, ground: Ground) -> None:
        self.ground = ground
        self.root, self.scratch = os.path.realpath(ground.root), _real(ground.scratch)
        self.home = _real(Path.home())
        self._hidden = {spelling for path in ground.hidden for spelling in (str(path), _real(path))}
        self._uncaptured = [os.path.join(self.root, path) for path in ground.uncaptured]
        self._left = MAX_ENTRIES

    def show(self, path: str) -> str:
        if within(path, self.root):
            return os.path.relpath(path, self.root)
        return "~" + path[len(self.home) :] if within(path, self.home) and self.home != "/" else path

    def is_scratch(self, path: str, fence: Holds | None) -> bool:
        if within(path, self.root) or within(self.root, path):
            return False
        if within(path, self.scratch):
            return True
        # A private /tmp shows what the host has there, read-only. Any other name in it is the fence's own.
        steps = path.split("/")
        return bool(
            fence and fence.private and steps[1] == "tmp" and not os.path.lexists("/".join(steps[:3]))
        )

    def is_hidden(self, path: str) -> bool:
        folded = path.casefold()
        # A workspace or scratch space that lies inside a hidden folder is open all the same.
        return any(
            within(folded, hidden.casefold())
            and not any(
                within(path, own) and within(own, hidden) and own != hidden
                for own in (self.root, self.scratch)
            )
            for hidden in self._hidden
        )

    def beneath(self, touch: Touch) -> Iterator[str]:
        """What a recursive use reaches in the workspace, up to a limit on all such searches together."""
        top = self.root if within(self.root, touch.path) else touch.path
        if touch.beneath and within(top, self.root) and not os.path.islink(top):
            for path in islice(entries(top, touch.beneath), self._left):
                self._left -= 1
                yield path

    @property
    def exhausted(self) -> bool:
        return self._left <= 0

    def concern(self, touch: Touch, fence: Holds | None) -> Concern | None:
        """Why this use of a path needs a question when it runs in that fence, if it does."""
        path, who = touch.path, self._who(touch)
        doing = f"{who} {_VERBS.get(touch.how, 'changes')} {self.show(path)}"
        rule = for_path(path, self.root, self.home) if touch.changes else ""
        if touch.changes and not within(path, self.root):
            if self.is_scratch(path, fence):
                return None
            link = f" (through {self.show(touch.spelled)})" if within(touch.spelled, self.root) else ""
            destroys = touch.how == "remove" or (touch.how == "write" and os.path.exists(path))
            reason = f"{doing}{link}, outside the workspace"
            return Concern(reason, touch, rule, leaves_fence=True, destructive=destroys)
        if touch.beneath and touch.how != "list" and not fence:
            for hidden in sorted(self._hidden):
                if within(hidden, path) and os.path.exists(hidden):
                    return Concern(f"{who} reaches {self.show(hidden)}, which holds secrets")
        if not touch.changes:
            return None
        read_only = bool(fence and fence.read_only)
        if self.ground.too_big and touch.part:
            return Concern(f"{doing}, and the workspace is too big to capture", touch, rule)
        for uncaptured in self._uncaptured:
            may_reach = touch.how in ("maybe", "git") and not read_only
            if within(path, uncaptured) or (
                within(uncaptured, path) and (may_reach or self._reaches(touch, uncaptured))
            ):
                which = "which" if within(path, uncaptured) else f"where {self.show(uncaptured)}"
                return Concern(f"{doing}, {which} is not captured", touch, rule, leaves_fence=read_only)
        if touch.how in ("write", "remove") and self.ground.skipped is not nothing_skipped:
            for reached in self._destroyed(touch):
                if self.ground.skipped(Path(reached)) and os.path.isfile(reached):
                    doing = f"{who} {_VERBS[touch.how]} {self.show(reached)}"
                    reason = f"{doing}, which a skip rule leaves out of history"
                    return Concern(reason, touch, rule)
        return None

    def _destroyed(self, touch: Touch) -> Iterator[str]:
        yield touch.path
        yield from self.beneath(touch)

    def _reaches(self, touch: Touch, uncaptured: str) -> bool:
        if not touch.beneath or touch.how == "maybe":
            return False
        return (
            not touch.beneath.only
            or any(within(path, uncaptured) for path in self.beneath(touch))
            or self.exhausted
        )

    def exposed(self, fence: Holds | None) -> str:
        """What a fenced program could change that is not captured; empty if nothing."""
        if self.ground.too_big:
            return "the workspace is too big to capture"
        if self._uncaptured and not (fence and fence.read_only):
            return f"could change {self.show(self._uncaptured[0])}, which is not captured"
        return ""

    @staticmethod
    def _who(touch: Touch) -> str:
        if touch.redirect:
            return "a redirect"
        return os.path.basename(touch.part.words[0].text) if touch.part and touch.part.words else "it"
