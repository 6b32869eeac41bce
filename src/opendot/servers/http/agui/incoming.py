"""What a run's input holds, in the agent's terms."""

import json
import re
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from ag_ui import core
from pydantic import ValidationError

from opendot.agent.dispatch import current_call
from opendot.errors import UsageError
from opendot.servers.runs import ClientCall
from opendot.servers.sessions import Options
from opendot.servers.wire import Decision, attachment, encodable
from opendot.tools.tool import Attachment, Context, Result, Tool
from opendot.workspace.caller import Answer

OWN_STATE = ("session", "todos", "subagents", "ledger")
_DEEPEST_STATE = 100  # the encoder gives up at 255
ANSWER_SCHEMA = {
    "type": "object",
    "properties": {
        "approved": {"type": "boolean"},
        "choice": {"enum": ["once", "session", "always", "no"]},
        "message": {"type": "string"},
    },
    "required": ["approved"],
}


def text_of(message: core.Message) -> str:
    content = message.content
    parts = content if isinstance(content, list) else []
    text = (
        content
        if isinstance(content, str)
        else "\n".join(p.text for p in parts if isinstance(p, core.TextPart))
    )
    return str(encodable(text))


def attachments_of(message: core.Message) -> list[Attachment]:
    found = []
    for part in message.content if isinstance(message.content, list) else ():
        if not isinstance(part, core.TextPart):
            if not isinstance(part.source, core.DataSource):
                raise UsageError("An attachment must be sent as data. No URL is fetched for it.")
            found.append(attachment(part.source.mime_type, part.source.value))
    return found


def result_of(message: core.ToolMessage) -> Result:
    text = "\n".join(filter(None, [text_of(message), message.error]))
    return Result(text or "Done.", tuple(attachments_of(message)), error=bool(message.error))


def answer_of(entry: core.ResumeEntry) -> Answer:
    """Only a clear yes approves."""
    fields: object
    match entry.payload if entry.status == "resolved" else False:
        case bool(approved):
            return Answer("once" if approved else "no")
        case {"approved": bool(approved), **rest}:
            fields = {"choice": "once", **rest} if approved else {**rest, "choice": "no"}
        case other:
            fields = other
    try:
        return Decision.model_validate(fields).answer
    except ValidationError:
        hint = 'Send {"approved": true} or {"approved": false}. The arguments cannot be edited.'
        raise UsageError("That is not an answer to an approval.", hint) from None


def options_of(given: core.RunAgentInput) -> Options:
    props = given.forwarded_props
    try:
        return Options.model_validate(props.get("opendot", {}) if isinstance(props, dict) else {})
    except ValidationError:
        raise UsageError("forwardedProps.opendot takes model, persona, name and plan.") from None


def state_of(given: core.RunAgentInput) -> dict[str, Any]:
    """The part of the shared state that is the application's."""
    state = given.state if isinstance(given.state, dict) else {}
    level: list[Any] = [state]
    for _ in range(_DEEPEST_STATE):
        level = [inner for each in level if isinstance(each, dict | list) for inner in _inside(each)]
    if level:
        raise UsageError(f"The state may be nested at most {_DEEPEST_STATE} deep.")
    return dict(encodable({key: value for key, value in state.items() if key not in OWN_STATE}))


def _inside(container: dict[str, Any] | list[Any]) -> Iterable[Any]:
    return container.values() if isinstance(container, dict) else container


def background_of(given: core.RunAgentInput) -> str:
    """What the application wants the model to know."""
    orders = (m for m in given.messages if isinstance(m, core.SystemMessage | core.DeveloperMessage))
    blocks = [*map(text_of, orders), *(f"{each.description}: {each.value}" for each in given.context or ())]
    if state := state_of(given):
        blocks.append(f"The application's state: {json.dumps(state, ensure_ascii=False)}")
    return encodable("<application>\n" + "\n\n".join(blocks) + "\n</application>") if blocks else ""


def story_of(messages: Sequence[core.Message]) -> str:
    """A conversation that only the client remembers, as after a restart."""
    spoken = (
        m for m in messages if isinstance(m, core.UserMessage | core.AssistantMessage | core.ToolMessage)
    )
    lines = [f"{message.role}: {text}" for message in spoken if (text := text_of(message))]
    return "<earlier-conversation>\n" + "\n\n".join(lines) + "\n</earlier-conversation>" if lines else ""


def tools_of(
    given: core.RunAgentInput, taken: Collection[str], ask: Callable[[ClientCall], Awaitable[Result]]
) -> list[Tool]:
    """Front-end tools run in the user's own page, so only a deny rule stops one."""

    def convert(tool: core.Tool) -> Tool:
        if tool.name in taken or not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool.name):
            hint = "Use up to 64 letters, digits, - and _, and no name of opendot's own tools."
            raise UsageError(f"A front-end tool cannot be named {tool.name!r}.", hint)

        async def call(context: Context, arguments: Mapping[str, Any]) -> Result:
            return await ask(ClientCall(current_call.get(), tool.name, encodable(dict(arguments))))

        parameters = tool.parameters if isinstance(tool.parameters, dict) else {}
        return Tool(
            name=tool.name,
            description=tool.description,
            parameters={"type": "object", "properties": {}, **parameters},
            call=call,
            effect="read",
            shares_loop=True,
        )

    return [convert(tool) for tool in given.tools or ()]
