"""Getting a verdict, and a person's answer where it asks."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING

from opendot.errors import Cancelled, Refused
from opendot.guard.judge import judge
from opendot.guard.request import Ground, Policy, ReadPath, Request, RunCommand, Verdict
from opendot.guard.secrets import hidden_paths
from opendot.history.scope import Scope
from opendot.history.states import Why, parent
from opendot.history.store import Store, has_history
from opendot.history.tracker import coverage
from opendot.settings import Settings, remember_rules
from opendot.workspace.caller import Caller, Question

if TYPE_CHECKING:
    from opendot.workspace.shell import Shell

_MOST_MOUNTS = 300


class Gate:
    def __init__(
        self, settings: Settings, shell: "Shell", store: Store, scope: Scope, *, sandboxed: bool
    ) -> None:
        self._settings, self.shell, self._store, self._scope = settings, shell, store, scope
        self._sandboxed = sandboxed
        self._always: list[str] = []
        self._for_session: dict[str | None, list[str]] = {}

    @cached_property
    def _bare_ground(self) -> Ground:
        ground = Ground(self._settings.root, self.shell.scratch, hidden_paths(self._settings.home))
        return replace(ground, skipped=self._scope.skips) if self._scope.skip else ground

    def ground(self, request: Request) -> Ground:
        fence = self.shell.holds if isinstance(request, RunCommand) or self._sandboxed else None
        if isinstance(request, ReadPath):
            return replace(self._bare_ground, fence=fence) if fence else self._bare_ground
        if not has_history(self._store.folder):
            return replace(self._bare_ground, fence=fence, too_big=self._store.too_big)
        with self._store.reading() as reader:
            left_out = reader.tracker.index.uncaptured(Why.SKIPPED, Why.NO_ROOM, Why.UNREADABLE)
            too_big = coverage(reader.database) == "too-big"
        paths = set(left_out)
        if fence and len(paths) > _MOST_MOUNTS:  # too many to protect one by one, so what may write them asks
            fence = replace(fence, read_only=False)
        while isinstance(request, RunCommand) and len(paths) > _MOST_MOUNTS:
            deepest = max(path.count("/") for path in paths)
            paths = {parent(path) if path.count("/") == deepest else path for path in paths}
        uncaptured = tuple(Path(self._scope.full(path)) for path in sorted(paths))
        return replace(self._bare_ground, fence=fence, uncaptured=uncaptured, too_big=too_big)

    def planning(self, caller: Caller) -> bool:
        return self._settings.plan or caller.plan

    def verdict(self, request: Request, caller: Caller, ground: Ground | None = None) -> Verdict:
        settings = self._settings
        allow = (*settings.allow, *self._always, *self._for_session.get(caller.session, ()))
        policy = Policy(allow, settings.deny, settings.yes, self.planning(caller))
        return judge(request, policy, ground or self.ground(request))

    def settle(
        self,
        verdict: Verdict,
        summary: str,
        tool: str,
        caller: Caller,
        on_refusal: Callable[[str], None] | None = None,
    ) -> Verdict:
        """The verdict as `run`, with who approved it. Otherwise raises `Refused`, after telling `on_refusal` why."""
        if verdict.verdict == "run":
            return verdict
        reasons = "; ".join(verdict.reasons)
        if verdict.verdict == "deny":
            refusal = Refused(f"Denied, so it did not run: {reasons}.")
        elif not caller.approve or not (answer := caller.approve(Question(summary, verdict, tool))):
            refusal = Refused(
                f"Declined, as it needs an approval that nobody could give: {reasons}.",
                _how_to_approve(verdict, caller),
                unanswered=True,
            )
        elif answer.choice == "no":
            refusal = Refused(f"The user declined it. {answer.message}".rstrip())
        else:
            if answer.choice == "always":
                remember_rules(self._settings, verdict.rules)
                self._always += verdict.rules
            elif answer.choice == "session":
                self._for_session.setdefault(caller.session, []).extend(verdict.rules)
            return replace(verdict, verdict="run", approved_by="person")
        if on_refusal:
            on_refusal(refusal.message)
        if caller.cancel.is_set():
            raise Cancelled("Cancelled before anything was changed.")
        caller.on_refusal(refusal)
        raise refusal


def _how_to_approve(verdict: Verdict, caller: Caller) -> str:
    ways = [" ".join(f"--allow {quote(rule)}" for rule in verdict.rules)] if verdict.rules else []
    if not (verdict.no_snapshot and caller.by_model):
        ways.append("--yes")
    return f"The user can approve it with {' or '.join(ways)}." if ways else ""
