"""Comparing two versions of a text, line by line."""

from bisect import bisect
from collections import Counter
from difflib import SequenceMatcher
from io import BytesIO
from typing import NamedTuple

LARGEST_TEXT = 16 * 2**20
_DIFFLIB_UP_TO = 250_000


class Edit(NamedTuple):
    """The old lines `start:end` became the new lines `new_start:new_end`."""

    start: int
    end: int
    new_start: int
    new_end: int


def is_text(data: bytes) -> bool:
    return b"\0" not in data


def split(data: bytes) -> list[bytes]:
    """Lines end at LF alone, as they do for `patch`."""
    return BytesIO(data).readlines()


def edits(old: list[bytes], new: list[bytes]) -> list[Edit]:
    """Patience diff. difflib alone is quadratic, so it gets only the small gaps between unique lines."""
    found: list[Edit] = []
    gaps = [Edit(0, len(old), 0, len(new))]
    while gaps:
        start, end, new_start, new_end = gaps.pop()
        while start < end and new_start < new_end and old[start] == new[new_start]:
            start, new_start = start + 1, new_start + 1
        while start < end and new_start < new_end and old[end - 1] == new[new_end - 1]:
            end, new_end = end - 1, new_end - 1
        left, right = old[start:end], new[new_start:new_end]
        if left and right and (anchors := _anchors(left, right)):
            at = new_at = 0
            for line, new_line in [*anchors, (len(left), len(right))]:
                if line > at or new_line > new_at:
                    gaps.append(Edit(start + at, start + line, new_start + new_at, new_start + new_line))
                at, new_at = line + 1, new_line + 1
        elif 1 < len(left) * len(right) <= _DIFFLIB_UP_TO:
            found += [
                Edit(start + a, start + b, new_start + c, new_start + d)
                for tag, a, b, c, d in SequenceMatcher(None, left, right, autojunk=False).get_opcodes()
                if tag != "equal"
            ]
        elif left or right:
            found.append(Edit(start, end, new_start, new_end))
    return sorted(found)


def _anchors(old: list[bytes], new: list[bytes]) -> list[tuple[int, int]]:
    """The longest run, in the order of both, of lines that occur once in each."""
    old_counts, new_counts = Counter(old), Counter(new)
    places = {line: at for at, line in enumerate(new) if new_counts[line] == 1 == old_counts[line]}
    pairs = [(at, places[line]) for at, line in enumerate(old) if line in places]
    tops: list[int] = []
    top_pairs: list[int] = []
    earlier: list[int] = []
    for number, (_, place) in enumerate(pairs):
        pile = bisect(tops, place)
        earlier.append(top_pairs[pile - 1] if pile else -1)
        tops[pile : pile + 1], top_pairs[pile : pile + 1] = [place], [number]
    run, number = [], top_pairs[-1] if pairs else -1
    while number >= 0:
        run.append(pairs[number])
        number = earlier[number]
    return run[::-1]
