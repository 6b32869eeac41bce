"""The `edit` tool: splices new text into a file, and leaves every other byte as it was."""

from typing import Annotated

from opendot.errors import OpendotError
from opendot.history.records import count
from opendot.tools.files import seen
from opendot.tools.files.match import Splice, line_number, plan
from opendot.tools.files.text import Encoding, encoding_of
from opendot.tools.tool import Context, tool

SIZE_LIMIT = 64 * 2**20


@tool(effect="change", through_workspace=True, core=True)
def edit(
    context: Context, path: str, old: str, new: str, all: Annotated[bool, "Replace every match"] = False
) -> str:
    """Replace text that occurs once in a text file. Leave read's line numbers out."""
    real = context.workspace.resolve(path)
    report, edited, knows_the_rest = "", b"", False

    def apply(data: bytes | None) -> bytes:
        nonlocal report, edited, knows_the_rest
        if data is None:
            raise OpendotError(f"{path} does not exist.", "Create it with write.")
        encoding = encoding_of(data)
        if encoding is None:
            raise OpendotError(f"{path} is not a text file.", "For an Office file, look with find_tools.")
        text = encoding.decode(data)
        splices = plan(text, old, new, all, context.workspace.mask)
        edited = _spliced(data, text, splices, encoding)
        knows_the_rest = seen.is_current(context, real, data)
        line = line_number(text, splices[0].start)
        where = f"at line {line}" if len(splices) == 1 else f"in {count(len(splices), 'place')}"
        report = f"Edited {path} {where}."
        return edited

    if real.is_file() and real.stat().st_size > SIZE_LIMIT:
        context.workspace.readable(path, caller=context.caller)
        raise OpendotError(f"{path} is over {SIZE_LIMIT >> 20} MiB.", "Change it with a shell command.")
    context.workspace.write(path, apply, f"edit {path}", caller=context.caller)
    if knows_the_rest:
        seen.note(context, real, edited)
    return report


def _spliced(data: bytes, text: str, splices: list[Splice], encoding: Encoding) -> bytes:
    """Copy the original bytes between the splices: some encodings spell one character in two ways."""
    at, done = len(encoding.bom), 0
    pieces = [encoding.bom]
    for splice in splices:
        kept = len(encoding.encode(text[done : splice.start]))
        pieces += (data[at : at + kept], encoding.encode(splice.text))
        at += kept + len(encoding.encode(text[splice.start : splice.end]))
        done = splice.end
    if at + len(encoding.encode(text[done:])) != len(data):
        raise OpendotError(
            f"The file's {encoding.codec} cannot be edited in place. Nothing was changed.",
            "Convert it to UTF-8 first (iconv).",
        )
    return b"".join((*pieces, data[at:]))
