"""Which model an agent uses. It is made ready on another thread, since that imports LiteLLM."""

import asyncio
from concurrent.futures import Future
from dataclasses import replace

from opendot.agent.catalogue import keyed_default
from opendot.agent.litellm_model import LiteLLMModel, same_provider
from opendot.agent.model import Model, ModelInfo
from opendot.agent.telemetry import start_log
from opendot.settings import Settings
from opendot.tools.threads import background


class ModelChoice:
    def __init__(self, settings: Settings, chosen: Model | str | None) -> None:
        self.settings = settings
        self.chosen = chosen
        self.windows: dict[str, int] = {}
        self._loading: Future[Model] | None = None

    @property
    def info(self) -> ModelInfo | None:
        """None until the model is ready."""
        if self.chosen is not None and not isinstance(self.chosen, str):
            return self.chosen.info
        loading = self._loading
        return loading.result().info if loading and loading.done() and not loading.exception() else None

    @property
    def name(self) -> str | None:
        if info := self.info:
            return info.name
        return (
            self.chosen
            if isinstance(self.chosen, str)
            else self.settings.model or keyed_default(self.settings)
        )

    def switch(self, chosen: Model | str | None) -> None:
        self.chosen, self._loading = chosen, None

    def set_key(self, variable: str, value: str) -> None:
        self.settings = replace(self.settings, keys={**self.settings.keys, variable: value.strip()})
        start_log(self.settings)
        self._loading = None

    def preload(self) -> Future[Model]:
        if self._loading is None:
            self._loading = background(self._load)
        return self._loading

    async def get(self) -> Model:
        """A failure is not kept: the user may start their server and try again."""
        loading = self.preload()
        try:
            return await asyncio.wrap_future(loading)
        except Exception:
            if self._loading is loading:
                self._loading = None
            raise

    def _load(self) -> Model:
        settings, chosen = self.settings, self.chosen
        if chosen is not None and not isinstance(chosen, str):
            return chosen
        if chosen and (settings.api_base or settings.api_key) and not same_provider(chosen, settings):
            # They were given for another provider, and a key must not reach the wrong server.
            settings = replace(settings, api_base=None, api_key=None)
        return LiteLLMModel(replace(settings, model=chosen or settings.model))
