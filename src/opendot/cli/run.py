"""`opendot run`: any command, made undoable."""

import signal
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from opendot.cli import terminal
from opendot.cli.options import Place, Rules
from opendot.errors import UsageError

if TYPE_CHECKING:
    from opendot.history.records import Record
    from opendot.workspace import Answer, Question


def run(
    place: Place,
    rules: Rules,
    command: Annotated[list[str], typer.Argument(metavar="'SHELL TEXT' | -- ARGV...", show_default=False)],
    unfenced: Annotated[bool, typer.Option("--unfenced", help="Run outside the fence. This asks.")] = False,
) -> None:
    """Run one command so that it can be undone. No model or key is needed.

    \b
    opendot run 'rm -rf build && make'
    opendot run -- python migrate.py --all
    """
    from opendot.workspace import Caller, Workspace

    if not command[0].strip():
        raise UsageError("The command is empty.")
    if len(command) > 1 and sys.argv[-len(command) :] != command:
        raise UsageError(
            "It is not clear which options are opendot's and which the command's. Nothing ran.",
            "Quote the command, or put -- before it.",
        )
    settings = place.settings(rules, nearest=True)
    for text in settings.notices:
        terminal.notice(text)
    records: list[Record] = []
    caller = Caller(approve=approve, on_notice=terminal.notice, on_action=records.append)
    for number in (signal.SIGTERM, signal.SIGHUP):  # end the command, and record what it did until then
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda *_: caller.cancel.set())
    with Workspace(settings.root, settings) as workspace:
        workspace.shell.prepare()
        shell_text = len(command) == 1 and "--" not in sys.argv
        ran = workspace.run(
            command[0] if shell_text else command,
            unfenced=unfenced,
            terminal=True,
            cwd=place.folder,
            caller=caller,
        )
    if ran.action.forgets:
        from opendot.agent.forgetting import forget_destroyed

        forget_destroyed(settings, ran.action, terminal.notice)
    _report([record for record in records if record.position >= ran.action.position])
    if ran.status and ran.action.fence and sys.stderr.isatty():
        terminal.err(
            "It ran inside the fence. If it needs the network or files outside, add --unfenced.", "dim"
        )
    raise typer.Exit(ran.status)


def approve(question: "Question") -> "Answer | None":
    from opendot.workspace import Answer

    if not sys.stderr.isatty():
        return None
    terminal.err(question.summary, "bold")
    for reason in question.verdict.reasons:
        terminal.notice(f"  {reason}")
    if question.verdict.destructive:
        answer = terminal.ask("This destroys something outside the workspace. Type yes to go ahead:")
        return None if answer is None else Answer("once" if answer.lower() == "yes" else "no")
    answer = terminal.ask("Go ahead? [y/N]")
    return None if answer is None else Answer("once" if answer.lower() in ("y", "yes") else "no")


def _report(records: list["Record"]) -> None:
    from opendot.history.records import label
    from opendot.phrases import count

    for record in records:
        for escape in record.escapes:
            terminal.notice(f"✗ {escape}")
    if changed := [record for record in records if record.changes and record.id]:
        paths = count(len({change.path for record in changed for change in record.changes}), "path")
        first = changed[0].id or 0
        terminal.err(f"↺ {label(first)} changed {paths}. To take it back: opendot undo {first}", "dim")
