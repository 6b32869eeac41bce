"""What the shell knows at one point of a command."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from opendot.guard.findings import UNKNOWN, Word

MAX_STATES = 8


@dataclass(frozen=True, slots=True)
class State:
    cwd: str | None
    """As `cd` sees it, with symlinks left in. None if it cannot be told."""
    variables: Mapping[str, tuple[Word, ...]] = field(default_factory=dict)
    """One word for a string, any number for an array. `@` holds the positional parameters, and names that
    no variable can have hold the shell's other memories: `function build`, `git alias.up`, `pushd `."""

    def get(self, name: str) -> Word:
        values = self.variables.get(name)
        return values[0] if values else UNKNOWN

    def set(self, name: str, *values: Word) -> "State":
        return replace(self, variables={**self.variables, name: values})

    def moved(self, cwd: str | None) -> "State":
        now = UNKNOWN if cwd is None else Word(cwd)
        return State(cwd, {**self.variables, "OLDPWD": (self.get("PWD"),), "PWD": (now,)})


def merge(states: Iterable[State]) -> list[State]:
    """The distinct states or, if there are too many, one that knows only what they agree on."""
    distinct: list[State] = []
    for state in states:
        if state not in distinct:
            distinct.append(state)
    return distinct if len(distinct) <= MAX_STATES else [common(distinct)]


def common(states: list[State]) -> State:
    first = states[0]
    agreed = {
        name: value
        for name, value in first.variables.items()
        if all(state.variables.get(name) == value for state in states)
    }
    return State(first.cwd if all(state.cwd == first.cwd for state in states) else None, agreed)


@dataclass(frozen=True, slots=True)
class Flow:
    """The states that the shell may be in after a command, and what the command printed."""

    succeeded: list[State]
    failed: list[State]
    output: Word = UNKNOWN

    @property
    def states(self) -> list[State]:
        return self.succeeded if self.failed is self.succeeded else merge(self.succeeded + self.failed)


def either(states: list[State], output: Word = UNKNOWN) -> Flow:
    return Flow(states, states, output)


def restore(states: list[State], before: State, names: list[str]) -> list[State]:
    """Gives back the earlier values of variables that were set for one command only."""
    for name in names:
        states = [state.set(name, *before.variables.get(name, (UNKNOWN,))) for state in states]
    return merge(states)
