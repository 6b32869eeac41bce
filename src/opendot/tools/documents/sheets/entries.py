"""What can be put in a cell."""

import msgspec


class Exact(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Give one: a formula, or text that must not be taken for a date."""

    formula: str | None = None
    text: str | None = None


Entry = str | int | float | bool | Exact | None
"""A string is text, unless it is an ISO date. None and the empty string clear the cell."""
