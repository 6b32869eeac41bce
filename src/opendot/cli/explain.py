"""`opendot explain`: the verdict on a command, and why."""

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from opendot.cli import terminal
from opendot.cli.options import Place, Rules
from opendot.errors import UsageError

if TYPE_CHECKING:
    from opendot.guard.request import Verdict

_STYLES = {"run": "bold green", "ask": "bold yellow", "deny": "bold red"}


def explain(
    place: Place,
    rules: Rules,
    command: Annotated[list[str], typer.Argument(metavar="'SHELL TEXT' | -- ARGV...", show_default=False)],
    unfenced: Annotated[bool, typer.Option("--unfenced", help="As if it asked to leave the fence.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Say whether a command from the model would run, ask or be denied, and why. Runs nothing."""
    from opendot.workspace import Workspace

    text = command[0] if len(command) == 1 else shlex.join(command)
    if not text.strip():
        raise UsageError("The command is empty.")
    settings = place.settings(rules, nearest=True)
    for notice in settings.notices:
        terminal.notice(notice)
    with Workspace(settings.root, settings, watch=False) as workspace:
        verdict = workspace.explain(text, unfenced, cwd=place.folder)
    reasons = verdict.reasons or ("nothing that it does is beyond undo",)
    if as_json:
        fields = ("verdict", "fence", "approved_by", "escapes", "leaves_fence", "destructive", "rules")
        terminal.out_json({"reasons": reasons, **{name: getattr(verdict, name) for name in fields}})
    else:
        _show(verdict, reasons)


def _show(verdict: "Verdict", reasons: tuple[str, ...]) -> None:
    fence = f"fence: {verdict.fence}" if verdict.fence else "no fence"
    terminal.write(f"{terminal.paint(verdict.verdict, _STYLES[verdict.verdict])} ({fence})")
    for reason in reasons:
        terminal.out(f"  {terminal.one_line(reason)}")
    if verdict.approved_by:
        terminal.out(f"Approved by {terminal.one_line(verdict.approved_by)}", "dim")
    if verdict.rules:
        flags = " ".join(f"--allow {shlex.quote(rule)}" for rule in verdict.rules)
        terminal.out(f"To run it without a question: {terminal.one_line(flags)}", "dim")
