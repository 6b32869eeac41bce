"""The `edit` tool: splices new text into a file, and leaves every other byte as it was."""

from typing import Annotated

from opendot.errors import OpendotError
from opendot.phrases import count
from opendot.tools.files import seen
from opendot.tools.files.changing import TEXT_LIMIT, change, need_whole_characters, not_text
from opendot.tools.files.match import Splice, line_number, plan
from opendot.tools.files.notebook import is_notebook, plan_in_cells
from opendot.tools.files.text import Encoding, encoding_of
from opendot.tools.tool import Context, tool


@tool(effect="change", through_workspace=True, core=True)
def edit(
    context: Context, path: str, old: str, new: str, all: Annotated[bool, "Replace every match"] = False
) -> str:
    """Replace text that occurs once in a text file. Leave read's line numbers out."""
    need_whole_characters(new)
    real, mask = context.workspace.resolve(path), context.workspace.mask
    report, knows_the_rest = "", False

    def apply(data: bytes | None) -> bytes:
        nonlocal report, knows_the_rest
        if data is None:
            raise OpendotError(f"{path} does not exist.", "Create it with write.")
        encoding = encoding_of(data)
        if encoding is None:
            raise not_text(path)
        text = encoding.decode(data)
        if is_notebook(real, data) and (splices := plan_in_cells(text, old, new, all, mask)):
            where = f"in {count(len(splices), 'cell')}"
        elif len(splices := plan(text, old, new, all, mask)) > 1:
            where = f"in {count(len(splices), 'place')}"
        else:
            where = f"at line {line_number(text, splices[0].start)}"
        report, knows_the_rest = f"Edited {path} {where}.", seen.is_current(context, real, data)
        return _spliced(data, text, splices, encoding)

    edited = change(context, path, f"edit {path}", apply, TEXT_LIMIT)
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
