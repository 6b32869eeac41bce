"""`opendot sessions`."""

import dataclasses
from datetime import UTC, datetime
from typing import Annotated

from typer import Option

from opendot.cli import terminal
from opendot.cli.options import Place
from opendot.phrases import count


def sessions(
    place: Place, json: Annotated[bool, Option("--json", help="Print them as JSON.")] = False
) -> None:
    """List this workspace's saved conversations, latest first."""
    from opendot.agent.saved import list_sessions, sessions_folder

    saved = list_sessions(sessions_folder(place.settings(lenient=True).data))
    times = [datetime.fromtimestamp(info.updated, UTC) for info in saved]
    if json:
        terminal.out_json(
            [
                {**dataclasses.asdict(info), "updated": time.isoformat(timespec="milliseconds")}
                for info, time in zip(saved, times, strict=True)
            ]
        )
        return
    for info, time in zip(saved, times, strict=True):
        facts = terminal.paint(f"{time.astimezone():%Y-%m-%d %H:%M}  {count(info.turns, 'turn'):>9}", "dim")
        terminal.write(f"{terminal.paint(info.id, 'cyan')}  {facts}  {terminal.one_line(info.title)}")
    terminal.err(
        "Continue one with `opendot resume ID`." if saved else "No sessions in this folder yet.", "dim"
    )
