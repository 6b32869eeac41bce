"""The seccomp filter: the ways out that neither mounts nor Landlock close."""

import _socket
import errno
import os

from .kernel import pack

_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_NUMBERS = {
    "add_key": (248, 217),
    "io_uring_setup": (425, 425),
    "ioctl": (16, 29),
    "keyctl": (250, 219),
    "mq_open": (240, 180),
    "mq_unlink": (241, 181),
    "msgctl": (71, 187),
    "msgrcv": (70, 188),
    "msgsnd": (69, 189),
    "msgget": (68, 186),
    "open": (2, None),
    "openat": (257, 56),
    "openat2": (437, 437),
    "request_key": (249, 218),
    "semctl": (66, 191),
    "semget": (64, 190),
    "semop": (65, 193),
    "semtimedop": (220, 192),
    "shmat": (30, 196),
    "shmctl": (31, 195),
    "shmget": (29, 194),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "truncate": (76, 45),
}
_KEYRING = ("add_key", "keyctl", "request_key")
_IPC = tuple(name for name in _NUMBERS if name.startswith(("mq_", "msg", "sem", "shm")))
_TYPE_INTO_TERMINAL = (0x5412, 0x541C)  # TIOCSTI and TIOCLINUX
_X32 = 0x40000000

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER_AT, _MACHINE_AT, _ARGUMENTS_AT = 0, 4, 16


def _step(code: int, value: int, then: int = 0, otherwise: int = 0) -> bytes:
    return pack((code, 2), (then, 1), (otherwise, 1), (value, 4))


def _fail(error: int) -> bytes:
    return _step(_RETURN, 0x50000 | error)


_ALLOW = _step(_RETURN, 0x7FFF0000)
_REFUSE = _fail(errno.EPERM)
_ABSENT = _fail(errno.ENOSYS)  # Programs answer this one by falling back to an older call.


def _when(argument: int, values: tuple[int, ...], result: bytes, bits: int = 0xFFFFFFFF) -> list[bytes]:
    """Gives `result` if the argument is one of `values`. The kernel too reads just its low half."""
    steps = [_step(_LOAD, _ARGUMENTS_AT + 8 * argument), _step(_AND, bits)]
    for value in values:
        steps += [_step(_IF_EQUAL, value, 0, 1), result]
    return steps


def program(machine: str, *, ip: bool, unix: bool, host_ipc: bool, truncate: bool) -> list[bytes]:
    """The filter. `ip`, `unix` and `truncate` say what another layer confines, and so may be allowed.

    `host_ipc` means that System V objects and message queues are the host's own.
    """
    if machine not in _MACHINES:
        raise OSError(f"there is no seccomp filter for {machine}")
    column, architecture = _MACHINES[machine]

    families = [*([_socket.AF_INET, _socket.AF_INET6] if ip else []), *([_socket.AF_UNIX] if unix else [])]
    rules = {
        "socket": [
            *_when(0, tuple(families), _ALLOW),
            # Routing netlink is how programs list the network interfaces.
            _step(_IF_EQUAL, _socket.AF_NETLINK, 1, 0),
            _REFUSE,
            *_when(2, (_socket.NETLINK_ROUTE,), _ALLOW),
            _REFUSE,
        ],
        "ioctl": [*_when(1, _TYPE_INTO_TERMINAL, _REFUSE), _ALLOW],
        "io_uring_setup": [_ABSENT],  # It opens sockets without a system call.
        **{name: [_REFUSE] for name in (*_KEYRING, *(_IPC if host_ipc else ()))},
    }
    if not unix:
        # Event loops need pairs, but one half of a datagram pair can send to any address.
        connected = (_socket.SOCK_STREAM, _socket.SOCK_SEQPACKET)
        rules["socketpair"] = [*_when(1, connected, _ALLOW, bits=0xF), _REFUSE]
    if not truncate:
        rules |= {"truncate": [_REFUSE], "openat2": [_ABSENT]}
        unwritable = (os.O_TRUNC, os.O_TRUNC | os.O_ACCMODE)
        for name, flags in (("open", 1), ("openat", 2)):
            rules[name] = [*_when(flags, unwritable, _REFUSE, bits=os.O_TRUNC | os.O_ACCMODE), _ALLOW]

    steps = [_step(_LOAD, _MACHINE_AT), _step(_IF_EQUAL, architecture, 1, 0), _ABSENT]
    steps += [_step(_LOAD, _NUMBER_AT), _step(_IF_AT_LEAST, _X32, 0, 1), _ABSENT]
    for name, rule in rules.items():
        if (number := _NUMBERS[name][column]) is not None:
            steps += [_step(_IF_EQUAL, number, 0, len(rule)), *rule]
    return [*steps, _ALLOW]
