"""The `opendot` command. Only the module of the command that was asked for is loaded."""

import gc
import os
import sys
from collections.abc import Callable
from importlib import import_module
from io import TextIOWrapper
from itertools import islice
from types import ModuleType
from typing import Any

import typer

from opendot.cli import quick, terminal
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
    *("--origin", "--allow-host", "--cert", "--key"),
}


def _module(name: str | None) -> ModuleType:
    return import_module(f"opendot.cli.{COMMANDS[name][0] if name else 'start'}")


def _function(name: str | None) -> Callable[..., Any]:
    return with_groups(getattr(_module(name), name or "start"))


def build(name: str | None = None) -> typer.Typer:
    """The whole program, or just this command of it."""
    app = typer.Typer(
        name="opendot",
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback(invoke_without_command=True)(_function(None) if name is None else lambda: None)
    for each in COMMANDS if name is None else [name]:
        panel = COMMANDS[each][1]
        if each in _GROUPS:
            app.add_typer(_module(each).app, name=each, rich_help_panel=panel)
        else:
            app.command(each, rich_help_panel=panel)(_function(each))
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


def _dispatch(arguments: list[str]) -> None:
    words, rest = _command_first(arguments)
    name = words[0] if words and words[0] in COMMANDS else None
    if (name or not words) and name not in _GROUPS and "_OPENDOT_COMPLETE" not in os.environ:
        function = _function(name)
        if (values := quick.read(function, rest)) is not None:
            function(**values)
            return
    build(name)([*words, *rest], prog_name="opendot")


def _prepare_streams() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # closed by the caller, so a file of the store would take its number
            setattr(sys, name, stream := open(os.devnull, mode))  # noqa: SIM115
            os.set_inheritable(stream.fileno(), True)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def main() -> None:
    _prepare_streams()
    gc.set_threshold(50_000)  # imports and snapshots make many objects and few cycles
    try:
        try:
            _dispatch(sys.argv[1:])
        finally:
            gc.freeze()  # spares the exit a walk over everything
            sys.stdout.flush()
    except typer.Exit as ending:
        sys.exit(ending.exit_code)
    except OpendotError as error:
        terminal.err(error.message.rstrip(), "red")
        if error.hint:
            terminal.err(error.hint)
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # Or the exit would flush into the closed pipe again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        terminal.err(f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}", "red")
        sys.exit(1)
