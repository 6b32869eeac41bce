"""A `Model` for every provider, through LiteLLM."""

import gc
import os
import threading
from collections.abc import AsyncGenerator
from dataclasses import replace
from typing import Any

import msgspec

from opendot.agent.catalogue import default_model, describe
from opendot.agent.events import ReasoningDelta, TextDelta, Usage
from opendot.agent.failures import NoVision, explain
from opendot.agent.messages import AssistantMessage, ToolCall, estimate_tokens, text_tokens
from opendot.agent.model import Meter, ModelInfo, NoModel, Reply, Request
from opendot.agent.providers import provider_named
from opendot.agent.threads import relayed
from opendot.agent.wire import chat_messages, mark_for_caching, overhead_tokens, tool_schemas
from opendot.errors import OpendotError
from opendot.settings import Settings
from opendot.tools import llm
from opendot.tools.collector import held_off

_Stream = AsyncGenerator[TextDelta | ReasoningDelta | Meter | Reply, None]

_TIMEOUT = 600
_NO_KEY = "unused"
# LiteLLM takes 100 equal chunks for a model that is stuck, but a table of zeros has more.
_MOST_REPEATS = 5_000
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
_ours_alone = threading.Event()


def claim_litellm() -> None:
    """For a process in which only opendot uses LiteLLM, before any model is made. It saves 0.3 s.

    LiteLLM's token counter is switched off for the whole process, and all that exists once it has loaded is
    kept from the cycle collector for good.
    """
    _ours_alone.set()


def _litellm() -> Any:
    with held_off():
        litellm = llm.load()
        vars(litellm)["REPEATED_STREAMING_CHUNK_LIMIT"] = _MOST_REPEATS
        if _ours_alone.is_set() and not litellm.disable_token_counter:
            vars(litellm)["disable_token_counter"] = True  # or the first reply waits for a tokenizer
            gc.freeze()
    return litellm


def same_provider(name: str, settings: Settings) -> bool:
    """Whether this model goes to the provider of the one that `settings` name."""
    try:
        theirs = _routed(settings.model, settings)[0] if settings.model else "openai"
    except NoModel:
        return False
    return provider_named(_routed(name, settings)[0]) == provider_named(theirs)


def _routed(name: str, settings: Settings) -> tuple[str, str]:
    """The provider's prefix, and the name by which LiteLLM reaches the model."""
    litellm, known = _litellm(), describe(name)
    prefix, slash, bare = name.partition("/")
    if slash and prefix == "ollama":
        return prefix, f"ollama_chat/{bare}"  # only this route has native tool calls
    if slash and prefix in litellm.provider_list:
        return prefix, name
    if known and known.provider in litellm.provider_list:
        return known.provider, f"{known.provider}/{name}"
    if settings.api_base or provider_named("openai").base(settings.keys):
        return "openai", f"openai/{name}"
    if name.startswith("gemini"):
        return "gemini", f"gemini/{name}"
    try:
        return litellm.get_llm_provider(name)[1], name
    except litellm.BadRequestError:
        raise NoModel(
            f"No provider is known for the model {name!r}.",
            f"Put the provider first, as in ollama/{name}, or give a server with --api-base.",
        ) from None


class LiteLLMModel:
    """The model that `settings` name, or the default. Making one blocks, and raises `NoModel`."""

    def __init__(self, settings: Settings) -> None:
        name = settings.model or default_model(settings)
        self._litellm = _litellm()
        prefix, self._route = _routed(name, settings)
        self._provider = provider = provider_named(prefix)
        self._base = settings.api_base or provider.base(settings.keys)
        self._key = settings.api_key or provider.key(settings.keys)
        if not self._key and not self._base and provider.key_variables:
            raise NoModel(f"{name} needs a key.", provider.key_hint)
        # A model that the catalogue lacks is offered images until it refuses one.
        self.info = replace(describe(name) or ModelInfo(name, vision=True), provider=provider.name)
        self._options: dict[str, Any] = {
            "temperature": settings.temperature,
            "reasoning_effort": settings.reasoning_effort,
            **{option: settings.keys.get(key) for option, key in _CLOUD_OPTIONS.get(prefix, {}).items()},
        }
        if provider.name == "ollama":
            length = os.environ.get("OLLAMA_CONTEXT_LENGTH", "")
            self._options["num_ctx"] = window = int(length) if length.isdecimal() else _OLLAMA_WINDOW
            self.info = replace(self.info, window=window)
        # A local server needs no key, but the client library does.
        self._sent_key = self._key or (_NO_KEY if provider.key_variables else None)
        self._marks_cache = prefix == "anthropic" or (prefix in _CACHE_MARKING_PROVIDERS and "claude" in name)

    def stream(self, request: Request) -> _Stream:
        # LiteLLM imports and counts tokens on its loop, and its connections stay bound to that loop.
        return relayed(self._stream(request))

    async def _stream(self, request: Request) -> _Stream:
        messages = chat_messages(request, self.info)
        if self._marks_cache:
            mark_for_caching(messages)
        chunks = []
        try:
            response = await self._litellm.acompletion(
                model=self._route,
                messages=messages,
                tools=tool_schemas(request.tools) or None,
                api_base=self._base,
                api_key=self._sent_key,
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
                    if getattr(response, "sent_stream_usage", False):
                        # That was the last. Asked for more, LiteLLM would only assemble and price the reply
                        # again for its own log.
                        break
            finally:
                await response.aclose()
            reply = self._reply(self._litellm.stream_chunk_builder(chunks, messages=messages), request)
        except Exception as error:
            raise self._explained(error, request) from error
        yield reply

    def _reply(self, whole: Any, request: Request) -> Reply:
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
        counts = whole.usage
        if not counts.prompt_tokens:  # a server that reports none must still meet the limits
            sent = overhead_tokens(request.system, request.tools) + estimate_tokens(request.messages)
            written = estimate_tokens([message]) + text_tokens(message.reasoning)
            counts = self._litellm.Usage(
                prompt_tokens=sent, completion_tokens=counts.completion_tokens or written
            )
        usage, priced = self._usage(counts)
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

    def _explained(self, error: Exception, request: Request) -> OpendotError:
        info = self.info
        unproven = info.vision and info.input_price is None
        images = unproven and any(getattr(message, "attachments", ()) for message in request.messages)
        problem = explain(
            error, info.name, self._provider, base=self._base, key=self._key, tried_images=images
        )
        if isinstance(problem, NoVision):
            self.info = replace(info, vision=False)
        return problem
