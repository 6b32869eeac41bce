"""The Linux calls that Python does not wrap."""

import ctypes
import os
import sys

_libc = ctypes.CDLL(None, use_errno=True)

_SET_DUMPABLE, _SET_NAME, _SET_SECCOMP, _SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS = 4, 15, 22, 36, 38
_SECCOMP_FILTER = 2
_CAPABILITY_VERSION_3 = 0x20080522
_NS_GET_USERNS = 0xB701
_DETACH, _NO_FOLLOW = 2, 8
# What root needs to work on a project that another user owns: CHOWN, DAC_OVERRIDE, FOWNER and FSETID,
# with NET_BIND_SERVICE for the private loopback.
_KEPT_CAPABILITIES = sum(1 << number for number in (0, 1, 3, 4, 10))


def call(function: str, *arguments: int | bytes | ctypes.Array[ctypes.c_char] | None) -> int:
    wide = (ctypes.c_long(value) if isinstance(value, int) else value for value in arguments)
    result: int = getattr(_libc, function)(*wide)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


def pack(*fields: tuple[int, int]) -> bytes:
    """A C struct from (value, size) pairs."""
    return b"".join(value.to_bytes(size, sys.byteorder) for value, size in fields)


def adopt_orphans() -> None:
    call("prctl", _SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    call("prctl", _SET_NAME, b"opendot-keeper", 0, 0, 0)  # So that `pkill python` passes it by.


def give_up_privileges() -> None:
    """For good: no later exec wins a capability back, and no command can trace this process."""
    call("prctl", _SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    header = pack((_CAPABILITY_VERSION_3, 4), (0, 4))
    sets = ctypes.create_string_buffer(24)
    call("capget", header, sets)
    kept = int.from_bytes(sets.raw[4:8], sys.byteorder) & _KEPT_CAPABILITIES
    call("capset", header, pack((kept, 4), (kept, 4), (0, 16)))
    call("prctl", _SET_DUMPABLE, 0, 0, 0, 0)


def install_filter(instructions: list[bytes]) -> None:
    program = ctypes.create_string_buffer(b"".join(instructions))
    header = pack((len(instructions), 2), (0, 6), (ctypes.addressof(program), 8))
    call("prctl", _SET_SECCOMP, _SECCOMP_FILTER, header, 0, 0)


def join(namespace: int) -> None:
    """Enters a namespace. An ordinary user has the right to only from the namespace that owns it."""
    if os.geteuid() != 0:
        call("setns", call("ioctl", namespace, _NS_GET_USERNS), 0)
    call("setns", namespace, 0)


def unmount(path: str) -> None:
    """Follows no symlink, so that nothing in the fence can steer it to another mount."""
    folder, name = os.path.split(path)
    os.chdir(folder)
    if os.getcwd() == folder:
        call("umount2", os.fsencode(name), _DETACH | _NO_FOLLOW)
