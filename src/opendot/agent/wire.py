"""A request in the OpenAI shape, which LiteLLM translates for each provider."""

import json
import re
from base64 import b64encode
from collections.abc import Iterable
from itertools import groupby
from typing import Any

from opendot.agent.messages import AssistantMessage, ToolMessage, UserMessage, text_tokens
from opendot.agent.model import ModelInfo, Request
from opendot.agent.providers import provider_named
from opendot.tools.tool import Attachment, Tool

Json = dict[str, Any]

_SURROGATE = re.compile("[\ud800-\udfff]")


def tool_schemas(tools: Iterable[Tool]) -> list[Json]:
    return [
        {
            "type": "function",
            "function": {"name": t.name, "description": t.description, "parameters": dict(t.parameters)},
        }
        for t in tools
    ]


def overhead_tokens(system: str, tools: Iterable[Tool]) -> int:
    """Roughly what the prompt and the schemas take."""
    return text_tokens(system + json.dumps(tool_schemas(tools)))


def chat_messages(request: Request, model: ModelInfo) -> list[Json]:
    """Neighbouring user messages become one, since some chat templates insist that roles alternate."""
    chat: list[Json] = [{"role": "system", "content": _valid(request.system)}]
    for from_model, run in groupby(request.messages, lambda message: isinstance(message, AssistantMessage)):
        parts: list[Json] = []
        for message in run:
            if isinstance(message, AssistantMessage):
                chat.append(_assistant(message, model))
                continue
            if isinstance(message, ToolMessage):
                content = _valid(message.text) or "(no output)"
                chat.append({"role": "tool", "tool_call_id": message.call_id, "content": content})
            # A tool's message can only hold text, so its images follow in the user's.
            if isinstance(message, UserMessage) or message.attachments:
                label = message.text if isinstance(message, UserMessage) else f"From {message.name}:"
                parts += [_text(label), *(_attachment(item, model) for item in message.attachments)]
        if parts and not from_model:
            plain = all(part["type"] == "text" for part in parts)
            chat.append(
                {"role": "user", "content": "\n\n".join(p["text"] for p in parts) if plain else parts}
            )
    return chat


def mark_for_caching(chat: list[Json]) -> None:
    """Asks Claude to cache the prompt and the conversation. LiteLLM's option for it copies every message."""
    for message in (chat[0], chat[-1]):
        content = message["content"]
        (content[-1] if isinstance(content, list) else message)["cache_control"] = {"type": "ephemeral"}


def _assistant(message: AssistantMessage, model: ModelInfo) -> Json:
    entry: Json = {"role": "assistant", "content": _valid(message.text) or None}
    if message.calls:
        entry["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.calls
        ]
    if message.model == model.name:
        entry.update(message.opaque)
        if message.reasoning and provider_named(model.provider).wants_reasoning_back:
            entry["reasoning_content"] = _valid(message.reasoning)
    return entry


def _attachment(item: Attachment, model: ModelInfo) -> Json:
    is_image = item.media_type.startswith("image/")
    if not (model.vision if is_image else model.video):
        return _text(f"[{item.media_type} left out: this model cannot see it]")
    url = f"data:{item.media_type};base64,{b64encode(item.data).decode()}"
    if is_image:
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"file_data": url}}


def _text(text: str) -> Json:
    return {"type": "text", "text": _valid(text)}


def _valid(text: str) -> str:
    """File names that are not UTF-8 arrive with lone surrogates, which no request can carry."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
