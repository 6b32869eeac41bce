"""Sorts a program's arguments into options and operands, as getopt would."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from opendot.guard.findings import Word


@dataclass
class Arguments:
    """Options are named as in the tables: one string, such as `"-o --output"`."""

    valued: frozenset[str]
    options: list[tuple[str, Word | None]] = field(default_factory=list)
    operands: list[Word] = field(default_factory=list)
    doubtful: bool = False
    """An abbreviated option may or may not have taken the word after it."""

    def has(self, wanted: str) -> bool:
        return any(self._is(given, wanted) for given, _ in self.options)

    def values(self, wanted: str) -> list[Word]:
        return [value for given, value in self.options if value and self._is(given, wanted)]

    def _is(self, given: str, wanted: str) -> bool:
        # `--exclude` is an option of its own, and not short for `--exclude-from`.
        return given in wanted.split() if given in self.valued else _means(given, wanted)

    def only(self, wanted: str) -> bool:
        return all(given in wanted.split() for given, _ in self.options)


def names(table: str) -> frozenset[str]:
    return frozenset(table.split())


def _means(given: str, wanted: str) -> bool:
    """A long option may be abbreviated."""
    return f" {given}" in f" {wanted}" if given.startswith("--") else given in wanted.split()


def parse(words: Sequence[Word], valued: str = "", *, attached: str = "", mixed: bool = True) -> Arguments:
    """`valued` options take a value, and `attached` ones only within the same word, as in `-i.bak`.

    Unless `mixed`, options end at the first operand.
    """
    takers = names(valued)
    result, at = Arguments(takers), 0
    while at < len(words):
        word, at = words[at], at + 1
        text = word.text
        following = words[at] if at < len(words) else None
        if text == "--":
            break
        if not text.startswith("-") or text == "-":
            result.operands.append(word)
            if not mixed:
                break
        elif text.startswith("--"):
            name, equals, value = text.partition("=")
            if equals:
                result.options.append((name, Word(value, word.known)))
            elif _means(name, valued):
                result.options.append((name, following))
                result.doubtful |= name not in takers
                at += name in takers
            else:
                result.options.append((name, None))
        else:
            for end, letter in enumerate(text[1:64], 2):
                name, rest = "-" + letter, text[end:]
                if name in takers or name in attached.split():
                    separate = not rest and word.known and name in takers
                    result.options.append((name, following if separate else Word(rest, word.known)))
                    at += separate
                    break
                result.options.append((name, None))
            else:
                result.doubtful |= len(text) > 64
    result.operands += words[at:]
    return result
