"""Turns reasons to ask into a verdict, given the allow rules and `--yes`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from opendot.guard.findings import Effect, Touch
from opendot.guard.request import Policy, Verdict
from opendot.guard.rules import Rule, rule

MAX_REASONS = 12
PLAN = "--plan makes this run read-only"


@dataclass(frozen=True)
class Concern:
    """One reason to ask."""

    reason: str
    about: Touch | Effect | None = None
    rule: str = ""
    """An `allow` rule that would settle it."""
    escapes: bool = True
    leaves_fence: bool = False
    destructive: bool = False


def deny(reason: str) -> Verdict:
    return Verdict("deny", (reason,))


def denied(what: str, by: Rule, advice: str = "") -> Verdict:
    return deny(f"{what} matches the deny rule `{by.text}`" + (advice and f"; {advice}"))


def decide(
    concerns: Sequence[Concern], policy: Policy, tool: str, allows: Callable[[Rule, Concern], bool]
) -> Verdict:
    rules = [rule(text) for text in policy.allow]
    approvals = [next((r for r in rules if r.names_tool(tool) or allows(r, each)), None) for each in concerns]
    unsettled = [concern for concern, approval in zip(concerns, approvals, strict=True) if not approval]
    verdict = Verdict(
        "run",
        _reasons(unsettled or concerns),
        escapes=_reasons([concern for concern in concerns if concern.escapes]),
        destructive=any(concern.destructive for concern in concerns),
    )
    if not unsettled:
        used = dict.fromkeys(approval.text for approval in approvals if approval)
        return replace(verdict, approved_by=f"rule {', '.join(used)}" if used else None)
    if policy.yes:
        return replace(verdict, approved_by="--yes")
    return replace(verdict, verdict="ask", rules=_offer(unsettled, allows))


def _offer(concerns: Sequence[Concern], allows: Callable[[Rule, Concern], bool]) -> tuple[str, ...]:
    """The fewest rules that settle every concern; none if some concern cannot be settled by one."""
    offered: list[Rule] = []
    for concern in concerns:
        if not any(allows(each, concern) for each in offered):
            offered.append(rule(concern.rule))
            if not concern.rule or not allows(offered[-1], concern) or len(offered) > MAX_REASONS:
                return ()
    return tuple(each.text for each in offered)


def _reasons(concerns: Sequence[Concern]) -> tuple[str, ...]:
    gravest_first = sorted(concerns, key=lambda concern: (not concern.destructive, not concern.leaves_fence))
    reasons = list(dict.fromkeys(concern.reason for concern in gravest_first))
    more = len(reasons) - MAX_REASONS
    return (*reasons[:MAX_REASONS], f"and {more} more") if more > 0 else tuple(reasons)
