"""Follows a command's control flow, and hands each simple command to the knowledge about programs."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from opendot.guard.bash.builtins import BUILTINS, assign
from opendot.guard.bash.expansion import Expander
from opendot.guard.bash.scanner import scan
from opendot.guard.bash.simple import follow
from opendot.guard.bash.state import Flow, State, common, either, merge, restore
from opendot.guard.bash.syntax import (
    MAX_DEPTH,
    MAX_WORDS,
    Script,
    Simple,
    TooComplex,
    bare,
)
from opendot.guard.disk import Disk, within
from opendot.guard.findings import UNKNOWN, Effect, Findings, Part, Word
from opendot.guard.programs.call import Call
from opendot.guard.programs.catalogue import examine

MAX_TEXT_READ = 2**23
_FEW_MATCHES = 10


def classify(text: str, *, cwd: str, root: str, home: str, scratch: str) -> Findings:
    """Everything that the command visibly does. Nothing is run, and any text at all gets an answer."""
    known = {"HOME": home, "PWD": cwd, "TMPDIR": scratch, "IFS": " \t\n"}
    state = State(cwd, {name: (Word(value),) for name, value in known.items()})
    # If a command is too long only for what its globs match, it is read again with those in summary.
    for disk in (Disk(), Disk(_FEW_MATCHES)):
        walker = Walker(root, home, scratch, disk)
        try:
            walker.text(text.replace("\0", ""), state, UNKNOWN)  # bash drops NUL bytes.
            return walker.findings
        except (TooComplex, RecursionError):
            if disk.widest <= _FEW_MATCHES:
                break
    walker.findings.truncated = True
    walker.findings.effects.append(Effect("opaque", "the command is too long or deep to follow", None))
    return walker.findings


@cache
def _language() -> Language:
    return Language(tree_sitter_bash.language())


@lru_cache(maxsize=256)
def _parse(outline: str) -> Node | None:
    root = Parser(_language()).parse(outline.encode() + b"\n").root_node
    return None if root.has_error else root


@lru_cache(maxsize=16)
def _own_bins(search_path: str, root: str) -> tuple[str, ...]:
    """The folders on PATH in which the agent can put a program, such as an active virtualenv's."""
    folders = search_path.split(os.pathsep)
    return tuple(each for each in folders if not os.path.isabs(each) or within(os.path.realpath(each), root))


