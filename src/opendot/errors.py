"""The errors that a user can meet. Each front end shows them without a traceback."""


class OpendotError(Exception):
    """`message` says what happened and what state things are in; `hint` says what to do next."""

    exit_code = 1

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(f"{message} {hint}".rstrip())
        self.message = message
        self.hint = hint


class UsageError(OpendotError):
    """The call itself was wrong: a flag, an argument or a combination of them."""

    exit_code = 2


class Refused(OpendotError):
    """An action did not run. `unanswered` means that it needed an approval which nobody could give."""

    exit_code = 3

    def __init__(self, message: str, hint: str = "", *, unanswered: bool = False) -> None:
        super().__init__(message, hint)
        self.unanswered = unanswered


class Conflict(OpendotError):
    """An undo or redo would overwrite later work, so it changed nothing. `paths` maps each to the reason."""

    exit_code = 5

    def __init__(self, message: str, hint: str, paths: dict[str, str]) -> None:
        super().__init__(message, hint)
        self.paths = paths


class Cancelled(OpendotError):
    """The caller gave up before the action started."""

    exit_code = 130
