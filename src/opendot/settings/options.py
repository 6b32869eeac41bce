"""The table of settings, and the check that each value passes, wherever it comes from.

A check returns the value in its final form, or raises ValueError saying what was expected.
"""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

FENCES = ("auto", "bubblewrap", "landlock", "seatbelt", "off")
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


def _number(value: object) -> float:
    """NaN, which fails every comparison, stands for what is not a finite number."""
    try:
        number = float(str(value))
    except ValueError:
        return math.nan
    return number if math.isfinite(number) else math.nan


def _positive(value: object) -> float:
    if not (number := _number(value)) > 0:
        raise ValueError("a positive number")
    return number


def _count(value: object) -> int:
    if not (number := _number(value)) > 0 or not number.is_integer():
        raise ValueError("a positive whole number")
    return int(number)


def _temperature(value: object) -> float:
    if not 0 <= (number := _number(value)) <= 2:
        raise ValueError("a number from 0 to 2")
    return number


def _size(value: object) -> int:
    """Bytes. MB is a power of 1000; MiB, and a bare M as in `du`, are powers of 1024."""
    if match := re.fullmatch(r"([\d_.e+]+) *(?:([kmgt])(ib?|b)?|b)?", str(value).strip().lower()):
        size = _number(match[1]) * (1000 if match[3] == "b" else 1024) ** _UNITS[match[2] or ""]
        if 1 <= size < 2**63:
            return int(size)
    raise ValueError("a positive size such as 500MB or 10GiB")


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("text in quotes")
    return value.strip()


def _name(value: object) -> str:
    if not (name := _text(value)):
        raise ValueError("a name")
    return name


def _address(value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"(?i)https?://\S+", value.strip()):
        raise ValueError("an address that starts with http:// or https://")
    return value.strip()


def _list(value: object) -> tuple[str, ...]:
    if not isinstance(value, list | tuple) or not all(isinstance(v, str) and v.strip() for v in value):
        raise ValueError('a list of non-empty patterns, such as ["one", "two"]')
    if any(map(has_curled_dash, value)):
        raise ValueError("written with - or -- before an option, not a long dash")
    return tuple(item.replace("\u00a0", " ").strip() for item in value)


def has_curled_dash(pattern: str) -> bool:
    """Whether an editor has turned the `-` or `--` of an option into a long dash, which would never match."""
    return not pattern.isascii() and re.search(r"\s[–—−][A-Za-z]", pattern) is not None


def _one_of(choices: tuple[str, ...]) -> Callable[[object], str]:
    def check(value: object) -> str:
        if (choice := str(value).strip().lower()) not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return choice

    return check


class Option(NamedTuple):
    check: Callable[[object], Any]
    variable: str | None = None
    adds: bool = False
    """Values from all sources add up, where others replace each other."""


OPTIONS = {
    "model": Option(_name, "OPENDOT_MODEL"),
    "api_base": Option(_address),
    "temperature": Option(_temperature),
    "reasoning_effort": Option(_one_of(EFFORTS)),
    "speech_model": Option(_name),
    "max_usd": Option(_positive, "OPENDOT_MAX_USD"),
    "max_tokens": Option(_count, "OPENDOT_MAX_TOKENS"),
    "max_steps": Option(_count, "OPENDOT_MAX_STEPS"),
    "max_tool_output": Option(_count, "OPENDOT_MAX_TOOL_OUTPUT"),
    "shell_timeout": Option(_positive, "OPENDOT_SHELL_TIMEOUT"),
    "store_limit": Option(_size, "OPENDOT_STORE_LIMIT"),
    "fence": Option(_one_of(FENCES), "OPENDOT_FENCE"),
    "allow": Option(_list, adds=True),
    "deny": Option(_list, adds=True),
    "skip": Option(_list, adds=True),
    "snapshot": Option(_list, adds=True),
    "instructions": Option(_text, adds=True),
    "persona": Option(_name),
    "tools": Option(_list),
    "skill_folders": Option(_list, adds=True),
}
