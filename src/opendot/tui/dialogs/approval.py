"""Asking whether something that cannot be undone may go ahead."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from textual.content import Content

from opendot.errors import UsageError
from opendot.tui.dialogs.choice import Choice
from opendot.tui.dialogs.form import Field, Form
from opendot.tui.text import BAD, MUTED, WARN, one_line, stacked, styled
from opendot.workspace.caller import Answer, Question

if TYPE_CHECKING:
    from opendot.tui.app import ChatApp


async def ask_approval(
    app: "ChatApp", question: Question, arguments: Mapping[str, Any], *, by_model: bool
) -> Answer:
    """The default is no. Backing out of a second step returns to the question."""
    destructive = question.verdict.destructive
    heading = "This destroys something outside the workspace" if destructive else "This needs your approval"
    body = _body(question, arguments)
    while True:
        dialog = Choice(heading, body, _options(question, by_model), default="no", guarded=True)
        dialog.add_class("low").set_class(destructive, "danger")
        match await app.ask(dialog):
            case "once" if destructive:
                field = Field("word", "Type yes to go ahead")
                form = Form(heading, [field], intro=_body(question, {}), accept=_is_yes)
                if await app.ask(form):
                    return Answer("once")
            case "once" | "session" | "always" as choice:
                return Answer(choice)
            case "tell":
                if said := await app.ask(Form("No", [Field("word", "What should the model do instead?")])):
                    return Answer("no", said["word"])
            case _:
                return Answer("no")


async def _is_yes(values: Mapping[str, str]) -> None:
    if values["word"].lower() != "yes":
        raise UsageError("Type yes, or press esc.")


def _body(question: Question, arguments: Mapping[str, Any]) -> Content:
    """The reasons come first, so that no length of command can push them out of sight."""
    verdict = question.verdict
    lines = [styled(f"! {reason}", WARN) for reason in verdict.reasons if reason not in verdict.escapes]
    lines += [styled("✗ Cannot be undone: ", f"bold {BAD}") + styled(escape) for escape in verdict.escapes]
    lines += [styled("It would run outside the fence.", MUTED)] if verdict.leaves_fence else []
    lines.append(
        styled("\n$ " if question.tool == "shell" else "\n", MUTED) + styled(question.summary, "bold")
    )
    for name, value in arguments.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        if text not in question.summary:
            lines.append(styled(f"  {name}: ", MUTED) + styled(text))
    return stacked(lines)


def _options(question: Question, by_model: bool) -> dict[str, Content]:
    """No comes second, so that a digit means the same whatever else is on offer."""
    options = {"once": styled("Yes, this once"), "no": styled("No")}
    if by_model:
        options["tell"] = styled("No, and tell the model why")
    if question.verdict.rules and not question.verdict.destructive:
        rules = styled(one_line(", ".join(question.verdict.rules)), "$text-accent")
        options["session"] = styled("Yes, and for this session allow ") + rules
        options["always"] = styled("Yes, and in this workspace always allow ") + rules
    return options
