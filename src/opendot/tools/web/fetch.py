"""The `web_fetch` and `http_request` tools."""

import mimetypes
import os
import tempfile
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Literal

from opendot.errors import OpendotError
from opendot.phrases import count
from opendot.tools.extras import require
from opendot.tools.files.text import encoding_of
from opendot.tools.tool import Context, Result, tool

if TYPE_CHECKING:
    from opendot.tools.web.download import Download

_HTML = ("text/html", "application/xhtml+xml")
_LONGEST_HTML = 2_000_000
_CUT = "\n[Cut short: the rest is over the size limit.]"


@tool(through_workspace=True, relevant=r"(?i)https?://|\b(web ?(site|page)|the web|online|internet)\b")
async def web_fetch(context: Context, url: str) -> Result:
    """Fetch a web page as Markdown. Also reads text, PDFs and images."""
    from opendot.tools.web.download import download

    got = await download(context, "GET", url if "://" in url else f"https://{url}", {}, None)
    failed, text = got.response.is_error, _text(got)
    heading = f"{got.status} from {got.response.url}" if failed else f"From {got.response.url}"
    if text is None or got.media_type == "application/pdf":
        result = Result("") if failed else _through_a_reader(context, got)
        return replace(result, text=f"{heading}\n{result.text}", error=failed or result.error)
    complete = got.complete
    if got.media_type in _HTML:
        complete &= len(text) <= _LONGEST_HTML
        text = _markdown(text[:_LONGEST_HTML], str(got.response.url))
    return Result(f"{heading}\n\n{text}{'' if complete else _CUT}", error=failed)


@tool(through_workspace=True, relevant=r"(?i)\b(https?|rest|api) (request|call)s?\b|\b(endpoint|webhook)s?\b")
async def http_request(
    context: Context,
    url: str,
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"] = "GET",
    headers: dict[str, str] | None = None,
    body: str | None = None,
) -> Result:
    """Send an HTTP request. Returns the status, headers and body as they are."""
    from opendot.tools.web.download import download

    got = await download(context, method, url, headers or {}, body)
    text = _text(got)
    if text is None:
        text = f"[{count(len(got.body), 'byte')} of binary data]"
    received = "".join(f"{name}: {value}\n" for name, value in got.response.headers.multi_items())
    return Result(
        f"{got.status} from {got.response.url}\n{received}\n{text}{'' if got.complete else _CUT}",
        error=got.response.is_error,
    )


def _text(got: "Download") -> str | None:
    """None if the body is binary."""
    if charset := got.response.charset_encoding:
        with suppress(LookupError, UnicodeError):  # such as "binary"
            return got.body.decode(charset, "replace").removeprefix("\ufeff")
    encoding = encoding_of(got.body)
    return encoding.readable(got.body) if encoding else None


def _markdown(html: str, url: str) -> str:
    warnings.filterwarnings("ignore", "SOCKS support in urllib3")  # its import would print that
    trafilatura = require("trafilatura", "web")
    article = trafilatura.extract(
        html, url=url, output_format="markdown", include_links=True, include_tables=True, favor_recall=True
    )
    return str(article or trafilatura.html2txt(html) or "[The page has no text. It may need JavaScript.]")


def _through_a_reader(context: Context, got: "Download") -> Result:
    """Keep the download in scratch space, where `read` can page through it."""
    suffixes = (mimetypes.guess_extension(got.media_type), PurePosixPath(got.response.url.path).suffix)
    for suffix in filter(None, suffixes):
        reader = context.registry.reader_for(Path(f"download{suffix}"))
        if reader is None:
            continue
        if not got.complete:
            raise OpendotError(f"{got.response.url} is over the size limit.", "Download it with shell.")
        descriptor, name = tempfile.mkstemp(suffix, "download-", context.workspace.shell.scratch)
        with os.fdopen(descriptor, "wb") as file:
            file.write(got.body)
        page = reader(context, Path(name), None, None)
        result = page if isinstance(page, Result) else Result(page)
        return replace(result, text=f"Saved as {name}\n\n{result.text}")
    raise OpendotError(f"{got.response.url} is binary ({got.media_type}).", "Download it with shell.")
