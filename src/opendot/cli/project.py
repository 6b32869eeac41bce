"""`opendot trust` and `opendot init`: setting a project up."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from opendot.cli import terminal
from opendot.cli.options import Place
from opendot.errors import OpendotError, UsageError
from opendot.settings import home, project_folder, starters, write_private
from opendot.settings import trust as grants


def trust(
    place: Place,
    show: Annotated[bool, typer.Option("--show", help="Only list what waits and what is trusted.")] = False,
    revoke: Annotated[
        bool, typer.Option("--revoke", help='Withdraw all trust, and every "always allow" answer.')
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
) -> None:
    """Let this project's allow rules, plugins, MCP servers and .env take effect, until they change.

    \b
    opendot trust --show
    opendot trust
    """
    if show and revoke:
        raise UsageError("--show and --revoke cannot be combined.")
    settings = place.settings(lenient=revoke)
    # A subfolder with nothing of its own means the workspace above, whose notice `opendot run` has shown.
    if not settings.claims and not settings.data.exists():
        settings = place.settings(nearest=True, lenient=revoke)
    if revoke:
        grants.revoke(settings.data)
        terminal.out(f"Nothing in {settings.root} is trusted or always allowed any more.")
        return
    for text in settings.notices:
        if not text.endswith(grants.HOW):
            terminal.notice(text)
    waiting = grants.pending(settings)
    if show:
        _list("Trusted:", [claim.label for claim in settings.claims if claim.trusted])
        _list("Always allowed, by your answers:", grants.remembered_rules(settings.data))
    _list(f"{settings.root} asks for:", waiting)
    if not waiting:
        terminal.out(f"Nothing in {settings.root} is waiting for trust.")
    elif not show:
        # With no terminal to ask on, running the command is the answer.
        answer = (
            None if yes else terminal.ask("Plugins and servers run with all your rights. Trust it? [y/N]")
        )
        if answer is not None and answer.lower() not in ("y", "yes"):
            raise OpendotError("Nothing new was trusted.")
        grants.grant(settings)
        terminal.out("Trusted. Whatever changes will wait for trust again.")


def _list(heading: str, items: Sequence[str]) -> None:
    if items:
        terminal.out(heading, "bold")
    for item in items:
        terminal.out(f"  {terminal.one_line(item)}")


def init(
    place: Place,
    user: Annotated[
        bool, typer.Option("--user", help="Write your own config.toml, for all projects.")
    ] = False,
) -> None:
    """Write a commented OPENDOT.md and .opendot/config.toml. No file is replaced.

    \b
    opendot init
    opendot init --user
    """
    if user:
        _init_user(home() / "config.toml")
        return
    from opendot.workspace import Caller, Workspace

    settings = place.settings()
    files = {"OPENDOT.md": starters.RULEBOOK}
    if project_folder(settings.home, settings.root):
        files[".opendot/config.toml"] = starters.CONFIG
    records, caller = [], Caller(on_notice=terminal.notice)
    with Workspace(settings.root, settings, watch=False) as workspace:
        for name, text in files.items():
            if os.path.lexists(settings.root / name):
                terminal.out(f"Kept {name}, which exists.")
            else:
                create = partial(_only_if_absent, name, text)
                records.append(workspace.write(name, create, f"init {name}", caller=caller))
                terminal.out(f"Wrote {name}.")
    if records:
        terminal.err(f"↺ To take it back: opendot undo {records[0].id}", "dim")


def _init_user(path: Path) -> None:
    if os.path.lexists(path):
        terminal.out(f"Kept {path}, which exists.")
        return
    try:
        write_private(path, starters.CONFIG.encode())
    except OSError as error:
        raise OpendotError(
            f"{path} could not be written: {error.strerror}.", "Set OPENDOT_HOME to a folder you can write."
        ) from None
    terminal.out(f"Wrote {path}.")


def _only_if_absent(name: str, text: str, current: bytes | None) -> bytes:
    if current is not None:
        raise OpendotError(f"{name} has just been created by something else, and was left as it is.")
    return text.encode()
