"""The verdict on every action, and on every read by a tool."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from opendot.guard.disk import Disk, within
from opendot.guard.findings import NO_SNAPSHOT, Effect, Findings, Touch, brief
from opendot.guard.places import Concern, Places
from opendot.guard.request import (
    CallTool,
    Ground,
    Holds,
    Policy,
    ReadPath,
    Request,
    RunCommand,
    Verdict,
    WritePath,
)
from opendot.guard.rules import Rule, rule
from opendot.guard.suggestions import for_program

MAX_REASONS = 12

_PLAN = "--plan makes this run read-only"
_READS_THE_WEB = frozenset({"web_search", "web_fetch"})


def judge(request: Request, policy: Policy, ground: Ground) -> Verdict:
    """Deny rules come first. Then what is captured and contained runs, then what is allowed; the rest asks.

    It looks at the file system and changes nothing.
    """
    places = Places(ground)
    named = (each for each in map(rule, policy.deny) if each.names_tool(request.tool))
    if denied := next(named, None):
        verdict = _denied(f"the {request.tool} tool", denied)
    elif isinstance(request, RunCommand):
        verdict = _command(request, policy, places)
    elif isinstance(request, CallTool):
        verdict = _tool(request, policy, places)
    else:
        verdict = _path(request, policy, places)
    return replace(verdict, fence=ground.fence.name if ground.fence else None)


def _deny(reason: str) -> Verdict:
    return Verdict("deny", (reason,))


def _denied(what: str, by: Rule) -> Verdict:
    return _deny(f"{what} matches the deny rule `{by.text}`")


def _decide(
    concerns: Sequence[Concern], policy: Policy, tool: str, allows: Callable[[Rule, Concern], bool]
) -> Verdict:
    """Turns reasons to ask into a verdict, given the allow rules and `--yes`."""
    rules = [rule(text) for text in policy.allow]
    approvals = [next((r for r in rules if r.names_tool(tool) or allows(r, each)), None) for each in concerns]
    open_ = [concern for concern, approval in zip(concerns, approvals, strict=True) if not approval]
    verdict = Verdict(
        "run",
        _reasons(open_ or concerns),
        escapes=_reasons([concern for concern in concerns if concern.escapes]),
        destructive=any(concern.destructive for concern in concerns),
    )
    if not open_:
        used = dict.fromkeys(approval.text for approval in approvals if approval)
        return replace(verdict, approved_by=f"rule {', '.join(used)}" if used else None)
    offered = tuple(dict.fromkeys(concern.rule for concern in open_))
    if policy.yes:
        return replace(verdict, approved_by="--yes")
    return replace(
        verdict, verdict="ask", rules=offered if all(offered) and len(offered) <= MAX_REASONS else ()
    )


def _reasons(concerns: Sequence[Concern]) -> tuple[str, ...]:
    ordered = sorted(concerns, key=lambda concern: (not concern.destructive, not concern.leaves_fence))
    reasons = list(dict.fromkeys(concern.reason for concern in ordered))
    more = len(reasons) - MAX_REASONS
    return (*reasons[:MAX_REASONS], f"and {more} more") if more > 0 else tuple(reasons)


def _tool(request: CallTool, policy: Policy, places: Places) -> Verdict:
    tool, host = request.tool, request.host
    for each in map(rule, policy.deny):
        if each.text == tool or (host and each.names_host(host, subdomains=True)):
            return _denied(f"{tool} on {host}" if host else f"the {tool} tool", each)
    if policy.plan and request.effect != "read" and tool not in _READS_THE_WEB:
        return _deny(f"{tool} can change things, and {_PLAN}")
    concerns = []
    if request.effect == "external":
        doing = f"sends a request to {host}" if host else "acts outside the workspace"
        offer = f"host:{host}" if host else f"tool:{tool}"
        concerns.append(Concern(f"{tool} {doing}; undo cannot take that back", rule=offer))
    elif request.effect == "change" and places.ground.too_big:
        concerns.append(
            Concern(f"{tool} changes files, and the workspace is too big to capture", rule=f"tool:{tool}")
        )
    return _decide(
        concerns,
        policy,
        tool,
        lambda r, _: r.text == tool or bool(host and r.names_host(host, subdomains=False)),
    )


def _path(request: ReadPath | WritePath, policy: Policy, places: Places) -> Verdict:
    given = os.path.join(places.root, request.path)
    real = Disk().resolve(given)
    if not real:
        return _deny(f"{request.path} leads to no definite file")
    touch = Touch("read" if isinstance(request, ReadPath) else "write", real, os.path.normpath(given))
    if refusal := _forbidden([touch], policy, places):
        return refusal
    if not touch.changes or places.is_scratch(real, None):
        return Verdict("run")
    if policy.plan:
        return _deny(f"{request.tool} changes {places.show(real)}, and {_PLAN}")
    concerns = []
    if concern := places.concern(touch, None):
        # The file is saved first, wherever it is, so only one that history leaves out is lost.
        reason = request.tool + concern.reason.removeprefix("it")
        concerns.append(Concern(reason, touch, concern.rule, escapes=within(real, places.root)))
    verdict = _decide(
        concerns, policy, request.tool, lambda r, _: r.allows_path(real, places.root, places.home)
    )
    return replace(verdict, targets=(Path(real),))


def _forbidden(
    touches: Sequence[Touch], policy: Policy, places: Places, *, hiding: bool = True
) -> Verdict | None:
    """The refusal, if any of these paths is hidden or denied."""
    rules = [rule(text) for text in policy.deny]
    for touch in {(touch.path, touch.spelled, touch.beneath, touch.how): touch for touch in touches}.values():
        for path in {touch.path, touch.spelled}:
            if hiding and places.is_hidden(path):
                return _deny(f"{places.show(path)} holds secrets, and is hidden from the agent")
            for each in rules:
                if each.denies_path(path, places.root, places.home):
                    return _denied(places.show(path), each)
        searched = [
            each for each in rules if each.is_pathlike or os.path.lexists(f"{places.root}/{each.text}")
        ]
        if searched and touch.how not in ("name", "list"):
            for path in places.beneath(touch):
                for each in searched:
                    if each.denies_path(path, places.root, places.home):
                        return _denied(f"{places.show(path)}, beneath {places.show(touch.path)},", each)
            if touch.beneath and places.exhausted:
                return _deny(
                    f"{places.show(touch.path)} holds too many files to check against the deny rules"
                )
    return None


def _command(request: RunCommand, policy: Policy, places: Places) -> Verdict:
    # Loaded here, so that a run with no shell command never pays for tree-sitter.
    from opendot.guard.bash.walk import classify

    fence = places.ground.fence
    sealed = bool(fence and fence.sealed)
    found = classify(
        request.text, cwd=str(request.cwd), root=places.root, home=places.home, scratch=places.scratch
    )
    denies = [rule(text) for text in policy.deny]
    for each in denies:
        if part := each.denied_part(found.parts, places.home):
            return _denied(f"`{brief(part.source)}`", each)
    if refusal := _forbidden(found.touches, policy, places, hiding=not sealed):
        return refusal
    if found.truncated and any(
        each.text != "unfenced" and not each.text.startswith("tool:") for each in denies
    ):
        return _deny("the command is too long or deep to check against the deny rules; split it up")
    if policy.plan and (change := _change(request, found, places)):
        return _deny(f"{change}, and {_PLAN}")

    concerns = [] if sealed or policy.plan else _concerns(found, places, fence)
    leaves = (request.unfenced and bool(fence)) or any(concern.leaves_fence for concern in concerns)
    if (leaves or request.unfenced) and any(each.text == "unfenced" for each in denies):
        why = next(
            (concern.reason for concern in concerns if concern.leaves_fence), "it asks to run unfenced"
        )
        return _deny(f"{why.partition(';')[0]}, and the deny rule `unfenced` forbids leaving the fence")
    leaves = leaves and bool(fence) and not sealed
    if leaves:
        # The whole command leaves, so the fence no longer contains its other parts either.
        concerns = _concerns(found, places, None) or [_leaving(found)]

    verdict = _decide(concerns, policy, request.tool, lambda each, concern: _allows(each, concern, places))
    changed = (touch for touch in found.touches if touch.changes and touch.how != "git")
    targets = dict.fromkeys(touch.path for touch in changed if not places.is_scratch(touch.path, fence))
    verdict = replace(verdict, leaves_fence=leaves, targets=tuple(map(Path, targets)))
    if found.prefixed and not sealed:
        verdict = _without_snapshot(verdict, request, found, policy, places)
    doubts = (
        f"`{brief(part.source)}` is only known when it runs, so the deny rule `{each.text}` cannot be checked"
        for each in denies
        for part in found.parts
        if each.may_deny(part, places.home)
    )
    doubt = next(doubts, None)
    return _needs_person(verdict, doubt, "") if doubt and verdict.verdict != "deny" else verdict


def _concerns(found: Findings, places: Places, fence: Holds | None) -> list[Concern]:
    concerns = []
    for effect in found.effects:
        if effect.kind == "escape" or (effect.kind == "loopback" and not (fence and fence.private)):
            reason = f"{effect.reason}; undo cannot take that back"
            concerns.append(
                Concern(reason, effect, effect.rule, leaves_fence=True, destructive=effect.destructive)
            )
        elif not fence:
            why = "outside the fence" if places.ground.fence else "with no fence in force"
            concerns.append(Concern(f"{effect.reason}; {why}, it could change anything", effect, effect.rule))
        elif exposed := places.exposed(fence):
            concerns.append(Concern(f"{effect.reason}, and {exposed}", effect, effect.rule))
    return concerns + [concern for touch in found.touches if (concern := places.concern(touch, fence))]


def _leaving(found: Findings) -> Concern:
    """For a command that asks to leave the fence although nothing in it needs to."""
    part = next((part for part in reversed(found.parts) if part.words), None)
    offer = for_program([part.words[0].text]) if part else ""
    effect = Effect("opaque", "it asks to run outside the fence", part, offer)
    return Concern(effect.reason, effect, offer)


def _allows(each: Rule, concern: Concern, places: Places) -> bool:
    about = concern.about
    if isinstance(about, Touch):
        if each.allows_path(about.path, places.root, places.home):
            return True
        # Allowing a program does not allow every place that its output can be sent.
        if about.redirect and about.part:
            return ">" in each.text and each.allows_text(about.part.source)
    elif about and about.subject is not None:
        exact = about.part and each.text == about.part.source
        return bool(exact or (about.subject and each.allows_text(about.subject)))
    elif about and each.text == "unfenced":
        return about.kind == "opaque" and places.ground.fence is not None
    return bool(about and about.part and each.allows_part(about.part))


def _change(request: RunCommand, found: Findings, places: Places) -> str:
    """The first thing that a read-only run must not do; empty if there is none."""
    fence = places.ground.fence
    if request.unfenced and fence:
        return "it asks to run unfenced"
    for touch in found.touches:
        if touch.changes and not places.is_scratch(touch.path, fence):
            return f"it changes {places.show(touch.path)}"
        if not touch.changes and (concern := places.concern(touch, fence)):
            return concern.reason
    for effect in found.effects:
        contained = fence and fence.read_only and (effect.kind == "opaque" or fence.private)
        if effect.kind == "escape" or not contained:
            return effect.reason
    return ""


def _without_snapshot(
    verdict: Verdict, request: RunCommand, found: Findings, policy: Policy, places: Places
) -> Verdict:
    """History forgets whatever the action destroyed, so nothing else in the action may destroy anything."""
    uses: list[Touch | Effect] = [*found.effects, *(touch for touch in found.touches if touch.changes)]
    if any(not (use.part and use.part.unsaved) for use in uses):
        return _deny(
            f"{NO_SNAPSHOT}=1 covers one command, and others here can change files too; run it by itself"
        )
    reason = f"{NO_SNAPSHOT}=1 keeps no copy of what it destroys; undo cannot bring that back"
    verdict = replace(verdict, no_snapshot=True, escapes=(reason, *verdict.escapes))
    if not request.by_model:
        return replace(verdict, reasons=(reason, *verdict.reasons))
    prefixed = [part for part in found.parts if f"{NO_SNAPSHOT}=1" in part.assignments and part.words]
    for each in map(rule, policy.allow):
        alone = each.text in (NO_SNAPSHOT, f"{NO_SNAPSHOT}=1")
        if NO_SNAPSHOT in each.text and (alone or all(each.allows_part(part) for part in prefixed)):
            return replace(verdict, approved_by=f"rule {each.text}") if verdict.verdict == "run" else verdict
    program = for_program([prefixed[0].words[0].text])
    return _needs_person(verdict, reason, f"{NO_SNAPSHOT}=1 {program}" if program else "")


def _needs_person(verdict: Verdict, reason: str, offer: str) -> Verdict:
    """A question that `--yes` does not answer."""
    asked = verdict.verdict == "ask"
    rules = (offer, *verdict.rules) if offer and (verdict.rules or not asked) else ()
    return replace(verdict, verdict="ask", reasons=(reason, *verdict.reasons), approved_by=None, rules=rules)
