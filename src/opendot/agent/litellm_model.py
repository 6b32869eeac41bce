"""A `Model` for every provider, through LiteLLM."""

import os
import re
from collections.abc import AsyncGenerator
from dataclasses import replace
from typing import Any

import msgspec

from opendot.agent.catalogue import default_model, describe
from opendot.agent.events import ReasoningDelta, TextDelta, Usage
from opendot.agent.messages import AssistantMessage, ToolCall
from opendot.agent.model import Meter, ModelInfo, NoModel, Overflow, Reply, Request, TransientError
from opendot.agent.providers import provider_named
from opendot.agent.threads import relayed
from opendot.agent.wire import chat_messages, tool_schemas
from opendot.errors import OpendotError
from opendot.settings import Settings
from opendot.tools import llm

_Stream = AsyncGenerator[TextDelta | ReasoningDelta | Meter | Reply, None]

_TIMEOUT = 600
_NO_KEY = "unused"
# Ollama's own default is so small that it silently drops the start of the conversation.
_OLLAMA_WINDOW = 32_768
_CACHE_MARKING_PROVIDERS = ("anthropic", "bedrock", "vertex_ai", "openrouter", "azure_ai")
# Cloud credentials from a trusted .env or keys.json are not in the environment, where LiteLLM would look.
_CLOUD_OPTIONS = {
    "azure": {"api_version": "AZURE_API_VERSION", "azure_ad_token": "AZURE_AD_TOKEN"},
    "bedrock": {
        "aws_access_key_id": "AWS_ACCESS_KEY_ID",
        "aws_secret_access_key": "AWS_SECRET_ACCESS_KEY",
        "aws_session_token": "AWS_SESSION_TOKEN",
        "aws_region_name": "AWS_REGION_NAME",
    },
    "vertex_ai": {"vertex_project": "VERTEXAI_PROJECT", "vertex_location": "VERTEXAI_LOCATION"},
}
_OPAQUE_FIELDS = ("thinking_blocks", "reasoning_items")
_OVERFLOW = re.compile(
    r"context[ _](length|window|size)|maximum (context|prompt)|(prompt|input) is too long"
    r"|too many (input )?tokens|exceeds the maximum number of tokens|request_too_large",
    re.IGNORECASE,
)
_NO_VISION = re.compile(r"image|multi-?modal|vision", re.IGNORECASE)
_NO_CREDIT = re.compile(r"insufficient_quota|exceeded your current quota")
_UNREACHABLE = re.compile(r"^(Cannot connect to host|Connection error)")
_JSON_MESSAGE = re.compile(r'"(?:message|error)":\s*"((?:[^"\\]|\\.)*)"')
_WRAPPING = re.compile(r"^((litellm\.)?\w+(Error|Exception|Timeout)\s*[:-]\s*)+")


