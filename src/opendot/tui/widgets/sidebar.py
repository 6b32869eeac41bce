"""The column beside the transcript, and the status line that stands in for it on a narrow terminal."""

from textual.content import Content
from textual.reactive import reactive
from textual.widget import Widget

from opendot.tui.facts import Facts
from opendot.tui.marks import HERE, action_line, connection, todo_line
from opendot.tui.text import (
    ACCENT,
    BLANK,
    FAINT,
    GOOD,
    MUTED,
    WARN,
    cut,
    keys,
    meter,
    one_line,
    short,
    spread,
    stacked,
    styled,
)

_NEARLY_FULL = 0.75
_MOST_TODOS, _MOST_CONNECTIONS = 8, 6


def _model(facts: Facts) -> Content:
    return styled(one_line(facts.model)) if facts.model else styled("no model", WARN)


class Sidebar(Widget):
    ALLOW_SELECT = False
    facts: reactive[Facts | None] = reactive(None)

    async def on_click(self) -> None:
        await self.app.run_action("command('/log')")

    def render(self) -> Content:
        if not (facts := self.facts):
            return BLANK
        width = self.size.width
        lines = [styled(one_line(facts.title) or "New session", "bold"), BLANK, *_figures(facts, width)]
        if todos := facts.todos:
            done = sum(todo.status == "completed" for todo in todos)
            start = max(min(done - 1, len(todos) - _MOST_TODOS), 0)
            lines += _heading("Todos", f"{done}/{len(todos)}", width)
            lines += [
                line for todo in todos[start : start + _MOST_TODOS] for line in todo_line(todo, width)[:2]
            ]
        if connections := facts.connections:
            lines += _heading("Connected", str(len(connections)), width)
            lines += [spread(*connection(status), width) for status in connections[:_MOST_CONNECTIONS]]
        lines += _heading("Timeline", "ctrl+t", width)
        lines += _ledger(facts, max(self.size.height - len(lines), 2))
        return stacked(cut(line, width) for line in lines)


def _heading(name: str, aside: str, width: int) -> list[Content]:
    return [BLANK, spread(styled(name, "bold"), styled(aside, FAINT), width)]


def _figures(facts: Facts, width: int) -> list[Content]:
    context = styled(short(facts.context))
    if (fullness := facts.fullness) is not None:
        bar = meter(fullness, 8, WARN if fullness > _NEARLY_FULL else ACCENT)
        context += styled(f" of {short(facts.window or 0)} ", MUTED) + bar
    rows = {
        "model": _model(facts),
        "persona": styled(facts.persona or ""),
        "context": context,
        "tokens": Content.assemble(
            short(facts.tokens_in), (" in  ", MUTED), short(facts.tokens_out), (" out", MUTED)
        ),
        "cost": styled(facts.cost) or styled("no price known" if facts.tokens_in else "$0.00", MUTED),
        "fence": styled(facts.fence, GOOD) if facts.fence else styled("none: commands ask", WARN),
        "jobs": styled(f"{facts.jobs} running" if facts.jobs else "", ACCENT),
    }
    return [styled(f"{name:<8}", MUTED) + value for name, value in rows.items() if value]


def _ledger(facts: Facts, room: int) -> list[Content]:
    if not facts.records:
        return [styled("No actions yet.", FAINT)]
    lines = [action_line(record) for record in facts.records]
    here = sum((record.id or 0) <= facts.here for record in facts.records)
    lines.insert(here, HERE)
    start = max(min(len(lines) - room, here - room // 2), 0)
    return lines[start : start + room]


class StatusLine(Widget):
    ALLOW_SELECT = False
    facts: reactive[Facts | None] = reactive(None)
    plan = reactive(False)
    figures = reactive(True)

    def render(self) -> Content:
        left = styled("plan mode: nothing is changed", f"bold {WARN}") if self.plan else BLANK
        hints = keys(("ctrl+z", "undo"), ("ctrl+t", "timeline"), ("/help", ""))
        if not (self.figures and (facts := self.facts)):
            return spread(left, hints, self.size.width)
        from opendot.phrases import count

        fullness = facts.fullness
        parts = [
            styled("plan mode", f"bold {WARN}") if self.plan else BLANK,
            BLANK if facts.fence else styled("no fence", WARN),
            _model(facts).stylize_before(MUTED),
            styled(facts.persona or "", MUTED),
            styled(f"{short(facts.context)} tokens" if facts.model else "", MUTED)
            if fullness is None
            else styled(f"{fullness:.0%} full", WARN if fullness > _NEARLY_FULL else MUTED),
            styled(facts.cost, MUTED),
            styled(count(facts.jobs, "job") if facts.jobs else "", ACCENT),
        ]
        left = styled(" · ", FAINT).join(part for part in parts if part)
        fits = left.cell_length + hints.cell_length < self.size.width
        return spread(left, hints if fits else keys(("/help", "")), self.size.width)
