"""The `web_search` tool, which asks public search engines through ddgs and needs no key."""

from opendot.errors import OpendotError, UsageError
from opendot.tools.extras import require
from opendot.tools.tool import Context, tool
from opendot.tools.wording import clipped

_MOST_RESULTS = 20
_SNIPPET_WIDTH = 400


@tool(through_workspace=True, relevant=r"(?i)\b(the web|web search|online|internet|news|look (it )?up)\b")
def web_search(context: Context, query: str, limit: int = 8) -> str:
    """Search the web. Returns titles, addresses and snippets."""
    if not query.strip() or not 0 < limit <= _MOST_RESULTS:
        raise UsageError(f"Give a query, and a limit from 1 to {_MOST_RESULTS}.")
    ddgs = require("ddgs", "web")
    errors = require("ddgs.exceptions", "web")
    with context.workspace.external(context.workspace.mask(f"web search: {query}"), caller=context.caller):
        try:
            hits = ddgs.DDGS().text(query, max_results=limit)
        except errors.DDGSException as error:  # finding nothing is one of these too
            raise OpendotError(
                f"The search gave nothing: {error}", "Try other words, or web_fetch."
            ) from None
    return "\n\n".join(
        f"{hit.get('title', '')}\n{hit.get('href', '')}\n{clipped(hit.get('body', ''), _SNIPPET_WIDTH)}"
        for hit in hits
    )
