"""Weighs what the classifier found in a command against the fence and the rules."""

import os
from dataclasses import replace
from pathlib import Path

from opendot.guard import matching
from opendot.guard.bash.walk import classify
from opendot.guard.decision import PLAN, Concern, decide, denied, deny
from opendot.guard.findings import NO_SNAPSHOT, Effect, Findings, Touch, brief
from opendot.guard.lookout import kept_from_job
from opendot.guard.places import Places
from opendot.guard.request import Holds, Policy, RunCommand, Verdict
from opendot.guard.rules import UNFENCED, Rule, rule
from opendot.guard.suggestions import for_program

_PREFIX = f"{NO_SNAPSHOT}=1"


def judge_command(request: RunCommand, policy: Policy, places: Places) -> Verdict:
    fence = places.ground.fence
    sealed = bool(fence and fence.sealed)
    found = classify(
        request.text, cwd=str(request.cwd), root=places.root, home=places.home, scratch=places.scratch
    )
    if refusal := _forbidden(found, policy, places) or (not sealed and places.hides(found.touches)):
        return refusal
    if policy.plan and (change := _change(request, found, places)):
        return deny(f"{change}, and {PLAN}")

    concerns = [] if sealed or policy.plan else _concerns(found, places, fence)
    needs = [concern.reason.partition(";")[0] for concern in concerns if concern.leaves_fence]
    needs += ["it asks to run unfenced"] if request.unfenced else []
    if needs and rule(UNFENCED) in map(rule, policy.deny):
        return deny(f"{needs[0]}, and the deny rule `{UNFENCED}` forbids leaving the fence")
    leaves = bool(needs and fence and not sealed)
    if (leaves or not fence) and (refusal := places.hides_beneath(found.touches)):
        return refusal
    if leaves:
        # The whole command leaves, so the fence no longer contains its other parts either.
        concerns = _concerns(found, places, None) or [_leaving(found)]

    verdict = decide(concerns, policy, request.tool, lambda each, concern: _allows(each, concern, places))
    changed = (touch.path for touch in found.touches if touch.changes and touch.how != "git")
    targets = (Path(path) for path in dict.fromkeys(changed) if not places.is_scratch(path, fence))
    verdict = replace(verdict, leaves_fence=leaves, targets=tuple(targets))
    if request.background and fence and fence.read_only and not (leaves or sealed):
        verdict = replace(verdict, read_only=kept_from_job(places.root, found))
    if any(part.unsaved for part in found.parts) and not sealed:
        verdict = _without_snapshot(verdict, request, found, policy, places)
    return verdict if verdict.verdict == "deny" else _doubted(verdict, found, policy, places)


def _forbidden(found: Findings, policy: Policy, places: Places) -> Verdict | None:
    for each in map(rule, policy.deny):
        if part := matching.denied_part(each, found.parts, places.home):
            return denied(f"`{brief(part.source)}`", each)
        if found.truncated and not each.is_about_tools:
            return deny("the command is too long or deep to check against the deny rules; split it up")
    return places.denies(found.touches, policy)


def _doubted(verdict: Verdict, found: Findings, policy: Policy, places: Places) -> Verdict:
    for each in map(rule, policy.deny):
        for part in found.parts:
            if matching.may_deny(each, part, places.home):
                reason = f"`{brief(part.source)}` is only known when it runs, and could match the deny rule"
                return _needs_person(verdict, f"{reason} `{each.text}`", "")
    return verdict


