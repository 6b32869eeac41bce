"""What it means to use a path here: is it hidden, denied, captured, scratch or outside?"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path

from opendot.guard.decision import Concern, denied, deny
from opendot.guard.disk import entries, within
from opendot.guard.findings import Selection, Touch, brief
from opendot.guard.request import Ground, Holds, Policy, Verdict, nothing_skipped
from opendot.guard.rules import Rule, fold, rule
from opendot.guard.suggestions import for_path, way_round

MAX_ENTRIES = 1_000_000

_VERBS = {"remove": "removes", "append": "writes to", "write": "writes to"}
_PROCESS_SECRETS = re.compile(r"/proc/.+/(?:environ|mem)")


@lru_cache(maxsize=16)
def _prefixes(hidden: tuple[Path, ...]) -> tuple[str, ...]:
    return tuple(
        {fold(spelling) + "/" for path in hidden for spelling in (str(path), os.path.realpath(path))}
    )


@lru_cache(maxsize=16)
def _real(folder: Path | str) -> str:
    """For the few folders that every verdict starts from. A search asks for one on each file."""
    return os.path.realpath(folder)


class Places:
    def __init__(self, ground: Ground) -> None:
        self.ground = ground
        self.root, self.scratch = _real(ground.root), _real(ground.scratch)
        self.home = _real(os.path.expanduser("~"))
        self._hidden = _prefixes(tuple(ground.hidden))
        self._uncaptured = [os.path.join(self.root, path) for path in ground.uncaptured]
        self._beneath: dict[tuple[str, Selection], list[str]] = {}
        self._left = MAX_ENTRIES

    def show(self, path: str) -> str:
        if within(path, self.root):
            path = path[len(self.root) :].lstrip("/") or "."
        elif within(path, self.home) and self.home != "/":
            path = "~" + path[len(self.home) :]
        return brief(path, 300)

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

    def hides(self, touches: Sequence[Touch]) -> Verdict | None:
        """The refusal, if any of these paths is hidden."""
        for path in dict.fromkeys(path for touch in touches for path in (touch.path, touch.spelled)):
            if self._is_hidden(path):
                return deny(f"{self.show(path)} holds secrets, and is hidden from the agent")
        return None

    def _is_hidden(self, path: str) -> bool:
        folded = fold(path) + "/"
        if not folded.startswith(self._hidden):
            return bool(_PROCESS_SECRETS.fullmatch(path))
        # A workspace or scratch space that lies inside a hidden folder is open all the same.
        own = next((fold(each) for each in (self.root, self.scratch) if within(path, each)), "")
        return any(folded.startswith(hidden) and not own.startswith(hidden) for hidden in self._hidden)

    def hides_beneath(self, touches: Sequence[Touch]) -> Verdict | None:
        """The refusal, if a recursive read would reach a hidden path with no fence to cover it."""
        for path, chosen in {(touch.path, touch.beneath) for touch in touches if touch.how == "read"}:
            for hidden in map(str, self.ground.hidden if chosen else ()):
                if chosen and within(hidden, path) and _selects(chosen, path, hidden):
                    reason = f"reading all of {self.show(path)} would reach {self.show(hidden)}"
                    return deny(f"{reason}, which holds secrets; name a narrower folder")
        return None

    def denies(self, touches: Sequence[Touch], policy: Policy) -> Verdict | None:
        """The refusal, if a deny rule names any of these paths or anything that they reach."""
        if not policy.deny:
            return None
        fence = self.ground.fence
        original = str(fence.original) if fence and fence.original else self.root
        touches = [touch for touch in touches if touch.how != "git"]
        if original != self.root:
            touches = [replace(touch, path=_moved(touch.path, original, self.root)) for touch in touches]
        paths = dict.fromkeys(path for touch in touches for path in (touch.spelled, touch.path))
        deep = {
            (touch.path, touch.beneath): touch
            for touch in touches
            if touch.beneath and touch.how not in ("name", "list")
        }
        for each in map(rule, policy.deny if touches else ()):
            if each.is_about_tools or not each.words:
                continue
            matches = _denied_paths(each, self.root, original, self.home)
            if path := next(filter(matches, paths), None):
                return denied(self.show(path), each)
            if deep and (each.is_pathlike or os.path.lexists(f"{self.root}/{each.text}")):
                for touch in deep.values():
                    if path := next(filter(matches, self._reached(touch)), None):
                        while (above := os.path.dirname(path)) != touch.path and matches(above):
                            path = above
                        what = f"it reaches all of {self.show(touch.path)}, where {self.show(path)}"
                        return denied(what, each, way_round(touch, path, each.text))
                if not self._left:
                    return deny("it reaches too many files to check against the deny rules")
        return None

    def concern(self, touch: Touch, fence: Holds | None, who: str) -> Concern | None:
        """Why this change needs a question when it is made in that fence, if it does."""
        path, verb = touch.path, _VERBS.get(touch.how, "changes")

        def because(why: str, *, shown: str = path, leaves: bool = False, destroys: bool = False) -> Concern:
            offer = for_path(path, self.root, self.home)
            return Concern(f"{who} {verb} {self.show(shown)}{why}", touch, offer, True, leaves, destroys)

        if not within(path, self.root):
            if self.is_scratch(path, fence):
                return None
            link = f" (through {self.show(touch.spelled)})" if within(touch.spelled, self.root) else ""
            destroys = touch.how == "remove" or (touch.how == "write" and os.path.exists(path))
            return because(f"{link}, outside the workspace", leaves=True, destroys=destroys)
        if self.ground.too_big and touch.part:
            return because(", and the workspace is too big to capture")
        if touch.beneath and touch.how != "git" and not fence:
            for hidden in map(str, self.ground.hidden):
                if within(hidden, path) and _selects(touch.beneath, path, hidden):
                    return because(f", where {self.show(hidden)} is not captured", destroys=True)
        read_only = bool(fence and fence.read_only)
        for uncaptured in self._uncaptured:
            if within(path, uncaptured):
                return because(", which is not captured", leaves=read_only)
            if within(uncaptured, path) and self._may_change(touch, uncaptured, read_only):
                return because(f", where {self.show(uncaptured)} is not captured", leaves=read_only)
        if lost := next(self._skipped_files(touch), None):
            return because(", which a skip rule leaves out of history", shown=lost)
        return None

    def _skipped_files(self, touch: Touch) -> Iterator[str]:
        """The files that this would overwrite or remove, and of which history has no copy."""
        if touch.how not in ("write", "remove", "git") or self.ground.skipped is nothing_skipped:
            return
        tracked = touch.beneath.tracked if touch.beneath else None
        start = len(self.root.rstrip("/")) + 1
        for path in chain([touch.path], self._reached(touch)):
            if path[start:] and self.ground.skipped(path[start:]) and os.path.isfile(path):
                read_only = touch.how == "git" and any(within(path, folder) for folder in self._uncaptured)
                if not read_only and (not tracked or tracked(path)):
                    yield path

    def exposed(self, fence: Holds) -> str:
        """What a fenced program could change that is not captured; empty if nothing."""
        if self.ground.too_big:
            return "the workspace is too big to capture"
        if self._uncaptured and not fence.read_only:
            return f"could change {self.show(self._uncaptured[0])}, which is not captured"
        return ""

    def _may_change(self, touch: Touch, uncaptured: str, read_only: bool) -> bool:
        if touch.how in ("maybe", "git"):
            return not read_only
        return bool(touch.beneath and _selects(touch.beneath, touch.path, uncaptured, absent=True))

    def _reached(self, touch: Touch) -> Iterator[str]:
        """What a recursive use reaches in the workspace, up to a limit on all such searches together."""
        top = self.root if within(self.root, touch.path) else touch.path
        if touch.beneath and within(top, self.root) and not os.path.islink(top):
            if (top, touch.beneath) not in self._beneath:
                self._beneath[top, touch.beneath] = list(islice(entries(top, touch.beneath), self._left))
                self._left -= len(self._beneath[top, touch.beneath])
            yield from self._beneath[top, touch.beneath]


def _moved(path: str, source: str, destination: str) -> str:
    """Where `path` would be if the folder `source` were at `destination`."""
    inside = within(path, source) and not within(path, destination)
    return destination + path[len(source) :] if inside else path


def _denied_paths(each: Rule, root: str, original: str, home: str) -> Callable[[str], bool]:
    matches = each.denied_paths(original, home)
    return matches if root == original else lambda path: matches(_moved(path, root, original))


def _selects(chosen: Selection, folder: str, path: str, *, absent: bool = False) -> bool:
    """Whether a selection beneath `folder` takes `path` or anything in it. If `absent`, it need not exist."""
    *above, name = path[len(folder) :].strip("/").split("/")
    left_out = chosen.leaves_out(name, folder=os.path.isdir(path))
    if (left_out and not chosen.whole) or any(chosen.leaves_out(step, folder=True) for step in above):
        return False
    if any(map(chosen.takes, (*above, name))):
        return absent or os.path.lexists(path)
    return any(entries(path, chosen))
