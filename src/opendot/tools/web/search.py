"""The `web_search` tool, which asks public search engines through ddgs and needs no key."""

from urllib.parse import urlsplit

from opendot.errors import OpendotError, UsageError
from opendot.guard.request import CallTool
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
    engines, host = _engines(context)
    summary = context.workspace.mask(f"web search on {', '.join(engines.values())}: {query}")
    with context.workspace.external(summary, host, caller=context.caller):
        try:
            hits = ddgs.DDGS().text(query, max_results=limit, backend=",".join(engines))
        except errors.DDGSException as error:  # finding nothing is one of these too
            raise OpendotError(
                f"The search gave nothing: {error}", "Try other words, or web_fetch."
            ) from None
    return "\n\n".join(
        f"{hit.get('title', '')}\n{hit.get('href', '')}\n{clipped(hit.get('body', ''), _SNIPPET_WIDTH)}"
        for hit in hits
    )


def _engines(context: Context) -> tuple[dict[str, str], str | None]:
    """The engines to use, with their hosts, and the host to judge the search by.

    Those that the rules allow; if there are none, all that no rule denies, for the user to be asked about.
    """
    known = require("ddgs.engines", "web").ENGINES["text"]
    hosts = {
        name: urlsplit(engine.search_url.replace("{lang}", "en")).netloc for name, engine in known.items()
    }
    by_verdict: dict[str, dict[str, str]] = {}
    for name, host in hosts.items():
        verdict = context.workspace.gate.verdict(CallTool("web_search", "external", host), context.caller)
        by_verdict.setdefault(verdict.verdict, {})[name] = host
    best = next(verdict for verdict in ("run", "ask", "deny") if verdict in by_verdict)
    return by_verdict[best], None if best == "ask" else next(iter(by_verdict[best].values()))