class Walker:
    """Branches that may or may not run are all followed, each with the states that can reach it."""

    def __init__(self, root: str, home: str, scratch: str, disk: Disk) -> None:
        self.root, self.home, self.scratch = root, home, scratch
        self.findings = Findings()
        self.disk = disk
        self.own_bins = _own_bins(os.environ.get("PATH", ""), root)
        self.jumps: list[State] = []
        """The states at each `break`, `continue` and `return`."""
        self._functions: dict[str, list[tuple[Script, Node]]] = {}
        self.unsaved = False
        """The command being followed is under the OPENDOT_NO_SNAPSHOT=1 prefix."""
        self._depth = self._words = self._read = 0

    def text(self, text: str, state: State, stdin: Word) -> Flow:
        self.spend(1, len(text))
        return self._script(scan(text), state, stdin)

    def spend(self, words: int, characters: int = 0) -> None:
        self._words += words
        self._read += characters
        if self._words > MAX_WORDS or self._read > MAX_TEXT_READ or self._depth > MAX_DEPTH * 3:
            raise TooComplex

    def expander(self, part: Part, state: State, stdin: Word) -> Expander:
        def substitute(script: Script, state: State) -> Word:
            return self._script(script, state, replace(stdin, known=False)).output

        call = Call(self, part, state, stdin)
        return Expander(state, self.disk, substitute, call.unresolved, partial(call.touch, "read"))

    def invoke(self, part: Part, state: State, stdin: Word) -> Flow:
        """Like `call`, but the name may be a function's. Each of its definitions so far is followed."""
        name = part.words[0]
        if name.known and state.get(f"function {name.text}").known:
            self.findings.parts.append(part)
            flow = either([])
        else:
            flow = self.call(part, state, stdin)
        for script, body in tuple(self._functions.get(name.text, ())):
            mark = len(self.jumps)
            self.spend(1)
            after = self._node(script, body, [state.set("@", *part.words[1:])], UNKNOWN).states
            flow = either(merge(flow.states + restore(after + self.jumps[mark:], state, ["@"])))
        return flow

    def call(self, part: Part, state: State, stdin: Word) -> Flow:
        """Judges one program or builtin with its expanded arguments."""
        self._depth += 3
        self.spend(1 + len(part.words) // 8)
        self.findings.parts.append(part)
        call = Call(self, part, state, stdin)
        builtin = BUILTINS.get(part.words[0].text) if part.words[0].known else None
        flow = (builtin or examine)(call) or either([call.state], call.output)
        self._depth -= 3
        return flow

    def _script(self, script: Script, state: State, stdin: Word) -> Flow:
        root = _parse(script.outline)
        if script.broken or not root:
            self.findings.effects.append(Effect("opaque", "the command's syntax could not be followed", None))
        if root:
            return self._node(script, root, [state], stdin)
        # bash runs the lines before a syntax error, so every command is still judged.
        states = [state]
        for command in script.commands.values():
            states = self._simple(command, states, UNKNOWN).states or states
        return either(states)

    def _node(self, script: Script, node: Node, states: list[State], stdin: Word) -> Flow:
        self._depth += 1
        self.spend(0)
        flow = self._dispatch(script, node, states, stdin)
        self._depth -= 1
        return flow

    def _dispatch(self, script: Script, node: Node, states: list[State], stdin: Word) -> Flow:
        children = node.named_children
        match node.type:
            case "command" | "word" if node.end_byte - node.start_byte == 1:
                return self._simple(script.commands.get(node.start_byte, Simple()), states, stdin)
            case "list" | "pipeline" | "redirected_statement" | "negated_command":
                return self._chain(script, _links(node), states, stdin)
            case "subshell":
                return either(states, self._sequence(script, node.children, states, stdin).output)
            case "program" | "compound_statement" | "do_group":
                return self._sequence(script, node.children, states, stdin)
            case "for_statement":
                return self._for(script, script.commands[children[0].start_byte], children[-1], states)
            case "while_statement":
                return self._repeat(script, node.children, states)
            case "function_definition":
                name = bare(script.commands[node.start_byte].words[0])
                # The body is judged here too, as a function can be called in ways that are not seen.
                self._sequence(script, children[1:], [state.set("@", UNKNOWN) for state in states], UNKNOWN)
                self._functions.setdefault(name, []).append((script, children[1]))
                return either([state.set(f"function {name}", Word("")) for state in states])
            case "command" | "ERROR":
                self.findings.effects.append(Effect("opaque", "the command's syntax is unusual", None))
        # `if` and `case`: any clause may be skipped.
        for child in children:
            states = merge(states + self._node(script, child, states, stdin).states)
        return either(states)

    def _sequence(self, script: Script, nodes: Sequence[Node], states: list[State], stdin: Word) -> Flow:
        flow, outputs = either(states), []
        for node, after in zip(nodes, [*nodes[1:], None], strict=False):
            if node.is_named:
                states = flow.states or states
                flow = self._node(script, node, states, stdin)
                outputs.append(flow.output)
                flow = either(states) if after and after.type == "&" else flow
                # An earlier command may have consumed some of the input.
                stdin = replace(stdin, known=False)
        if len(outputs) == 1:
            return Flow(flow.succeeded, flow.failed, outputs[0])
        guess = "".join(output.text for output in outputs)
        self.spend(0, len(guess))
        return Flow(flow.succeeded, flow.failed, Word(guess, known=False))

    def _chain(self, script: Script, links: list[Node], states: list[State], stdin: Word) -> Flow:
        """Pipelines joined by `&&` and `||`."""
        flow, operator, start = Flow(states, []), "&&", 0
        for end in [*(at for at, link in enumerate(links) if link.type in ("&&", "||")), len(links)]:
            reached = flow.succeeded if operator == "&&" else flow.failed
            after = self._pipeline(script, links[start:end], reached or flow.states or states, stdin)
            output = after.output if not start else replace(after.output, known=False)
            if operator == "&&":
                flow = Flow(after.succeeded, merge(flow.failed + after.failed), output)
            else:
                flow = Flow(merge(flow.succeeded + after.succeeded), after.failed, output)
            operator, start = links[end].type if end < len(links) else "", end + 1
            stdin = replace(stdin, known=False)
        return flow

    def _pipeline(self, script: Script, links: list[Node], states: list[State], stdin: Word) -> Flow:
        flow = either(states)
        stages = [at for at, link in enumerate(links) if link.is_named and link.type != "file_redirect"]
        for at in stages:
            # The redirects of a compound command are opened before it runs.
            redirected = at + 1 < len(links) and links[at + 1].type == "file_redirect"
            if redirected:
                self._sequence(script, links[at + 1].named_children, states, UNKNOWN)
            flow = self._node(script, links[at], states, UNKNOWN if redirected else stdin)
            flow = Flow(flow.succeeded, merge(flow.failed + states)) if redirected else flow
            stdin = flow.output
        if len(stages) > 1:
            return either(states, stdin)
        return either(flow.states) if links[0].type == "!" else Flow(flow.succeeded, flow.failed, stdin)

    def _for(self, script: Script, header: Simple, body: Node, states: list[State]) -> Flow:
        part = Part((), header.source, None, unsaved=self.unsaved)
        name, ends, first = bare(header.words[0]), [], len(self.jumps)
        for state in states:
            expander = self.expander(part, state, UNKNOWN)
            values = [word for token in header.words[1:] for word in expander.words(token)]
            self.spend(len(values))
            current = [expander.state]
            for value in values:
                before, mark = current, len(self.jumps)
                current = [assign(Call(self, part, each, UNKNOWN), name, value) for each in current]
                if value.known and not value.beneath:
                    after = self._node(script, body, current, UNKNOWN).states
                else:
                    after = before + self._repeat(script, [body], current).states
                current = merge(after + self.jumps[mark:]) or current
            ends += current
        return either(merge(ends + self.jumps[first:]))

    def _repeat(self, script: Script, nodes: Sequence[Node], states: list[State]) -> Flow:
        """Goes round until a round reaches no new state, forgetting what keeps changing."""
        mark, rounds = len(self.jumps), 0
        while True:
            reached = states
            for node in nodes:
                if node.is_named:
                    reached = merge(reached + self._node(script, node, reached, UNKNOWN).states)
            reached = merge(reached + self.jumps[mark:])
            reached = [common(reached)] if rounds > 1 else reached
            if rounds and reached == states:
                return either(states)
            states, rounds = reached, rounds + 1

    def _simple(self, command: Simple, states: list[State], stdin: Word) -> Flow:
        flows = [follow(self, command, state, stdin) for state in states]
        if len(flows) == 1:
            return flows[0]
        outputs = {flow.output for flow in flows}
        return Flow(
            merge(state for flow in flows for state in flow.succeeded),
            merge(state for flow in flows for state in flow.failed),
            outputs.pop() if len(outputs) == 1 else UNKNOWN,
        )


def _links(node: Node) -> list[Node]:
    """A chain's commands and operators in order. The tree's own grouping of them is not bash's."""
    links, pending = [], [node]
    while pending:
        node = pending.pop()
        if node.type in ("list", "pipeline", "redirected_statement", "negated_command"):
            pending += reversed(node.children)
        else:
            links.append(node)
    return links
