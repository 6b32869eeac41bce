"""Turns LiteLLM's errors into ones that say whether to retry, to compact, or what the user can do."""

import re

from opendot.agent.model import Overflow, TransientError
from opendot.agent.providers import Provider
from opendot.errors import OpendotError

_OVERFLOW = re.compile(
    r"ContextWindowExceededError|context[ _](length|window|size)|maximum (context|prompt)"
    r"|(prompt|input) is too long|too many (input )?tokens|exceeds the maximum number of tokens"
    r"|request_too_large",
    re.IGNORECASE,
)
_NO_VISION = re.compile(r"image|multi-?modal|vision", re.IGNORECASE)
_NO_CREDIT = re.compile(r"insufficient_quota|exceeded your current quota")
_UNREACHABLE = re.compile(r"^(Cannot connect to host|Connection error)")
_JSON_MESSAGE = re.compile(r'"(?:message|error)":\s*"((?:[^"\\]|\\.)*)"')
_WRAPPING = re.compile(r"^((litellm\.)?\w+(Error|Exception|Timeout)\s*[:-]\s*)+")


class NoVision(TransientError):
    """The request is worth sending again without its images."""


def explain(
    error: Exception, model: str, provider: Provider, *, base: str | None, key: str | None, tried_images: bool
) -> OpendotError:
    """`tried_images` means that images were sent to a model that is not known to take them."""
    error = getattr(error, "original_exception", None) or error
    status = getattr(error, "status_code", None)
    raw = str(getattr(error, "message", error))
    said = inner[1].replace("\\", "") if (inner := _JSON_MESSAGE.search(raw)) else _WRAPPING.sub("", raw)
    if unreachable := _UNREACHABLE.search(said):
        said = "its server cannot be reached"
    if key:
        said = said.replace(key, "[key]")
    text = f"{model}: {said.partition('Traceback')[0].strip()[:600].rstrip('.')}."
    if status in (401, 403):
        return OpendotError(text, provider.key_hint)
    if status == 413 or (status != 429 and _OVERFLOW.search(f"{type(error).__name__} {raw}")):
        return Overflow(text)
    if tried_images and _NO_VISION.search(said):
        return NoVision(f"{model} takes no images, so they are left out.", retry_after=0)
    if status == 402 or _NO_CREDIT.search(raw):
        return OpendotError(text, "Check the account's credit, or choose another model.")
    if status == 404:
        return OpendotError(text, "Check the model's name" + (" and the API base." if base else "."))
    if isinstance(status, int) and (status in (408, 409, 429) or status >= 500):
        hint = "Try again in a while."
        if unreachable:
            hint = f"Check that the server at {base} is running." if base else "Check the network."
        return TransientError(text, hint, retry_after=_retry_after(error))
    return OpendotError(text, "The provider refused the request. Check the settings, or try another model.")


def _retry_after(error: Exception) -> float | None:
    headers = getattr(error, "litellm_response_headers", None) or {}
    try:
        return max(0.0, float(headers.get("retry-after", "")))
    except ValueError:
        return None
