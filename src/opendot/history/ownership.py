"""A file's owner and extended attributes, which a new copy of it does not get by itself."""

import os
import stat
import sys
from contextlib import suppress

from opendot.history.states import State

_COPYFILE_ACL, _COPYFILE_XATTR = 1, 4


def may_remove(file: State, folder: str) -> bool:
    """In a sticky folder, a name for another user's file can be made but not taken away."""
    user = os.geteuid()
    if user in (0, file.owner):
        return True
    info = os.stat(folder)
    return info.st_uid == user or not info.st_mode & stat.S_ISVTX


def give(file: int | str, state: State) -> None:
    """Only root may give a file away. Others can still keep its group."""
    info = os.stat(file)
    if (info.st_uid, info.st_gid) != (state.owner, state.group):
        for owner in (state.owner, -1):
            with suppress(OSError):
                os.chown(file, owner, state.group)
                return


def copy_attributes(source: str, handle: int) -> None:
    """Extended attributes, and the ACLs kept in them."""
    with suppress(OSError):
        if sys.platform == "darwin":
            import ctypes

            with open(source, "rb") as file:
                ctypes.CDLL(None).fcopyfile(file.fileno(), handle, None, _COPYFILE_ACL | _COPYFILE_XATTR)
        else:
            for name in os.listxattr(source):
                with suppress(OSError):
                    os.setxattr(handle, name, os.getxattr(source, name))
