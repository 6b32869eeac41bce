"""How an action, a todo and a connection look, wherever they are listed."""

from typing import TYPE_CHECKING

from textual.content import Content

from opendot.tui.text import ACCENT, BAD, FAINT, GOOD, MUTED, WARN, one_line, styled, wrapped

if TYPE_CHECKING:
    from opendot.connectors import Status
    from opendot.history.records import Record
    from opendot.tools.todos import Todo

HERE = styled("▸ you are here", f"bold {ACCENT}")
_TODOS = {
    "pending": ("○ ", FAINT, ""),
    "in_progress": ("◐ ", ACCENT, "bold"),
    "completed": ("✓ ", GOOD, MUTED),
}
_CONNECTIONS = {
    "ready": ("●", GOOD),
    "failed": ("✗", BAD),
    "starting": ("○", MUTED),
    "disabled": ("○", FAINT),
}


def mark(state: str, reversible: bool) -> Content:
    if state == "applied":
        return styled("↺", GOOD) if reversible else styled("✗", BAD)
    return styled("↷" if state == "undone" else "·", FAINT)


def action_line(record: "Record") -> Content:
    from opendot.history.records import label

    idle = record.reversible and not record.changes
    style = {"applied": MUTED if idle else "", "undone": f"strike {FAINT}"}.get(record.state, FAINT)
    tag = f"({record.state}) " if record.state in ("refused", "expired") else ""
    return Content.assemble(
        styled("·", FAINT) if idle else mark(record.state, record.reversible),
        (f" {label(record.id or 0)} ", FAINT),
        styled(tag + one_line(record.summary), style),
    )


def todo_line(todo: "Todo", width: int) -> list[Content]:
    sign, colour, style = _TODOS[todo.status]
    return wrapped(styled(one_line(todo.content), style), width, styled(sign, colour))


def connection(status: "Status") -> tuple[Content, Content]:
    """Its name with a light, and how it is doing."""
    from opendot.phrases import count

    sign, colour = _CONNECTIONS.get(status.state, ("!", WARN))
    name = status.target if status.origin == "composio" else status.name
    state = count(len(status.tools), "tool") if status.state == "ready" else status.state
    return styled(f"{sign} ", colour) + styled(one_line(name)), styled(state, MUTED)
