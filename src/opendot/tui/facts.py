"""What the sidebar and the status line show, gathered away from the event loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from opendot.tui.text import cost

if TYPE_CHECKING:
    from opendot.agent import Agent
    from opendot.connectors import Status
    from opendot.history.records import Record
    from opendot.tools.todos import Todo

_RECORDS = 60


@dataclass(frozen=True, kw_only=True)
class Facts:
    title: str
    model: str | None
    persona: str | None
    context: int
    window: int | None
    tokens_in: int
    tokens_out: int
    cost: str
    fence: str | None
    jobs: int
    todos: Sequence["Todo"]
    connections: Sequence["Status"]
    records: Sequence["Record"]
    here: int
    end: int
    """The ledger's last position, which any process moves."""
    restored: int
    """The position of the last undo or redo that was seen, or 0."""

    @property
    def fullness(self) -> float | None:
        return self.context / self.window if self.window else None


def gather(agent: "Agent", before: Facts | None) -> Facts:
    """Blocks. The ledger is read again only if it has grown."""
    workspace, usage = agent.workspace, agent.usage
    end, restores = workspace.restores_since(before.end if before else None)
    same = before if before and before.end == end else None
    context, window = agent.context_used
    holds = workspace.shell.holds
    return Facts(
        title=agent.session.title,
        model=agent.model,
        persona=agent.persona.name if agent.persona else None,
        context=context,
        window=window,
        tokens_in=usage.input_tokens,
        tokens_out=usage.output_tokens,
        cost=cost(agent.trace),
        fence=holds.name if holds else None,
        jobs=sum(job.status is None for job in list(workspace.shell.jobs.values())),
        todos=agent.todos,
        connections=[*agent.connectors.status(), *agent.connectors.apps.status()],
        records=same.records if same else workspace.log(last=_RECORDS, most_changes=1),
        here=same.here if same else workspace.here(),
        end=end,
        restored=restores[-1].position if restores else before.restored if before else 0,
    )
