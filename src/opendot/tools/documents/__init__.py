"""Readers for everything but plain text, and the edits for Office files."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opendot.tools.registry import Registry


def register(registry: "Registry") -> None:
    """Adds the readers and the tools. Their libraries load when one is first used."""
