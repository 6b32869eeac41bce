"""May it run, and confined how. The requests load on first use, which the history commands never make."""

from typing import TYPE_CHECKING

from opendot.lazy import on_first_use

__all__ = ["CallTool", "ReadPath", "RunCommand", "WritePath"]

if TYPE_CHECKING:
    from opendot.guard.request import CallTool, ReadPath, RunCommand, WritePath
else:
    __getattr__ = on_first_use(__name__, **dict.fromkeys(__all__, "opendot.guard.request"))
