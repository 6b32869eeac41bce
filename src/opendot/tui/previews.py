"""What a move would do, or an action did, as blocks. Each function gives one that blocks while it reads."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from textual.content import Content

from opendot.history.records import Record, label
from opendot.phrases import count
from opendot.tui.blocks import diff
from opendot.tui.blocks.block import Block, Drawn, Note, Said, paragraph
from opendot.tui.moves import Move, conflict_lines, undo_turns
from opendot.tui.text import MUTED, duration, for_chat, stacked, styled, when

if TYPE_CHECKING:
    from opendot.agent import Agent
    from opendot.agent.session import TurnInfo
    from opendot.history.diff import FileDiff
    from opendot.workspace import Workspace

View = Callable[[], list[Block]]


def of_move(workspace: "Workspace", move: Move) -> View:
    def view() -> list[Block]:
        found = workspace.preview(move.id, redo=move.redo, most_diffs=diff.MOST_FILES, **move.selectors)
        head = styled(found.summary.capitalize(), "bold") + styled(
            f" changes {count(len(found.diffs), 'path')}", MUTED
        )
        notes = [Note(for_chat(note)) for note in found.notes]
        return [paragraph(head), *_conflicts(found.conflicts), *notes, _diffs(found.diffs)]

    return view


def of_action(workspace: "Workspace", record: Record) -> View:
    def view() -> list[Block]:
        facts = [
            when(record.time),
            duration(record.seconds),
            record.status and f"exit status {record.status}",
            record.fence and f"fence: {record.fence}",
            record.approved_by
            and f"approved by {'you' if record.approved_by == 'person' else record.approved_by}",
            record.model,
        ]
        head = styled(f"{label(record.id or 0)}  ", MUTED) + styled(record.summary, "bold")
        return [
            paragraph(stacked([head, styled(" · ".join(str(fact) for fact in facts if fact), MUTED)])),
            *([Note(record.refusal, "warning")] if record.refusal else []),
            *(Note(f"Cannot be undone: {escape}", "error") for escape in record.escapes),
            _diffs(workspace.show(record.id or 0, most_diffs=diff.MOST_FILES))
            if record.changes
            else Note("It changed no files."),
        ]

    return view


def of_turn(agent: "Agent", turn: "TurnInfo") -> View:
    def view() -> list[Block]:
        if not turn.current:
            return [
                Said(turn.text),
                Note("Going back left this turn behind. Enter returns the conversation to it."),
            ]
        move = undo_turns(agent, turn)
        return [
            Said(turn.text),
            *(of_move(agent.workspace, move)() if move else [Note("No file would change.")]),
        ]

    return view


def _conflicts(paths: Mapping[str, str]) -> list[Block]:
    if not paths:
        return []
    return [paragraph(Content("Later work is in the way, so you will be asked:\n") + conflict_lines(paths))]


def _diffs(diffs: Sequence["FileDiff"]) -> Block:
    return Drawn(lambda width: diff.full(diffs, width))
