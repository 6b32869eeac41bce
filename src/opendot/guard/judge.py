"""The verdict on every action, and on every read by a tool."""

import os
from dataclasses import replace
from pathlib import Path

from opendot.guard.decision import PLAN, Concern, decide, denied, deny
from opendot.guard.disk import Disk, within
from opendot.guard.findings import Touch
from opendot.guard.places import Places
from opendot.guard.request import CallTool, Ground, Policy, ReadPath, Request, RunCommand, Verdict, WritePath
from opendot.guard.rules import Rule, rule

_ONLY_READ_THE_WEB = frozenset({"web_search", "web_fetch"})


def judge(request: Request, policy: Policy, ground: Ground) -> Verdict:
    """Deny rules come first. Then what is captured and contained runs, then what is allowed; the rest asks.

    It looks at the file system, and changes nothing.
    """
    places = Places(ground)
    if named := next((each for each in map(rule, policy.deny) if each.names_tool(request.tool)), None):
        verdict = denied(f"the {request.tool} tool", named)
    elif isinstance(request, RunCommand):
        # Loaded here, so that a run with no shell command never pays for tree-sitter.
        from opendot.guard.commands import judge_command

        verdict = judge_command(request, policy, places)
    elif isinstance(request, CallTool):
        verdict = _judge_tool(request, policy, ground)
    else:
        verdict = _judge_path(request, policy, places)
    return replace(verdict, fence=ground.fence.name if ground.fence else None)


def _judge_tool(request: CallTool, policy: Policy, ground: Ground) -> Verdict:
    tool, host = request.tool, request.host

    def names(each: Rule, *, subdomains: bool) -> bool:
        on_host = bool(host and each.names_host(host, subdomains=subdomains))
        return on_host or each.text == tool or each.names_tool(tool)

    for each in map(rule, policy.deny):
        if names(each, subdomains=True):
            return denied(f"{tool} on {host}" if host else f"the {tool} tool", each)
    from_host = request.effect == "external" or tool.startswith("mcp__")
    if from_host and ground.fence and ground.fence.sealed and not ground.fence.online:
        return deny(f"{tool} would act from the host, outside the sandbox; --sandbox-net allows that")
    if policy.plan and request.effect != "read" and tool not in _ONLY_READ_THE_WEB:
        return deny(f"{tool} can change things, and {PLAN}")
    concerns = []
    if request.effect == "external":
        doing = f"sends a request to {host}" if host else "acts outside the workspace"
        offer = f"host:{host}" if host else f"tool:{tool}"
        concerns.append(Concern(f"{tool} {doing}; undo cannot take that back", rule=offer))
    elif request.effect == "change" and ground.too_big:
        reason = f"{tool} changes files, and the workspace is too big to capture"
        concerns.append(Concern(reason, rule=f"tool:{tool}"))
    return decide(concerns, policy, tool, lambda each, _: names(each, subdomains=False))


def _judge_path(request: ReadPath | WritePath, policy: Policy, places: Places) -> Verdict:
    given = os.path.join(places.root, request.path)
    real = Disk().resolve(given)
    if not real:
        return deny(f"{request.path} leads to no definite file")
    touch = Touch("read" if isinstance(request, ReadPath) else "write", real, os.path.normpath(given))
    if refusal := places.hides([touch]) or places.denies([touch], policy):
        return refusal
    scratch, fence = places.is_scratch(real, None), places.ground.fence
    if fence and fence.sealed and not scratch and not within(real, places.root):
        return deny(f"{places.show(real)} is on the host, outside the sandbox")
    if scratch or not touch.changes:
        return Verdict("run")
    if policy.plan:
        return deny(f"{request.tool} changes {places.show(real)}, and {PLAN}")
    concern = places.concern(touch, None, request.tool)
    # A file outside is saved first, so only one that history leaves out is beyond undo.
    concerns = [Concern(concern.reason, touch, concern.rule, within(real, places.root))] if concern else []
    verdict = decide(
        concerns, policy, request.tool, lambda r, _: r.allows_path(real, places.root, places.home)
    )
    return replace(verdict, targets=(Path(real),))