def _concerns(found: Findings, places: Places, fence: Holds | None) -> list[Concern]:
    concerns = []
    private = bool(fence and fence.private)
    for effect in found.effects:
        if effect.kind == "signal" and private:
            # It must stay inside: out there, the same process numbers belong to other programs.
            reason = f"{effect.reason} in the fence; to reach the host's, run it unfenced"
            concerns.append(Concern(reason, effect, effect.rule))
        elif effect.kind in ("escape", "signal") or (effect.kind == "loopback" and not private):
            reason = f"{effect.reason}; undo cannot take that back"
            concerns.append(
                Concern(reason, effect, effect.rule, leaves_fence=True, destructive=effect.destructive)
            )
        elif not fence:
            where = "outside the fence" if places.ground.fence else "with no fence in force"
            concerns.append(
                Concern(f"{effect.reason}; {where}, it could change anything", effect, effect.rule)
            )
        elif exposed := places.exposed(fence):
            concerns.append(Concern(f"{effect.reason}, and {exposed}", effect, effect.rule))
    for touch in found.touches:
        words = touch.part.words if touch.part and not touch.redirect else ()
        who = brief(os.path.basename(words[0].text)) if words else "a redirect"
        if touch.changes and (concern := places.concern(touch, fence, who)):
            concerns.append(concern)
    return concerns


def _leaving(found: Findings) -> Concern:
    """For a command that asks to leave the fence although nothing in it needs to."""
    part = next((part for part in reversed(found.parts) if part.words), None)
    offer = for_program([part.words[0].text]) if part else ""
    effect = Effect("opaque", "it asks to run outside the fence", part, offer)
    return Concern(effect.reason, effect, offer)


def _allows(each: Rule, concern: Concern, places: Places) -> bool:
    about = concern.about
    part = about.part if about else None
    if part and each.text == part.source and "…" not in each.text:
        return True
    if isinstance(about, Touch):
        if each.allows_path(about.path, places.root, places.home):
            return True
        if about.redirect:
            # Allowing a program does not allow every place that its output can be sent.
            return False
    elif about and each.text == UNFENCED:
        return about.kind == "opaque" and places.ground.fence is not None
    elif about and about.subject is not None:
        return bool(about.subject) and each.text in (about.subject, about.rule)
    return bool(part and matching.allows(each, part, places.home))


def _change(request: RunCommand, found: Findings, places: Places) -> str:
    """The first thing in the command that a read-only run must not do; empty if there is none."""
    fence = places.ground.fence
    if request.unfenced and fence:
        return "it asks to run unfenced"
    for effect in found.effects:
        contained = effect.kind == "opaque" or (effect.kind == "loopback" and fence and fence.private)
        if not (contained and fence and fence.read_only):
            return effect.reason
    for touch in found.touches:
        if touch.changes and not places.is_scratch(touch.path, fence):
            return f"it changes {places.show(touch.path)}"
    return ""


def _without_snapshot(
    verdict: Verdict, request: RunCommand, found: Findings, policy: Policy, places: Places
) -> Verdict:
    """History forgets whatever the action destroyed, so nothing else in the action may destroy anything."""
    uses: list[Touch | Effect] = [*found.effects, *(touch for touch in found.touches if touch.changes)]
    if any(not (use.part and use.part.unsaved) for use in uses):
        return deny(f"{_PREFIX} covers one command, and others here can change files too; run it by itself")
    reason = f"{_PREFIX} keeps no copy of what it destroys; undo cannot bring that back"
    verdict = replace(verdict, no_snapshot=True, escapes=(reason, *verdict.escapes))
    if not request.by_model:
        return replace(verdict, reasons=(reason, *verdict.reasons))
    prefixed = [part for part in found.parts if _PREFIX in part.assignments and part.words]
    for each in map(rule, policy.allow):
        alone = each.text in (NO_SNAPSHOT, _PREFIX)
        if alone or (
            NO_SNAPSHOT in each.text and all(matching.allows(each, p, places.home) for p in prefixed)
        ):
            approved_by = f"rule {each.text}" if verdict.verdict == "run" else None
            return replace(verdict, reasons=(*verdict.reasons, reason), approved_by=approved_by)
    program = for_program([prefixed[0].words[0].text])
    return _needs_person(verdict, reason, f"{_PREFIX} {program}" if program else "")


def _needs_person(verdict: Verdict, reason: str, offer: str) -> Verdict:
    """A question that `--yes` does not answer."""
    rules = (offer, *verdict.rules) if offer and (verdict.rules or verdict.verdict == "run") else ()
    return replace(verdict, verdict="ask", reasons=(reason, *verdict.reasons), approved_by=None, rules=rules)
