"""For programs that drive a separate opendot: a process that they start, or a server."""

from opendot.client.agui import AguiThread
from opendot.client.blocking import BlockingClient, BlockingSession
from opendot.client.client import Client, Session
from opendot.client.errors import (
    ClientError,
    ConnectionFailed,
    ProgramNotFound,
    ProtocolError,
    SessionError,
    TimedOut,
)
from opendot.client.program import find_program, run_once
from opendot.client.values import Approval, Decision

__all__ = [
    "AguiThread",
    "Approval",
    "BlockingClient",
    "BlockingSession",
    "Client",
    "ClientError",
    "ConnectionFailed",
    "Decision",
    "ProgramNotFound",
    "ProtocolError",
    "Session",
    "SessionError",
    "TimedOut",
    "find_program",
    "run_once",
]
