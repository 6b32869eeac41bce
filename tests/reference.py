"""Writes docs/commands.md from the commands themselves."""

import inspect
from pathlib import Path

import typer.main

from opendot.cli.main import build

PAGE = Path(__file__).parent.parent / "docs/commands.md"
SHARED = ("Model", "Limits", "Rules")


def _table(options):
    rows = [
        f"| `{', '.join(option.opts)}{'' if option.is_flag else f' {option.metavar or option.name.upper()}'}` "
        f"| {(option.help or '').replace('|', '&#124;')} |"
        for option in options
    ]
    return ["| Option | |", "|---|---|", *rows, ""] if rows else []


def _sections(name, command, shared):
    options = [each for each in command.params if each.param_type_name == "option" and not each.hidden]
    arguments = [
        each.metavar or each.name.upper() for each in command.params if each.param_type_name == "argument"
    ]
    prose, _, examples = inspect.cleandoc(command.help or "").partition("\b\n")
    lines = [f"## `{' '.join([name, *arguments])}`", "", prose.strip(), ""]
    lines += ["```text", examples.strip(), "```", ""] if examples else []
    lines += _table(each for each in options if each.rich_help_panel not in SHARED and each.opts != ["-C"])
    panels = [panel for panel in SHARED if any(each.rich_help_panel == panel for each in options)]
    lines += [f"Takes {', '.join(f'[{panel}](#{panel.lower()})' for panel in panels)}.", ""] if panels else []
    for panel in panels:
        shared.setdefault(panel, [each for each in options if each.rich_help_panel == panel])
    for word, inner in getattr(command, "commands", {}).items():
        lines += _sections(f"{name} {word}", inner, shared)
    return lines


def render():
    shared = {}
    lines = [
        "# Commands",
        "",
        "Options work before or after the command. `-C DIR` works in another folder.",
        "",
    ]
    lines += _sections("opendot", typer.main.get_command(build()), shared)
    for panel, options in shared.items():
        lines += [f"## {panel}", "", *_table(options)]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(render())
