"""One simple command: expands its words, opens its redirects and makes its assignments, in bash's order."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from opendot.guard.bash.builtins import assign
from opendot.guard.bash.expansion import Expander
from opendot.guard.bash.state import Flow, State, either, merge, restore
from opendot.guard.bash.syntax import Array, Redirect, Simple, Text, Token
from opendot.guard.findings import NO_SNAPSHOT, UNKNOWN, Part, Word
from opendot.guard.programs.call import Call

if TYPE_CHECKING:
    from opendot.guard.bash.walk import Walker

_DECLARES = frozenset({"export", "local", "declare", "readonly", "typeset"})
_DESCRIPTOR = re.compile(r"[1-9]?-?")
_NULL = (Text("/dev/null", False),)


def follow(walker: "Walker", command: Simple, state: State, stdin: Word) -> Flow:
    part = Part((), command.source, state.cwd, unsaved=walker.unsaved)
    expander = walker.expander(part, state, stdin)
    words: list[Word] = []
    for token in command.words:
        # As in an assignment, the value in `export a=$b` is not split.
        added = [expander.string(token)] if words and words[0].text in _DECLARES else expander.words(token)
        walker.spend(len(added), sum(len(word.text) for word in added))
        words += added
    part.words = tuple(words)
    for redirect in command.redirects:
        stdin = _open(Call(walker, part, state, stdin), redirect, expander)
    state = expander.state
    for token in command.assignments:
        part.assignments += (_assign(Call(walker, part, state, stdin), token, expander),)
    if not words:
        walker.findings.parts.append(part)
        return either([expander.state], Word(""))

    outer = walker.unsaved
    walker.unsaved = part.unsaved = outer or f"{NO_SNAPSHOT}=1" in part.assignments
    flow = walker.invoke(part, expander.state, stdin)
    walker.unsaved = outer
    if names := [text.partition("=")[0].removesuffix("+") for text in part.assignments]:
        flow = Flow(restore(flow.succeeded, state, names), restore(flow.failed, state, names), flow.output)
    opened = [each for each in command.redirects if not each.operator.startswith("<<")]
    if all(each.descriptor == "2" and each.target == _NULL for each in opened):
        return flow
    # A redirect that cannot be opened stops the command from running at all.
    return Flow(flow.succeeded, merge([*flow.failed, state]), replace(flow.output, known=False))


def _assign(call: Call, token: Token, expander: Expander) -> str:
    head, rest = token[0], token[1:]
    assert isinstance(head, Text)
    name, _, start = head.value.partition("=")
    if len(rest) == 1 and isinstance(rest[0], Array):
        values = [word for element in rest[0].elements for word in expander.words(element)]
        if any(value.text.startswith("[") for value in values):
            call.unresolved("sets array elements by index")
    else:
        values = [expander.string((Text(start, False), *rest) if start else rest)]
        # bash expands a `~` after each `:` too.
        values = [replace(value, known=False) if ":~" in start else value for value in values]
    call.walker.spend(len(values), sum(len(value.text) for value in values))
    call.state = expander.state
    expander.state = assign(call, name, *values)
    return f"{name}={' '.join(value.text for value in values)}"


def _open(call: Call, redirect: Redirect, expander: Expander) -> Word:
    """Records what a redirect opens, and gives the command's input."""
    operator = redirect.operator
    feeds = operator[0] == "<" and redirect.descriptor in ("", "0")
    if operator.startswith("<<"):
        body = expander.string(redirect.target)
        return body if feeds else call.stdin
    # A file that is open for reading could be opened again for writing, as /dev/stdout.
    if redirect.descriptor.startswith("{") or (operator[0] == "<" and not feeds):
        call.unresolved("rearranges its file descriptors")
    for target in expander.words(redirect.target):
        if operator[-1] == "&" and target.known and _DESCRIPTOR.fullmatch(target.text):
            continue
        if operator[-1] == "&" and target.text.rstrip("-").isdigit():
            call.unresolved("rearranges its file descriptors")
        elif operator == "<":
            call.touch("read", target, redirect=True)
        else:
            call.touch("append" if operator.endswith(">>") else "write", target, redirect=True)
    return UNKNOWN if feeds else call.stdin
