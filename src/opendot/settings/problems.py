"""What goes wrong while settings load: an error, or only a notice when loading is lenient."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from opendot.errors import OpendotError

T = TypeVar("T")


class Problems:
    def __init__(self, *, lenient: bool = False) -> None:
        self.lenient = lenient
        self.passed_over = False
        self.notices: list[str] = []

    def fail(self, message: str, hint: str) -> None:
        """Returns only when lenient. The caller then carries on with the next line or key."""
        if not self.lenient:
            raise OpendotError(message, hint) from None
        self.passed_over = True
        self.notices.append(f"{message} {hint}")

    def attempt(self, read: Callable[[], T], *, vital: bool = True) -> T | None:
        """The result of `read`, or None after a notice. A vital file's error is raised unless lenient."""
        try:
            return read()
        except OpendotError as error:
            if vital:
                self.fail(error.message, error.hint)
            else:
                self.notices.append(str(error))
            return None


def suggest(word: str, known: Iterable[str]) -> str:
    """A hint that names the nearest known word, or all of them."""
    from difflib import get_close_matches

    known = list(known)
    close = get_close_matches(word, known, n=1) or [name for name in known if word in name.split("_")]
    return f"Did you mean `{close[0]}`?" if close else f"Use one of: {', '.join(known)}."
