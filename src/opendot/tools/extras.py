"""Imports a library that belongs to an optional extra."""

import importlib
import importlib.util
import re
import shlex
import sys
from types import ModuleType

from opendot.errors import OpendotError


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise an error that holds the command which installs `extra`."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise OpendotError(
            f"This needs opendot's `{extra}` extra ({error}).", f"Install it with: {install_command(extra)}"
        ) from error


def install_command(extra: str) -> str:
    """The command that adds an extra to the running installation.

    It names the extra's own libraries, because `opendot` on PyPI is another project.
    """
    from importlib.metadata import requires

    libraries = [
        requirement.partition(";")[0].strip()
        for requirement in requires("opendot") or ()
        if re.search(rf"""extra == ["']{re.escape(extra)}["']""", requirement)
    ]
    if importlib.util.find_spec("pip"):
        return shlex.join([sys.executable, "-m", "pip", "install", *libraries])
    return shlex.join(["uv", "pip", "install", "--python", sys.executable, *libraries])
