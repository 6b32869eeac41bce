"""Finds a container engine that works."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from opendot.errors import OpendotError
from opendot.guard.fence.description import find_program

_PATIENCE = 30
_QUESTIONS = {"podman": ("version",), "docker": ("info", "--format={{.SecurityOptions}}")}
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY", "NO_PROXY")


@dataclass(frozen=True)
class Engine:
    name: str
    program: str
    options: tuple[str, ...]
    """For `run`. They make the container's user the user outside, and keep proxy settings out of it."""


def find_engine(root: Path) -> Engine:
    """podman, else docker. Having neither is an error, since a sandbox never becomes a direct run."""
    problems = []
    for name, question in _QUESTIONS.items():
        if (program := find_program(name, root)) is None:
            problems.append(f"{name} is not installed")
            continue
        try:
            done = subprocess.run(
                [program, *question],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_PATIENCE,
            )
        except (OSError, subprocess.TimeoutExpired):
            problems.append(f"{name} does not answer")
            continue
        # Some docker clients exit with 0 when they reach no daemon.
        if done.returncode == 0 and done.stdout.strip(" []\n"):
            return Engine(name, program, _options(name, rootless="rootless" in done.stdout))
        problems.append(f"{name} does not work ({last_line(done.stderr)})")
    raise OpendotError(
        f"--sandbox needs a container engine, but {' and '.join(problems)}.",
        "Nothing ran. Install or start podman or docker, or leave out --sandbox.",
    )


def last_line(errors: str) -> str:
    """What an engine gave as its reason."""
    lines = [line for line in errors.splitlines() if line.strip() and "--help'" not in line]
    return lines[-1].strip().rstrip(".") if lines else "it gave no reason"


def _options(name: str, *, rootless: bool) -> tuple[str, ...]:
    if name == "podman":
        return ("--user=0:0", "--http-proxy=false")
    user = "0:0" if rootless else f"{os.getuid()}:{os.getgid()}"
    return (f"--user={user}", *(f"--env={form}=" for proxy in _PROXIES for form in (proxy, proxy.lower())))
