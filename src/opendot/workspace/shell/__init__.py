"""Runs commands and keeps track of what they leave behind. It holds no history and gives no verdicts."""

from opendot.workspace.shell.job import Job
from opendot.workspace.shell.shell import Outcome, Shell

__all__ = ["Job", "Outcome", "Shell"]
