"""The chat, and `opendot resume`."""

import os
import sys
from typing import Annotated

import typer

from opendot.cli.options import Model, Place, Rules
from opendot.errors import UsageError


def open_chat(place: Place, model_options: Model, rules: Rules, *, session: str | None = None) -> int:
    """Returns the exit code. `session` is "" for the latest."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()) or os.environ.get("TERM") == "dumb":
        raise UsageError(
            "The chat needs a terminal.", 'For a script or a pipe, do one turn with: opendot -p "your task"'
        )
    from opendot.tui import chat_in

    return chat_in(lambda: place.settings(model_options, rules), session=session)


def resume(
    place: Place,
    model_options: Model,
    rules: Rules,
    id: Annotated[
        str, typer.Argument(metavar="[ID]", help="A session's id or name.", show_default=False)
    ] = "",
) -> None:
    """Continue a saved conversation in the chat; by default, the latest."""
    raise typer.Exit(open_chat(place, model_options, rules, session=id))
