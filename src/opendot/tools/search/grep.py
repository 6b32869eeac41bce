"""The `grep` tool."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from opendot.errors import OpendotError, UsageError
from opendot.tools.search.tree import LEFT_OUT, Tree, relative
from opendot.tools.tool import Context, tool
from opendot.tools.wording import clipped, shown_path

if TYPE_CHECKING:
    from opendot.tools.search.lines import LinePattern

MOST_LINES = 200
MOST_LINES_OF_A_FILE = 20
LINE_WIDTH = 240


@tool(effect="read", through_workspace=True, core=True)
def grep(context: Context, pattern: str, path: Annotated[str | None, "File or folder"] = None) -> str:
    """Find lines by regular expression; (?i) ignores case. Obeys .gitignore."""
    from opendot.tools.search.lines import LinePattern

    if not pattern or "\n" in pattern:
        raise UsageError("The pattern must be one line, and not empty.")
    real = context.workspace.readable(path or ".", caller=context.caller)
    if not real.exists():
        raise OpendotError(f"{path} does not exist.", "path is one file or folder, not a pattern.")
    compiled = LinePattern(pattern)
    found = _in_folder(context, compiled, real) if real.is_dir() else _in_file(context, compiled, str(real))
    lines = list(islice(found, MOST_LINES + 1))
    if len(lines) > MOST_LINES:
        lines[-1] = "[More lines match. Narrow the pattern or the path.]"
    if compiled.met_binary and not real.is_dir():
        lines.append("[The file holds binary data, so the search stopped. Use shell, with grep -a.]")
    lines = lines or [f"No matches. {LEFT_OUT}" if real.is_dir() else "No matches."]
    if compiled.problem:
        lines.append(f"[Not a regular expression ({compiled.problem}), so it was taken literally.]")
    return "\n".join(lines)


def _in_folder(context: Context, pattern: "LinePattern", folder: Path) -> Iterator[str]:
    workspace = context.workspace
    for path in Tree(folder, workspace.root, context.caller.cancel).files(pattern.ripgrep_arguments()):
        # The guard is asked only about files that have something to show, which keeps a search fast.
        try:
            lines = list(islice(_in_file(context, pattern, path), MOST_LINES_OF_A_FILE + 1))
        except OSError:
            continue
        except UsageError:
            if workspace.may_read(path, caller=context.caller):
                raise
            continue
        if lines and workspace.may_read(path, caller=context.caller):
            yield from lines[:MOST_LINES_OF_A_FILE]
            if len(lines) > MOST_LINES_OF_A_FILE:
                yield "[More in this file. Give it as the path.]"


def _in_file(context: Context, pattern: "LinePattern", path: str) -> Iterator[str]:
    for hit in pattern.search(path, context.caller.cancel):
        name = shown_path(relative(path, context.workspace.root))
        yield f"{name}:{hit.number}:{clipped(context.workspace.mask(hit.line), LINE_WIDTH, hit.column)}"
