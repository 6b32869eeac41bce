"""Puts the calling process, and all that it starts, under Landlock and seccomp."""

import os

from . import kernel, seccomp

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PATH_BENEATH = 1

_WRITE_FILE, _READ_FILE, _TRUNCATE, _RESOLVE_UNIX = 1 << 1, 1 << 2, 1 << 14, 1 << 16
_MAKE_DEVICES = 1 << 6 | 1 << 11
_CHANGE_FOLDER = sum(1 << bit for bit in range(4, 14))  # Remove, make, and move between folders.
_SCOPE_SOCKETS_AND_SIGNALS = 0b11

# The Landlock version that brought each ability.
_MOVING, _TRUNCATING, _SCOPING, _UNIX_SOCKETS = 2, 3, 6, 9


def landlock_version() -> int:
    try:
        return kernel.call("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def confine(
    version: int, writable: tuple[str, ...], readable: tuple[str, ...] | None, loopback: bool
) -> None:
    """Applies `Limits` with what this `version` of Landlock can do. seccomp refuses outright the rest."""
    alone = readable is not None
    if alone and version < _MOVING:
        raise OSError("it needs Linux 5.19 or later, with Landlock enabled")
    kernel.give_up_privileges()
    if version >= _MOVING:
        _restrict(version, writable, readable)
    kernel.install_filter(
        seccomp.program(
            os.uname().machine,
            ip=loopback,
            unix=version >= _UNIX_SOCKETS,
            host_ipc=alone,
            truncate=not alone or version >= _TRUNCATING,
        )
    )


def _restrict(version: int, writable: tuple[str, ...], readable: tuple[str, ...] | None) -> None:
    write = _WRITE_FILE | _CHANGE_FOLDER | (_TRUNCATE if version >= _TRUNCATING else 0)
    read = 0 if readable is None else _READ_FILE
    # No path is granted this right, which leaves just the sockets that were made inside the fence.
    connect = _RESOLVE_UNIX if version >= _UNIX_SOCKETS else 0
    scope = _SCOPE_SOCKETS_AND_SIGNALS if version >= _SCOPING else 0
    attributes = kernel.pack((write | read | connect, 8), (0, 8), (scope, 8))
    ruleset = kernel.call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for path in readable or ():
        _grant(ruleset, path, read)
    for path in writable:
        _grant(ruleset, path, write & ~_MAKE_DEVICES)
    kernel.call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _grant(ruleset: int, path: str, rights: int) -> None:
    try:
        fd = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except OSError:
        return  # It is gone or out of reach, and granting nothing is safe.
    if not os.path.isdir(fd):
        rights &= ~_CHANGE_FOLDER
    kernel.call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, kernel.pack((rights, 8), (fd, 4)), 0)
    os.close(fd)
