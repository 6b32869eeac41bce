"""`opendot log` and `opendot show`."""

import os
import sys
import time
from typing import Annotated

from typer import Argument, Option

from opendot.cli import terminal
from opendot.cli.changes import show_diffs, signed
from opendot.cli.options import Place
from opendot.history.listing import briefly
from opendot.history.records import Record, label

_SHOWN = 50
_PATHS_SHOWN, _PATHS_READ = 3, 200


def log(
    place: Place,
    all: Annotated[bool, Option("--all", help="Also outside edits, undos and redos.")] = False,
    json: Annotated[bool, Option("--json", help="Print the whole ledger as JSON.")] = False,
    last: Annotated[
        int | None,
        Option("-n", "--last", min=1, metavar="N", help=f"How many to show; {_SHOWN} unless given."),
    ] = None,
) -> None:
    """Show the timeline: ↺ can be undone, ✗ has effects that cannot."""
    with place.history() as workspace:
        if json:
            terminal.out_json([record.as_json() for record in workspace.log(all, last=last)])
            return
        records, here = workspace.log(all, last=last or _SHOWN, most_changes=_PATHS_READ), workspace.here()
    if not records:
        terminal.out("No actions yet.")
        return
    first = next((record.id for record in records if record.id), 1)
    if first > 1:
        terminal.out(f"{first - 1:,} earlier; -n shows more", "dim")
    width = (os.get_terminal_size().columns or 80) if sys.stdout.isatty() else 160
    if here < first:
        terminal.out("▸ you are here", "bold cyan")
    for record in records:
        _show_row(record, width)
        if record.id == here:
            terminal.out("▸ you are here", "bold cyan")


def _when(moment: float) -> str:
    local = time.localtime(moment)
    return time.strftime("%H:%M:%S" if local[:3] == time.localtime()[:3] else "%Y-%m-%d %H:%M", local)


def _show_row(record: Record, width: int) -> None:
    if record.id is None or record.state == "refused":
        mark = terminal.paint("·", "dim")
    else:
        mark = terminal.paint("↺", "green") if record.reversible else terminal.paint("✗", "red")
    tags: list[str] = [record.state] if record.state != "applied" else []
    if (
        ending := "cut off"
        if record.interrupted
        else record.stopped or (record.status and f"exit {record.status}")
    ):
        tags.append(ending)
    head, tail = (
        f"{label(record.id) if record.id else ' ' * 6}  {_when(record.time)}",
        "".join(f"  ({t})" for t in tags),
    )
    summary = terminal.one_line(record.summary, width - len(head) - len(tail) - 6)
    style = "" if record.state == "applied" and record.id else "dim"
    terminal.write(f"  {mark} {terminal.paint(head, 'dim')}  {terminal.paint(summary + tail, style)}")
    if paths := briefly(record.changes):
        rest = len(paths[_PATHS_SHOWN:]) + record.omitted
        more = terminal.paint(f"  and {rest:,} more", "dim") if rest else ""
        terminal.write(f"{' ' * 12}{'  '.join(signed(*path) for path in paths[:_PATHS_SHOWN])}{more}")


def show(
    place: Place,
    id: Annotated[int, Argument(metavar="ID", help="An action's number.")],
    json: Annotated[bool, Option("--json", help="Print it as JSON.")] = False,
) -> None:
    """Show one action: who ran it, who approved it, and its diff."""
    with place.history() as workspace:
        record, diffs = workspace.record(id), workspace.show(id)
    if json:
        terminal.out_json({**record.as_json(), "diff": "".join(diff.text for diff in diffs)})
        return
    terminal.out(f"{label(id)}  {record.kind}, {record.state}{', cut off' * record.interrupted}", "bold")
    terminal.out("".join(f"    {line}\n" for line in record.summary.split("\n")))
    facts = [
        (
            "time",
            f"{time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(record.time))}, took {record.seconds:.2f} s",
        ),
        ("exit status", record.status),
        ("stopped", record.stopped),
        ("fence", record.fence),
        ("approved by", record.approved_by),
        ("refused", record.refusal),
        ("model", record.model),
        ("session", record.session),
        ("turn", record.turn),
        *(("cannot undo", escape) for escape in record.escapes),
    ]
    for name, value in facts:
        if value is not None:
            terminal.out(f"{name:<12} {terminal.one_line(str(value))}")
    terminal.out()
    show_diffs(diffs)
    if not diffs:
        terminal.out("It changed no files.", "dim")
