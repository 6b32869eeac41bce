"""Everything that the client raises."""

from collections.abc import Mapping

from opendot.errors import OpendotError


class ClientError(OpendotError):
    """The family."""


class ProgramNotFound(ClientError):
    """There is no opendot to start."""


class ConnectionFailed(ClientError):
    """The process or server cannot be reached, has gone, or does not accept this client."""


class SessionError(ClientError):
    """opendot understood, and could not do it.

    `code` is usage, not_found, busy, refused, conflict or failed, or a turn's stop reason. For a conflict,
    `paths` says what is in the way.
    """

    def __init__(
        self, message: str, hint: str = "", code: str = "failed", paths: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message, hint)
        self.code, self.paths = code, dict(paths or {})


class TimedOut(ClientError):
    """No answer came in time. A turn is interrupted."""


class ProtocolError(ClientError):
    """What came back is not what an opendot says."""
