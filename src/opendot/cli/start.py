"""`opendot` with no command: the chat, or one turn with -p."""

from typing import Annotated, Literal

import typer
from typer import Option

import opendot
from opendot.cli import terminal
from opendot.cli.options import Model, Place, Rules
from opendot.errors import UsageError

_ONE_TURN = "One turn"


def start(
    place: Place,
    model_options: Model,
    rules: Rules,
    prompt: Annotated[
        str | None,
        Option(
            "-p",
            "--prompt",
            metavar="TEXT",
            help="Do one turn with no questions. Piped input is attached.",
            rich_help_panel=_ONE_TURN,
        ),
    ] = None,
    json: Annotated[
        bool, Option("--json", help="Print the result as JSON.", rich_help_panel=_ONE_TURN)
    ] = False,
    stream_json: Annotated[
        bool, Option("--stream-json", help="Print each event as a line of JSON.", rich_help_panel=_ONE_TURN)
    ] = False,
    session: Annotated[
        str | None, Option(metavar="ID", help="Continue this session.", rich_help_panel=_ONE_TURN)
    ] = None,
    sandbox: Annotated[
        bool, Option("--sandbox", help="Work in a container, on a copy.", rich_help_panel=_ONE_TURN)
    ] = False,
    sandbox_net: Annotated[
        bool, Option("--sandbox-net", help="Give the sandbox the network.", rich_help_panel=_ONE_TURN)
    ] = False,
    sandbox_image: Annotated[
        str | None, Option(metavar="IMAGE", help="The sandbox's image.", rich_help_panel=_ONE_TURN)
    ] = None,
    version: Annotated[bool, Option("--version", help="Print the version.")] = False,
) -> None:
    """A terminal AI agent whose work can be undone. With no command, it opens the chat.

    \b
    opendot                                chat in this folder
    opendot -p "fix the failing test"      one turn, no questions
    opendot run 'sed -i s/a/b/ *.txt'      any command, made undoable
    opendot log                            what was done
    opendot undo                           take the last action back
    """
    if version:
        terminal.out(f"opendot {opendot.__version__}")
        return
    if json and stream_json:
        raise UsageError("--json and --stream-json cannot be combined.", "Give one of them.")
    if (sandbox_net or sandbox_image) and not sandbox:
        raise UsageError("--sandbox-net and --sandbox-image only apply to --sandbox.", "Add --sandbox.")
    if prompt is None:
        if json or stream_json or sandbox:
            raise UsageError("--json, --stream-json and --sandbox work only with -p.", 'Add -p "your task".')
        from opendot.cli.chat import open_chat

        raise typer.Exit(open_chat(place, model_options, rules, session=session))
    from opendot.cli.prompt import run_prompt

    output: Literal["text", "json", "stream-json"] = (
        "json" if json else "stream-json" if stream_json else "text"
    )
    raise typer.Exit(
        run_prompt(
            place.settings(model_options, rules),
            prompt,
            output=output,
            session=session,
            sandbox=sandbox,
            sandbox_net=sandbox_net,
            sandbox_image=sandbox_image,
        )
    )
