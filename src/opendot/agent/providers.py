"""The providers that opendot can lead a user to. Any other that LiteLLM knows works by its prefix."""

from collections.abc import Mapping
from dataclasses import dataclass

_OLLAMA_PORT = 11434


@dataclass(frozen=True)
class Provider:
    name: str
    """LiteLLM's prefix."""
    title: str
    key_variables: tuple[str, ...] = ()
    key_page: str = ""
    default_model: str | None = None
    local_url: str | None = None
    """Where a local server listens unless its base variable says otherwise."""
    other_base_variables: tuple[str, ...] = ()
    wants_reasoning_back: bool = False

    @property
    def key_variable(self) -> str:
        return self.key_variables[0] if self.key_variables else f"{self.name.upper()}_API_KEY"

    @property
    def base_variable(self) -> str:
        return f"{self.name.upper()}_API_BASE"

    @property
    def key_hint(self) -> str:
        page = f" Keys are issued at {self.key_page}" if self.key_page else ""
        return f"Set {self.key_variable}, or type /provider in the chat.{page}"

    def key(self, keys: Mapping[str, str]) -> str | None:
        return next(filter(None, map(keys.get, (self.key_variable, *self.key_variables))), None)

    def base(self, keys: Mapping[str, str]) -> str | None:
        names = (self.base_variable, *self.other_base_variables)
        url = next(filter(None, map(keys.get, names)), self.local_url)
        if url and "://" not in url:  # OLLAMA_HOST is written as a host, with or without a port
            url = f"http://{url}" + ("" if ":" in url or self.name != "ollama" else f":{_OLLAMA_PORT}")
        return url and url.rstrip("/")


# In order of preference, for choosing a default.
PROVIDERS = (
    Provider(
        "openai",
        "OpenAI",
        ("OPENAI_API_KEY",),
        "https://platform.openai.com/api-keys",
        "gpt-5.1",
        other_base_variables=("OPENAI_BASE_URL",),
    ),
    Provider(
        "anthropic",
        "Anthropic",
        ("ANTHROPIC_API_KEY",),
        "https://console.anthropic.com/settings/keys",
        "anthropic/claude-sonnet-5-5",
        other_base_variables=("ANTHROPIC_BASE_URL",),
    ),
    Provider(
        "gemini",
        "Google",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "https://aistudio.google.com/apikey",
        "gemini/gemini-pro-latest",
    ),
    Provider(
        "deepseek",
        "DeepSeek",
        ("DEEPSEEK_API_KEY",),
        "https://platform.deepseek.com/api_keys",
        "deepseek/deepseek-v4-pro",
        wants_reasoning_back=True,
    ),
    Provider(
        "openrouter",
        "OpenRouter",
        ("OPENROUTER_API_KEY",),
        "https://openrouter.ai/settings/keys",
        "openrouter/openai/gpt-6.2-sol",
    ),
    Provider("xai", "xAI", ("XAI_API_KEY",), "https://console.x.ai", "xai/grok-4.7"),
    Provider(
        "mistral",
        "Mistral",
        ("MISTRAL_API_KEY",),
        "https://console.mistral.ai/api-keys",
        "mistral/mistral-large-latest",
    ),
    Provider("groq", "Groq", ("GROQ_API_KEY",), "https://console.groq.com/keys", "groq/openai/gpt-oss-120b"),
    Provider(
        "together_ai",
        "Together AI",
        ("TOGETHERAI_API_KEY", "TOGETHER_API_KEY"),
        "https://api.together.ai/settings/api-keys",
        "together_ai/zai-org/GLM-5.3",
    ),
    Provider(
        "cerebras", "Cerebras", ("CEREBRAS_API_KEY",), "https://cloud.cerebras.ai", "cerebras/gpt-oss-120b"
    ),
    Provider(
        "moonshot",
        "Moonshot",
        ("MOONSHOT_API_KEY",),
        "https://platform.moonshot.ai/console/api-keys",
        "moonshot/kimi-k3",
        wants_reasoning_back=True,
    ),
    Provider(
        "huggingface",
        "Hugging Face",
        ("HF_TOKEN", "HUGGINGFACE_API_KEY"),
        "https://huggingface.co/settings/tokens",
        "huggingface/openai/gpt-oss-120b",
    ),
    Provider(
        "ollama",
        "Ollama",
        local_url=f"http://localhost:{_OLLAMA_PORT}",
        other_base_variables=("OLLAMA_HOST",),
    ),
    Provider("lm_studio", "LM Studio", local_url="http://localhost:1234/v1"),
)
_BY_NAME = {provider.name: provider for provider in PROVIDERS}


def provider_named(name: str) -> Provider:
    """The table's entry, or one with LiteLLM's usual variable names."""
    name = "ollama" if name == "ollama_chat" else name
    return _BY_NAME.get(name) or Provider(name, name)
