"""One HTTP exchange: judged for its host, judged again at each redirect elsewhere, and bounded."""

import asyncio
from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version

import httpx

from opendot.errors import OpendotError, UsageError
from opendot.tools.tool import Context

SIZE_LIMIT = 10 * 2**20
SECONDS = 60.0
MOST_REDIRECTS = 10

# Only gzip, once: it expands a thousandfold at most, so a chunk stays small enough to be counted and dropped.
_HEADERS = {"User-Agent": f"opendot/{version('opendot')}", "Accept-Encoding": "gzip"}
_CONTENT_ENCODINGS = ("", "identity", "gzip", "deflate")
_ssl_context = cache(httpx.create_ssl_context)  # loading the certificates takes longer than a nearby request


@dataclass(frozen=True)
class Download:
    response: httpx.Response
    body: bytes
    complete: bool

    @property
    def media_type(self) -> str:
        return str(self.response.headers.get("content-type", "")).partition(";")[0].strip().lower()

    @property
    def status(self) -> str:
        return f"HTTP {self.response.status_code} {self.response.reason_phrase}".rstrip()


async def download(
    context: Context, method: str, url: str, headers: Mapping[str, str], body: str | None
) -> Download:
    """The caller's headers go only to the origin that it named."""
    try:
        request = httpx.Request(method, url, headers=httpx.Headers(_HEADERS), content=body)
        request.headers.update(headers)
    except (httpx.InvalidURL, UnicodeError) as error:
        raise UsageError(f"The request is not valid: {error}.") from None
    _check(request.url)
    sent = "".join(f"\n{name}: {value}" for name, value in headers.items()) + (f"\n\n{body}" if body else "")
    summary = context.workspace.mask(f"{method} {request.url}{sent}")
    with context.workspace.external(summary, _host(request.url), caller=context.caller):
        async with httpx.AsyncClient(timeout=None, verify=_ssl_context()) as client:
            for _ in range(MOST_REDIRECTS + 1):
                result = await _exchange(client, request)
                onward = result.response.next_request
                if onward is None:
                    return result
                _check(onward.url)
                if not _same_origin(request.url, onward.url):
                    _drop(onward, headers)
                    carried = f"\n\n{body}" if body and onward.method != "GET" else ""
                    hop = f"{onward.method} {onward.url} (redirected from {_host(request.url)}){carried}"
                    context.workspace.permit(
                        context.workspace.mask(hop), "external", _host(onward.url), caller=context.caller
                    )
                request = onward
    raise OpendotError(f"{url} redirects more than {MOST_REDIRECTS} times.")


async def _exchange(client: httpx.AsyncClient, request: httpx.Request) -> Download:
    body = bytearray()
    try:
        async with asyncio.timeout(SECONDS), aclosing(await client.send(request, stream=True)) as response:
            if response.next_request is None:
                coding = response.headers.get("content-encoding", "").lower()
                if coding not in _CONTENT_ENCODINGS:
                    raise OpendotError(f"{request.url} answered in an encoding not asked for: {coding}.")
                async for chunk in response.aiter_bytes():
                    body += chunk[: SIZE_LIMIT + 1 - len(body)]
                    if len(body) > SIZE_LIMIT:
                        break
    except TimeoutError:
        raise OpendotError(f"{request.url} did not answer in full within {SECONDS:g} s.") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        problem = str(error) or type(error).__name__
        raise OpendotError(f"{request.method} {request.url} failed: {problem}") from None
    return Download(response, bytes(body[:SIZE_LIMIT]), complete=len(body) <= SIZE_LIMIT)


def _check(url: httpx.URL) -> None:
    if url.scheme not in ("http", "https") or not url.host:
        raise UsageError(f"{url} is not an http:// or https:// address.")


def _host(url: httpx.URL) -> str:
    """In ASCII, so that a look-alike letter cannot pass for a name that the user knows."""
    return url.raw_host.decode().removesuffix(".")


def _same_origin(before: httpx.URL, after: httpx.URL) -> bool:
    """A move from http to https on the usual ports counts as the same."""
    schemes_agree = after.scheme == before.scheme or (after.scheme == "https" and after.port is None)
    return schemes_agree and (_host(before), before.port) == (_host(after), after.port)


def _drop(request: httpx.Request, headers: Mapping[str, str]) -> None:
    """Any of the caller's headers may be a credential, except those that describe the request itself."""
    for name in headers:
        if name.lower() not in ("accept", "content-type", "content-length", "host"):
            request.headers.pop(name, None)
