"""Which models there are: LiteLLM's bundled list, read without importing it, and what local servers offer.

All of these block, for tens of milliseconds or for a local server's answer.
"""

from collections.abc import Mapping
from datetime import date
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import msgspec

from opendot.agent.model import ModelInfo, NoModel
from opendot.agent.providers import PROVIDERS, Provider, provider_named
from opendot.settings import Settings

_LOCAL_TIMEOUT = 2.0


class _Entry(msgspec.Struct):
    litellm_provider: str = ""
    mode: str | None = None
    max_input_tokens: float | str | None = None
    input_cost_per_token: float | None = None
    output_cost_per_token: float | None = None
    supports_function_calling: bool | None = None
    supports_vision: bool | None = None
    supports_video_input: bool | None = None
    deprecation_date: str | None = None

    def info(self, name: str) -> ModelInfo:
        window = self.max_input_tokens
        prices = (self.input_cost_per_token, self.output_cost_per_token)
        input_price, output_price = (None if price is None else round(price * 1e6, 6) for price in prices)
        return ModelInfo(
            name,
            self.litellm_provider,
            int(window) if isinstance(window, float) else None,
            input_price,
            output_price,
            vision=bool(self.supports_vision),
            video=bool(self.supports_video_input),
        )


class _Served(msgspec.Struct):
    id: str = ""
    name: str = ""


class _Listing(msgspec.Struct):
    data: list[_Served] | None = None
    models: list[_Served] | None = None


@cache
def _entries() -> Mapping[str, _Entry]:
    spec = find_spec("litellm")
    assert spec and spec.origin
    listing = Path(spec.origin).with_name("model_prices_and_context_window_backup.json")
    return msgspec.json.decode(listing.read_bytes(), type=dict[str, _Entry])


def describe(name: str) -> ModelInfo | None:
    """What the catalogue knows of a model, named with or without its provider's prefix."""
    if entry := _entries().get(name):
        return entry.info(name)
    prefix, _, bare = name.partition("/")
    entry = _entries().get(bare)
    return entry.info(name) if entry and entry.litellm_provider == prefix else None


def catalogue() -> list[ModelInfo]:
    """The hosted models of the listed providers that call tools and are not retired, by provider."""
    today = date.today().isoformat()
    rank = {provider.name: index for index, provider in enumerate(PROVIDERS) if not provider.local_url}
    models = {}
    for key, entry in _entries().items():
        provider = entry.litellm_provider
        usable = entry.mode in ("chat", "responses") and entry.supports_function_calling
        if usable and provider in rank and (entry.deprecation_date or today) >= today and "ft:" not in key:
            name = key if provider == "openai" or key.startswith(f"{provider}/") else f"{provider}/{key}"
            models[name] = entry.info(name)
    return sorted(models.values(), key=lambda model: (rank[model.provider], model.name))


def local_models(settings: Settings) -> list[ModelInfo]:
    """What the server at `api_base`, Ollama and LM Studio offer now. One that is down offers nothing."""
    models = _served(provider_named("openai"), settings.api_base, settings) if settings.api_base else []
    for provider in PROVIDERS:
        if provider.local_url:
            models += _served(provider, provider.base(settings.keys), settings)
    return models


def keyed_default(settings: Settings) -> str | None:
    """The default model of the first provider whose key is set. This one does not block."""
    if settings.api_key:
        return PROVIDERS[0].default_model
    candidates = PROVIDERS[:1] if settings.api_base else PROVIDERS
    return next((p.default_model for p in candidates if p.default_model and p.key(settings.keys)), None)


def default_model(settings: Settings) -> str:
    """The model to use when none was chosen. Raises `NoModel`, which says how to connect one."""
    if name := keyed_default(settings):
        return name
    openai, ollama = provider_named("openai"), provider_named("ollama")
    if base := settings.api_base or openai.base(settings.keys):
        if served := _served(openai, base, settings):
            return served[0].name
        raise NoModel(
            f"The server at {base} lists no models.", "Check that it runs, and name one with --model."
        )
    if served := _served(ollama, ollama.base(settings.keys), settings):
        return served[0].name
    raise NoModel(
        "No model is connected.",
        "Set a key such as OPENAI_API_KEY, ANTHROPIC_API_KEY or GEMINI_API_KEY, or type /provider in the "
        "chat. For a local model, start Ollama or pass --api-base URL.",
    )


def _served(provider: Provider, base: str | None, settings: Settings) -> list[ModelInfo]:
    import httpx

    url = (base or "").rstrip("/") + ("/api/tags" if provider.name == "ollama" else "/models")
    key = (settings.api_key if base == settings.api_base else None) or provider.key(settings.keys)
    try:
        response = httpx.get(
            url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=_LOCAL_TIMEOUT,
            trust_env=not provider.local_url,
        )
        listing = msgspec.json.decode(response.raise_for_status().content, type=_Listing)
    except (httpx.HTTPError, httpx.InvalidURL, msgspec.DecodeError):
        return []
    names = (served.id or served.name for served in listing.data or listing.models or ())
    return [ModelInfo(f"{provider.name}/{name}", provider.name) for name in names if "embed" not in name]