class LiteLLMModel:
    """The model that `settings` name, or the default. Making one blocks, and raises `NoModel`."""

    def __init__(self, settings: Settings) -> None:
        name = settings.model or default_model(settings)
        self._litellm: Any = llm.load()
        known = describe(name)
        prefix, self._route = self._routed(name, known, settings)
        self._provider = provider = provider_named(prefix)
        self._base = settings.api_base or provider.base(settings.keys)
        self._key = settings.api_key or provider.key(settings.keys)
        if not self._key and not self._base and provider.key_variables:
            raise NoModel(f"{name} needs a key.", self._key_hint())
        # A model that the catalogue lacks is offered images until it refuses one.
        self.info = replace(known or ModelInfo(name, vision=True), provider=provider.name)
        self._options: dict[str, Any] = {
            "temperature": settings.temperature,
            "reasoning_effort": settings.reasoning_effort,
            **{option: settings.keys.get(key) for option, key in _CLOUD_OPTIONS.get(prefix, {}).items()},
        }
        if provider.name == "ollama":
            length = os.environ.get("OLLAMA_CONTEXT_LENGTH", "")
            self._options["num_ctx"] = window = int(length) if length.isdecimal() else _OLLAMA_WINDOW
            self.info = replace(self.info, window=window)
        elif self._base and not self._key and provider.key_variables:
            self._key = _NO_KEY  # a local server needs none, but the client library does
        if prefix == "anthropic" or (prefix in _CACHE_MARKING_PROVIDERS and "claude" in name):
            self._options["cache_control_injection_points"] = [
                {"location": "message", "role": "system"},
                {"location": "message", "index": -1},
            ]

    def _routed(self, name: str, known: ModelInfo | None, settings: Settings) -> tuple[str, str]:
        """The provider's prefix, and the name by which LiteLLM reaches the model."""
        prefix, slash, bare = name.partition("/")
        if slash and prefix == "ollama":
            return prefix, f"ollama_chat/{bare}"  # only this route has native tool calls
        if slash and prefix in self._litellm.provider_list:
            return prefix, name
        if known and known.provider in self._litellm.provider_list:
            return known.provider, f"{known.provider}/{name}"
        if settings.api_base or provider_named("openai").base(settings.keys):
            return "openai", f"openai/{name}"
        if name.startswith("gemini"):
            return "gemini", f"gemini/{name}"
        try:
            return self._litellm.get_llm_provider(name)[1], name
        except self._litellm.BadRequestError:
            raise NoModel(
                f"No provider is known for the model {name!r}.",
                f"Put the provider first, as in ollama/{name}, or give a server with --api-base.",
            ) from None

    def stream(self, request: Request) -> _Stream:
        # LiteLLM imports and counts tokens on its loop, and its connections stay bound to that loop.
        return relayed(self._stream(request))

    async def _stream(self, request: Request) -> _Stream:
        messages = chat_messages(request, self.info)
        chunks = []
        try:
            response = await self._litellm.acompletion(
                model=self._route,
                messages=messages,
                tools=tool_schemas(request.tools) or None,
                api_base=self._base,
                api_key=self._key,
                stream=True,
                stream_options={"include_usage": True},
                max_retries=0,
                timeout=_TIMEOUT,
                drop_params=True,
                **{name: value for name, value in self._options.items() if value is not None},
            )
            try:
                yield Meter(lambda: self._usage(response.final_usage())[0])
                async for chunk in response:
                    chunks.append(chunk)
                    for choice in chunk.choices[:1]:
                        if reasoning := getattr(choice.delta, "reasoning_content", None):
                            yield ReasoningDelta(reasoning)
                        if choice.delta.content:
                            yield TextDelta(choice.delta.content)
            finally:
                await response.aclose()
            reply = self._reply(self._litellm.stream_chunk_builder(chunks, messages=messages))
        except Exception as error:
            raise self._explained(error, request) from error
        yield reply

    def _reply(self, whole: Any) -> Reply:
        if whole is None or not whole.choices:
            return Reply(AssistantMessage())
        choice = whole.choices[0]
        fields = choice.message.model_dump(exclude_none=True)
        calls = (
            ToolCall(
                call.get("id", ""), call["function"].get("name", ""), call["function"].get("arguments", "")
            )
            for call in fields.get("tool_calls", ())
        )
        message = AssistantMessage(
            fields.get("content", ""),
            tuple(calls),
            fields.get("reasoning_content", ""),
            self.info.name,
            {name: msgspec.to_builtins(fields[name]) for name in _OPAQUE_FIELDS if fields.get(name)},
        )
        usage, priced = self._usage(whole.usage)
        return Reply(message, usage, cut_off=choice.finish_reason == "length", priced=priced)

    def _usage(self, counts: Any) -> tuple[Usage, bool]:
        """And whether its cost is known."""
        if counts is None:
            return Usage(), False
        cost = self._cost(counts)
        cached = getattr(counts.prompt_tokens_details, "cached_tokens", None) or 0
        return Usage(counts.prompt_tokens, counts.completion_tokens, cached, cost or 0.0), cost is not None

    def _cost(self, counts: Any) -> float | None:
        if billed := getattr(counts, "cost", None):
            return float(billed)
        if not self.info.input_price:
            return None
        try:
            return float(sum(self._litellm.cost_per_token(model=self._route, usage_object=counts)))
        except Exception:  # LiteLLM has no one type for a model that it cannot price
            return None

    def _key_hint(self) -> str:
        page = f" Keys are issued at {self._provider.key_page}" if self._provider.key_page else ""
        return f"Set {self._provider.key_variable}, or type /provider in the chat.{page}"

    def _explained(self, error: Exception, request: Request) -> OpendotError:
        """LiteLLM's error as one that says whether to retry, to compact, or what the user can do."""
        error = getattr(error, "original_exception", None) or error
        status = getattr(error, "status_code", None)
        raw = str(getattr(error, "message", error))
        said = inner[1].replace("\\", "") if (inner := _JSON_MESSAGE.search(raw)) else _WRAPPING.sub("", raw)
        if _UNREACHABLE.search(said):
            said = "its server cannot be reached"
        if self._key and self._key != _NO_KEY:
            said = said.replace(self._key, "[key]")
        text = f"{self.info.name}: {said.partition('Traceback')[0].strip()[:600].rstrip('.')}."
        if status in (401, 403):
            return OpendotError(text, self._key_hint())
        if status != 429 and (
            isinstance(error, self._litellm.ContextWindowExceededError)
            or status == 413
            or _OVERFLOW.search(raw)
        ):
            return Overflow(text)
        has_images = any(getattr(message, "attachments", ()) for message in request.messages)
        if has_images and self.info.vision and self.info.input_price is None and _NO_VISION.search(said):
            self.info = replace(self.info, vision=False)
            return TransientError(f"{self.info.name} takes no images, so they are left out.", retry_after=0)
        if status == 402 or _NO_CREDIT.search(raw):
            return OpendotError(text, "Check the account's credit, or choose another model.")
        if status == 404:
            return OpendotError(
                text, "Check the model's name" + (" and the API base." if self._base else ".")
            )
        if isinstance(status, int) and (status in (408, 409, 429) or status >= 500):
            hint = (
                f"Check that the server at {self._base} is running."
                if self._base
                else "Try again in a while."
            )
            return TransientError(text, hint, retry_after=_retry_after(error))
        return OpendotError(
            text, "The provider refused the request. Check the settings, or try another model."
        )


def _retry_after(error: Exception) -> float | None:
    headers = getattr(error, "litellm_response_headers", None) or {}
    try:
        return max(0.0, float(headers.get("retry-after", "")))
    except ValueError:
        return None
