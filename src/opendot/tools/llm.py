"""The one place that imports LiteLLM."""

import importlib
import json
import logging
import os
import threading
from types import ModuleType

from opendot.tools.collector import held_off

# LiteLLM reads these on later calls too, so they stay set for the life of the process.
_VARIABLES = {
    "LITELLM_OFFLINE_MODE": "true",  # or it fetches catalogues and tokenizers, and can stall
    "LITELLM_MODE": "PRODUCTION",  # or it loads the project's .env, trusted or not
}
_SET_BY_LITELLM = ("TIKTOKEN_CACHE_DIR",)
_lock = threading.Lock()


def load() -> ModuleType:
    """LiteLLM, quiet and offline. The first call takes over a second; any thread may make it.

    `OPENDOT_USER_ENV` is set first, to a JSON object that holds the user's own value (or null) of each
    variable that changes here. The shell puts those back for every command.
    """
    with _lock:
        users = {name: os.environ.get(name) for name in (*_VARIABLES, *_SET_BY_LITELLM)}
        os.environ.setdefault("OPENDOT_USER_ENV", json.dumps(users))
        os.environ.update(_VARIABLES)
        with held_off():  # LiteLLM does this itself only when the process has a single thread
            litellm = importlib.import_module("litellm")
        logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)  # it logs to stderr what it also raises
        # Its banners would go to stdout, which MCP and ACP use for their messages.
        vars(litellm)["suppress_debug_info"] = True
        return litellm
