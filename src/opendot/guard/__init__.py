"""May it run, and confined how."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opendot.guard.request import CallTool, ReadPath, RunCommand, WritePath

__all__ = ["CallTool", "ReadPath", "RunCommand", "WritePath"]


def __getattr__(name: str) -> Any:
    """The requests load on first use, which the history commands never make."""
    if name not in __all__:
        raise AttributeError(f"module 'opendot.guard' has no attribute {name!r}")
    import opendot.guard.request

    return getattr(opendot.guard.request, name)
