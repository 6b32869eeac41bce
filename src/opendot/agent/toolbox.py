"""Which tools a conversation may call, and which of their schemas it is sent."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property

from opendot.agent.messages import clip
from opendot.connectors import Connectors
from opendot.tools.registry import Registry
from opendot.tools.tool import Context, Tool, tool

_MOST_FOUND = 8
_LISTING_LENGTH = 500
_STEM = 5
_STARTING_SECONDS = 10


@dataclass(frozen=True)
class Toolbox:
    """The registry's tools and a conversation's `own`, as far as they match every list in `filters`.

    Any of them can be called by name. Only core ones are described to the model until they prove relevant.
    """

    registry: Registry
    connectors: Connectors
    own: tuple[Tool, ...]
    filters: tuple[Sequence[str], ...] = ()
    found: list[str] = field(default_factory=list, init=False)
    """Tools that were searched for or called, for the loop to add to those the model is sent."""

    def all(self) -> dict[str, Tool]:
        tools = {**self.registry.tools, **{own.name: own for own in self.own}}
        tools = {name: candidate for name, candidate in tools.items() if self._enabled(name)}
        if others := [name for name, candidate in tools.items() if not candidate.core]:
            description = f"Load more tools by name or keywords. There are: {self._listing(others)}"
            tools["find_tools"] = replace(self._find_tools, description=description)
        return tools

    def offered(self, loaded: Iterable[str]) -> tuple[Tool, ...]:
        """Later arrivals go last, so that as much as possible of a provider's cache stays valid."""
        tools = self.all()
        names = [*(name for name in tools if tools[name].core), *(name for name in loaded if name in tools)]
        return tuple(tools[name] for name in dict.fromkeys(names))

    def relevant(self, text: str, typed: str, loaded: Sequence[str]) -> tuple[str, ...]:
        """Tools not yet `loaded` that were found, whose pattern is in `text`, or that the user named."""
        named = {*re.findall(r"[\w-]+", typed), *self.found}
        return tuple(
            name
            for name, other in self.all().items()
            if not other.core
            and name not in loaded
            and (name in named or (other.relevant and re.search(other.relevant, text)))
        )

    def _enabled(self, name: str) -> bool:
        return all(any(fnmatchcase(name, pattern) for pattern in patterns) for patterns in self.filters)

    def _listing(self, names: Iterable[str]) -> str:
        """Servers and apps stand for their tools, so the text stays the same when those arrive."""
        connected = [*self.connectors.status(), *self.connectors.apps.status()]
        theirs = {name for status in connected for name in status.tools}
        # Reversed, so that a long list loses built-in tools, which their patterns still bring in.
        own = [name for name in names if name not in theirs][::-1]
        text = ", ".join([*(f"{status.name}'s tools" for status in connected), *own])
        return (
            text
            if len(text) <= _LISTING_LENGTH
            else text[:_LISTING_LENGTH].rpartition(", ")[0] + ", and more"
        )

    @cached_property
    def _find_tools(self) -> Tool:
        def find_tools(context: Context, query: str) -> str:
            self.connectors.wait(_STARTING_SECONDS, cancel=context.caller.cancel)
            others = [other for other in self.all().values() if not other.core]
            matches = _best(others, query)
            self.found.extend(match.name for match in matches)
            if not matches:
                return f"No tool matches. There are: {self._listing(other.name for other in others)}"
            lines = (f"{match.name}: {clip(match.description, 300)}" for match in matches)
            return "\n".join(["You can now call:", *lines])

        return tool(effect="read", core=True)(find_tools)


def _stems(text: str) -> set[str]:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
    return {word.removesuffix("s")[:_STEM] for word in words}


def _best(tools: Sequence[Tool], query: str) -> list[Tool]:
    """Those named outright, or else the best matches: rare words count most, and names over descriptions."""
    words = set(re.findall(r"[\w-]+", query))
    if named := [other for other in tools if other.name in words and "_" in other.name]:
        return named
    wanted = _stems(query)
    hits = [(wanted & _stems(other.name), wanted & _stems(other.description)) for other in tools]
    spread = Counter(stem for in_name, in_text in hits for stem in in_name | in_text)
    scores = [sum((3 if stem in name else 1) / spread[stem] for stem in name | text) for name, text in hits]
    ranked = sorted(zip(scores, tools, strict=True), key=lambda pair: -pair[0])
    return [other for score, other in ranked[:_MOST_FOUND] if score and score >= ranked[0][0] / 4]
