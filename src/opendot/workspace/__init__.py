"""The one door to the user's files: judge, snapshot, do, snapshot, record."""

from opendot.workspace.caller import Answer, Caller, Question
from opendot.workspace.workspace import Ran, Workspace

__all__ = ["Answer", "Caller", "Question", "Ran", "Workspace"]
