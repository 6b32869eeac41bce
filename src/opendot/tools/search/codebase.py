"""The `codebase_search` tool."""

from collections import Counter

from opendot.errors import UsageError
from opendot.phrases import count
from opendot.tools.search import index
from opendot.tools.search.ranking import match_expression, rank
from opendot.tools.tool import Context, tool
from opendot.tools.wording import clipped, shown_path

MOST_HITS = 15
MOST_HITS_OF_A_FILE = 3
_LINE_WIDTH = 200


@tool(
    effect="read",
    through_workspace=True,
    relevant=r"(?i)\bcode ?base\b|\bwhere (is|are|do|does)\b|\bwhich (files?|modules?)\b",
)
def codebase_search(context: Context, query: str) -> str:
    """Search the workspace by keywords, best hits first. Good when you do not know the exact name."""
    workspace, caller = context.workspace, context.caller
    expression = match_expression(query)
    if not expression:
        raise UsageError("The query has no words.", "To look for punctuation, use grep.")
    workspace.readable(".", caller=caller)
    indexed = index.update_index(workspace, caller=caller, query=query)

    hits: list[str] = []
    per_file: Counter[str] = Counter()
    for name, first in index.best_passages(workspace, expression):
        path = workspace.root / name
        # Asked again, because the rules may have changed since the file was indexed.
        if per_file[name] == MOST_HITS_OF_A_FILE or not workspace.may_read(path, caller=caller):
            continue
        lines = index.lines_of(path)[first - 1 : first - 1 + index.PASSAGE_LINES]
        ranked = rank(lines, query)
        if lines and (ranked or not per_file[name]):  # with no line to show, it was the name that matched
            best = ranked[0] if ranked else 0
            line = clipped(workspace.mask(lines[best].strip()), _LINE_WIDTH)
            hits.append(f"{shown_path(name)}:{first + best}: {line}")
            per_file[name] += 1
        if len(hits) == MOST_HITS:
            break
    hits = hits or ["No matches."]
    if indexed.waiting:
        waiting = count(indexed.waiting, "less likely file")
        hits.append(f"[{waiting} still to be indexed, in the background. grep covers them.]")
    return "\n".join(hits)
