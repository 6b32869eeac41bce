"""The `opendot` command. Only the module of the command that was asked for is loaded."""

import os
import sys
from collections.abc import Iterable
from importlib import import_module
from io import TextIOWrapper
from itertools import islice

import typer

from opendot.cli import terminal
from opendot.cli.options import with_groups
from opendot.errors import OpendotError

# Each command's module, and its heading in --help. It is the function of that name, or the module's `app`.
COMMANDS = {
    "run": ("run", "Work"),
    "explain": ("explain", "Work"),
    "resume": ("chat", "Work"),
    "sessions": ("sessions", "Work"),
    "log": ("log", "History"),
    "show": ("log", "History"),
    "undo": ("undo", "History"),
    "diff": ("undo", "History"),
    "redo": ("undo", "History"),
    "status": ("upkeep", "Upkeep"),
    "check": ("upkeep", "Upkeep"),
    "gc": ("upkeep", "Upkeep"),
    "forget": ("upkeep", "Upkeep"),
    "doctor": ("doctor", "Setup"),
    "trust": ("project", "Setup"),
    "init": ("project", "Setup"),
    "mcp": ("mcp", "Setup"),
    "serve": ("serve", "Setup"),
}
_GROUPS = ("mcp", "serve")
_TAKE_A_VALUE = {
    *("-C", "-p", "--prompt", "-m", "--model", "--api-base", "--persona", "--session", "--sandbox-image"),
    *("--usd", "--tokens", "--max-steps", "--allow", "--deny"),
    *("--path", "--older-than", "-n", "--last", "--host", "--port"),
}


def build(names: Iterable[str] | None = None) -> typer.Typer:
    """The whole program, or just these commands of it."""
    app = typer.Typer(
        name="opendot",
        add_completion=not names,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    if not names:
        from opendot.cli.start import start

        app.callback(invoke_without_command=True)(with_groups(start))
    else:
        app.callback()(lambda: None)
    for name in COMMANDS if names is None else names:
        module_name, panel = COMMANDS[name]
        module = import_module(f"opendot.cli.{module_name}")
        if name in _GROUPS:
            app.add_typer(module.app, name=name, rich_help_panel=panel)
        else:
            app.command(name, rich_help_panel=panel)(with_groups(getattr(module, name)))
    return app


def _command_first(arguments: list[str]) -> tuple[list[str], list[str]]:
    """The command's words and everything else, so that options may stand on either side of it."""
    words: list[str] = []
    rest, remaining = [], iter(arguments)
    for argument in remaining:
        if argument in _TAKE_A_VALUE:
            rest += [argument, *islice(remaining, 1)]
        elif argument.startswith("-"):
            rest.append(argument)
            if argument == "--":
                break
        else:
            words.append(argument)
            if len(words) == 2 or argument not in _GROUPS:
                break
    return words, [*rest, *remaining]


def _needed(words: list[str], rest: list[str]) -> list[str] | None:
    if words:
        return words[:1] if words[0] in COMMANDS else None
    return None if "-h" in rest or "--help" in rest or "_OPENDOT_COMPLETE" in os.environ else []


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    words, rest = _command_first(sys.argv[1:])
    try:
        try:
            build(_needed(words, rest))([*words, *rest], prog_name="opendot")
        finally:
            sys.stdout.flush()
    except OpendotError as error:
        terminal.err(error.message.rstrip(), "red")
        if error.hint:
            terminal.err(error.hint)
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(
            os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno()
        )  # or the exit would flush into it again
        sys.exit(141)
    except OSError as error:
        terminal.err(f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}", "red")
        sys.exit(1)
