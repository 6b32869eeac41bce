"""What a client may do and see through the ledger. A model may do less than a person."""

import os
from collections.abc import Callable
from dataclasses import replace

from opendot.guard import planting
from opendot.guard.request import CallTool
from opendot.history.diff import FileDiff
from opendot.history.listing import listed
from opendot.history.records import label
from opendot.history.undoing import Restored
from opendot.phrases import some
from opendot.workspace import Workspace
from opendot.workspace.caller import Caller


class _MustAsk(Exception):
    def __init__(self, paths: list[str], reasons: list[str]) -> None:
        self.paths, self.reasons = paths, tuple(reasons)


def permitted(
    move: Callable[..., Restored],
    verb: str,
    id: int | None,
    forced: bool,
    workspace: Workspace,
    caller: Caller,
) -> Restored:
    """Makes the undo or redo if plan mode and the rules allow it.

    A model must ask before it overrules the user or gains rights. That is judged under the lock, since by the time
    that a lock or an answer has come, the last action can be another one.
    """
    gate, caller = workspace.gate, replace(caller, tool=verb)
    summary = f"{verb} {label(id)}" if id else verb
    if (verdict := gate.verdict(CallTool(verb, "change"), caller)).verdict == "deny":
        gate.settle(verdict, summary, verb, caller)
    if not caller.by_model:
        return move()
    approved: set[str] = set()

    def vet(paths: list[str]) -> None:
        new, also = sorted(set(paths) - approved), planting.reached(workspace.root)
        reasons = [f"it may replace your own later edits to {some(listed(new))}"] if forced and new else []
        if watched := [path for path in new if planting.watched(path, also)]:
            reasons.append(f"it changes {some(watched)}, which can run programs or grant rights")
        if reasons:
            raise _MustAsk(new, reasons)

    while True:
        try:
            return move(vet=vet)
        except _MustAsk as question:
            verdict = gate.verdict(CallTool(verb, "external"), caller)
            if verdict.verdict == "ask":
                verdict = replace(verdict, reasons=question.reasons, escapes=())
            gate.settle(verdict, summary, verb, caller)
            approved.update(question.paths)


def readable(diff: FileDiff, workspace: Workspace, caller: Caller) -> str:
    """The diff's text. History is no way for a model to see a file that it may not read, or a key."""
    if not caller.by_model:
        return diff.text
    # In full, or a folder named `~` would be taken for the home.
    if workspace.may_read(os.path.join(workspace.root, diff.path), caller=replace(caller, tool="read")):
        return workspace.mask(diff.text)
    return f"# {diff.path}: {diff.change}, and may not be read\n"
