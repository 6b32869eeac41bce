"""Finding opendot, and running it for one turn."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence

from opendot.agent.events import TurnFinished
from opendot.client.errors import ConnectionFailed, ProgramNotFound, ProtocolError, SessionError, TimedOut
from opendot.client.link import GRACE_SECONDS, log
from opendot.client.values import checked, parsed

StrPath = str | os.PathLike[str]


def find_program(program: StrPath | None = None) -> str:
    """`program`, else OPENDOT_PATH, else the `opendot` on PATH or beside this Python."""
    if named := program or os.environ.get("OPENDOT_PATH"):
        found = shutil.which(os.path.expanduser(named))
    else:
        found = shutil.which("opendot") or shutil.which("opendot", path=os.path.dirname(sys.executable))
    if not found:
        raise ProgramNotFound(
            f"{named} is not a program." if named else "opendot is not on PATH.", "Set OPENDOT_PATH to it."
        )
    return os.path.abspath(found)


def folder(cwd: StrPath) -> str:
    if not os.path.isdir(cwd):
        raise SessionError(f"{cwd} is not a folder.", code="usage")
    return os.path.abspath(cwd)


def run_once(
    prompt: str,
    cwd: StrPath = ".",
    *,
    context: str = "",
    args: Sequence[str] = (),
    env: Mapping[str, str] | None = None,
    timeout: float | None = 300,
    program: StrPath | None = None,
) -> TurnFinished:
    """One turn of `opendot -p`, with nobody to ask.

    `context` is piped in, so it may be long. `args` are further flags, and `env` adds to the environment.
    """
    command = [find_program(program), *args, "--json", "-p", prompt]
    log.debug("starting %s", command[0])
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(
            command, cwd=folder(cwd), env={**os.environ, **(env or {})}, stdin=pipe, stdout=pipe, stderr=pipe
        )
    except (OSError, ValueError) as error:
        raise ConnectionFailed(f"{command[0]} could not be started: {error}.") from None
    with process:
        try:
            out, err = process.communicate(context.encode(errors="replace"), timeout)
        except subprocess.TimeoutExpired:
            raise TimedOut(f"The turn took over {timeout:g} s and was interrupted.") from None
        finally:
            _end(process)
    if process.returncode and not out.strip():
        message = err.decode(errors="replace").strip() or f"opendot exited with status {process.returncode}."
        raise SessionError(message, code="usage" if process.returncode == 2 else "failed")
    try:
        return checked(parsed(json.loads(out.rstrip().rpartition(b"\n")[2]), TurnFinished))
    except ValueError:
        raise ProtocolError(f"{command[0]} did not answer in JSON.") from None


def _end(process: "subprocess.Popen[bytes]") -> None:
    if process.poll() is None:
        process.terminate()
        try:
            process.communicate(timeout=GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
