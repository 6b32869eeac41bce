"""Sends sound to the speech model, through LiteLLM."""

import time
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from opendot.errors import OpendotError
from opendot.tools import llm
from opendot.tools.threads import background, finish
from opendot.tools.tool import Context, Spending

_TIMEOUT = 600
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_HOSTS = {
    "openai": "api.openai.com",
    "groq": "api.groq.com",
    "deepgram": "api.deepgram.com",
    "elevenlabs": "api.elevenlabs.io",
    "mistral": "api.mistral.ai",
}


@dataclass(frozen=True)
class _Service:
    model: str
    base: str | None
    key: str | None
    host: str | None
    has_the_conversation: bool


def transcribe(context: Context, wav: bytes, name: str) -> list[tuple[float | None, str]]:
    """What is said, each passage with its start if the model gives one.

    Sound goes without a question only to this machine, or to where the conversation already goes.
    """
    service = _service(context)
    if not service.has_the_conversation and service.host not in _THIS_MACHINE:
        summary = f"send the sound of {name} to {service.model}"
        context.workspace.permit(summary, "external", service.host, caller=context.caller)

    started = time.time()
    # On a thread of its own, because a request cannot be interrupted and the user can.
    answer = background(lambda: _request(service, wav))
    finish(answer, context.caller.cancel, "The read was interrupted.")
    if error := answer.exception():
        raise OpendotError(
            f"The speech model {service.model} failed: {error}", "The `speech_model` setting chooses another."
        ) from error
    spoken = answer.result().model_dump()
    counts = spoken.get("usage") or {}
    context.on_spending(
        Spending(
            model=service.model,
            started=started,
            input_tokens=counts.get("input_tokens") or 0,
            output_tokens=counts.get("output_tokens") or 0,
            cost_usd=answer.result().hidden_params.get("response_cost") or None,
        )
    )
    passages = [(each.get("start"), each.get("text", "").strip()) for each in spoken.get("segments") or ()]
    return passages or [(None, (spoken.get("text") or "").strip())]


def _request(service: _Service, wav: bytes) -> Any:
    return llm.load().transcription(
        model=service.model,
        file=("audio.wav", wav, "audio/wav"),
        api_base=service.base,
        api_key=service.key or "none",  # a local server needs no key, but the client wants one
        timeout=_TIMEOUT,
        max_retries=0,
        response_format="verbose_json" if "whisper" in service.model.lower() else None,  # for the times
    )


def _service(context: Context) -> _Service:
    settings = context.workspace.settings
    provider = _provider(settings.speech_model) or "openai"
    model = f"{provider}/{settings.speech_model.removeprefix(f'{provider}/')}"
    variable = provider.upper()
    base = settings.keys.get(f"{variable}_API_BASE") or settings.keys.get(f"{variable}_BASE_URL")
    key = settings.keys.get(f"{variable}_API_KEY")

    def serves(chat: str | None) -> bool:
        """A chat model that LiteLLM does not know is in OpenAI's format only if it was given a server."""
        return (
            _provider(chat or "") or ("openai" if settings.api_base or base or not chat else None)
        ) == provider

    if (settings.api_base or settings.api_key) and serves(settings.model):
        base, key = settings.api_base or base, settings.api_key or key
    if not key and not base:
        raise OpendotError(
            f"Transcription needs a speech model, and {settings.speech_model} has no key.",
            f"Set {variable}_API_KEY, or {variable}_API_BASE for a local server, or set `speech_model`.",
        )
    chat = context.caller.model or settings.model
    host = urlsplit(base).hostname if base else _HOSTS.get(provider)
    return _Service(model, base, key, host, chat is not None and serves(chat))


def _provider(model: str) -> str | None:
    litellm = llm.load()
    if (prefix := model.partition("/")[0]) in litellm.provider_list and "/" in model:
        return prefix
    provider: str | None = litellm.model_cost.get(model, {}).get("litellm_provider")
    return provider
