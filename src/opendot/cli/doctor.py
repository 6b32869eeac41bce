"""`opendot doctor`: what protects commands on this machine, and how to get more."""

import os
import platform
import sys
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import typer

from opendot import __version__
from opendot.cli import terminal
from opendot.cli.options import Place
from opendot.errors import OpendotError
from opendot.guard.fence.description import find_program
from opendot.guard.request import Holds
from opendot.guard.secrets import is_secret
from opendot.settings import Settings
from opendot.tools.extras import install_command
from opendot.workspace.sandbox.engine import find_engine
from opendot.workspace.shell import Shell

_MARKS = {"good": ("✓", "green"), "lacking": ("!", "yellow"), "broken": ("✗", "red")}
_EXTRAS = {"office": "openpyxl", "media": "av", "web": "trafilatura", "server": "fastapi"}

# What to do, by a piece of the reason for which a back end was passed over.
_REMEDIES = {
    "not installed": "Install the bubblewrap package (apt, dnf, pacman or apk) for the strongest fence.",
    "namespace": "It needs user namespaces, which this system or container does not allow.",
    "Landlock enabled": "Use a newer kernel, or add landlock to its lsm= boot option.",
    "it can hide": "Start in a project's folder, and keep OPENDOT_HOME outside it.",
}
_APPARMOR = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR_REMEDY = "AppArmor restricts user namespaces here. Give bwrap a profile with the `userns` rule."


def doctor(place: Place) -> None:
    """Show the fence in force and how to get a better one, and check what else opendot needs.

    It exits with 1 if commands cannot run at all.
    """
    settings = place.settings(nearest=True, lenient=True)
    system = f"{platform.system()} {platform.release()} {platform.machine()}"
    terminal.out(f"opendot {__version__}, Python {platform.python_version()}, {system}{_landlock()}", "dim")
    terminal.out(f"workspace {settings.root}", "dim")
    works = [_fence(settings), _shell(settings), _home(settings)]
    _sandbox(settings)
    _model(settings)
    _extras()
    for text in settings.notices:
        _line("broken" if settings.incomplete else "lacking", "settings", text)
    if settings.incomplete or not all(works):
        raise typer.Exit(1)


def _line(state: str, subject: str, text: str, *details: str) -> None:
    mark, colour = _MARKS[state]
    terminal.write(f"{terminal.paint(mark, colour)} {subject:<9}{terminal.one_line(text)}")
    for detail in filter(None, details):
        terminal.out(f"{'':<11}{terminal.one_line(detail)}")


def _landlock() -> str:
    if sys.platform != "linux":
        return ""
    from opendot.guard.fence.keeper.confine import landlock_version

    return f", Landlock {landlock_version() or 'absent'}"


def _fence(settings: Settings) -> bool:
    failure, holds, passed_over = None, None, dict[str, str]()
    try:
        with closing(Shell(settings)) as shell:
            holds, passed_over = shell.holds, dict(shell.passed_over)
    except OpendotError as error:
        failure = error
    advice = [
        line for name, why in passed_over.items() for line in (f"not {name}: {why}", _remedy(name, why))
    ]
    if settings.fence != "auto":
        advice += _automatic_choice(settings, holds)
    if failure:
        _line("broken", "fence", failure.message, *advice)
    elif holds is None:
        _line("lacking", "fence", "none, so commands that opendot cannot see into ask first", *advice)
    else:
        _line("good", "fence", holds.name, *_describe(holds), *advice)
    return failure is None


def _describe(holds: Holds) -> list[str]:
    return [
        "writes outside the workspace, the network and the host's sockets are stopped",
        "changing modes or times outside is " + ("stopped" if holds.metadata else "not stopped"),
        "uncaptured paths " + ("are read-only" if holds.read_only else "are writable, so commands may ask"),
        "loopback and /tmp are private" if holds.private else "there is no loopback, and scratch is $TMPDIR",
    ]


def _remedy(name: str, why: str) -> str:
    restricted = os.access(_APPARMOR, os.R_OK) and _APPARMOR.read_text().strip() == "1"
    if name == "bubblewrap" and restricted and "not installed" not in why:
        return _APPARMOR_REMEDY
    return next((remedy for sign, remedy in _REMEDIES.items() if sign in why), "")


def _automatic_choice(settings: Settings, holds: Holds | None) -> list[str]:
    with closing(Shell(replace(settings, fence="auto"))) as shell:
        best = shell.holds
    if best == holds:
        return []
    gives = best.name if best else "no fence"
    return [f"The fence is set to {settings.fence}. OPENDOT_FENCE=auto gives {gives}."]


def _shell(settings: Settings) -> bool:
    if bash := find_program("bash", settings.root):
        _line("good", "shell", bash)
    else:
        _line("broken", "shell", "bash was not found", "Install bash.")
    return bash is not None


def _home(settings: Settings) -> bool:
    existing = next(path for path in (settings.home, *settings.home.parents) if os.path.exists(path))
    if writable := existing.is_dir() and os.access(existing, os.W_OK | os.X_OK):
        _line("good", "home", str(settings.home))
    else:
        _line(
            "broken", "home", f"{settings.home} cannot be written", "Set OPENDOT_HOME to a folder that can."
        )
    return writable


def _sandbox(settings: Settings) -> None:
    try:
        _line("good", "sandbox", find_engine(settings.root).name)
    except OpendotError as error:
        _line("lacking", "sandbox", error.message)


def _model(settings: Settings) -> None:
    keys = ", ".join(sorted(filter(is_secret, settings.keys)))
    if settings.model or keys:
        _line("good", "model", settings.model or "chosen by key", keys and f"keys: {keys}")
    else:
        _line("lacking", "model", "no model or key is set", "Start `opendot` to set one up.")


def _extras() -> None:
    missing = [extra for extra, module in _EXTRAS.items() if not find_spec(module)]
    if missing:
        commands = (f"{extra}: {install_command(extra)}" for extra in missing)
        _line("lacking", "extras", f"not installed: {', '.join(missing)}", *commands)
    else:
        _line("good", "extras", ", ".join(_EXTRAS))
