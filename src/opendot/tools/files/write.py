"""The `write` tool: creates a file, replaces one, or adds to its end."""

from opendot.errors import OpendotError
from opendot.guard.secrets import MASK
from opendot.history.records import count
from opendot.tools.files import seen
from opendot.tools.files.text import NEWLINE, Encoding, encoding_of, newline_near
from opendot.tools.tool import Context, tool


@tool(effect="change", through_workspace=True, core=True)
def write(context: Context, path: str, content: str, append: bool = False) -> str:
    """Create or replace a text file, with its folders. To change part of a file, use edit."""
    if path.endswith("/"):
        raise OpendotError(f"{path} names a folder.", "Give a file's path, or make the folder with shell.")
    real = context.workspace.resolve(path)
    lines = count(len(content.splitlines()), "line")
    report, written, knows_it_all = f"Created {path} ({lines}).", b"", True

    def apply(data: bytes | None) -> bytes:
        nonlocal report, written, knows_it_all
        if not data:
            written = Encoding().encode(content)
        elif append:
            written = data + _appended(data, content, path)
            report, knows_it_all = f"Appended {lines} to {path}.", seen.is_current(context, real, data)
        elif real in context.seen and not seen.is_current(context, real, data):
            raise OpendotError(
                f"{path} has changed since you last read it, so it was not replaced.",
                "Read it again, and keep those changes.",
            )
        else:
            if context.registry.reader_for(real) and encoding_of(data) is None:
                raise OpendotError(
                    f"{path} is not a text file, although read describes it, so text was not put in its place.",
                    "For an Office file or a database, look with find_tools.",
                )
            written = _replacement(context, data, content)
            report = f"Replaced {path} ({lines})."
            if real not in context.seen:
                report += (
                    f" It held {count(len(data), 'byte')} that you had not read."
                    " If you did not mean to replace them, tell the user, who can undo this."
                )
        return written

    context.workspace.write(
        path, apply, f"{'append to' if append else 'write'} {path}", caller=context.caller
    )
    if knows_it_all:
        seen.note(context, real, written)
    return report


def _appended(data: bytes, content: str, path: str) -> bytes:
    encoding = encoding_of(data)
    if encoding is None:
        raise OpendotError(f"{path} is not a text file, so nothing was appended.")
    text = encoding.decode(data)
    return encoding.encode(_with_endings(content, newline_near(text, len(text))))


def _replacement(context: Context, data: bytes, content: str) -> bytes:
    """`content` in the old file's encoding and line endings, which the model does not see."""
    encoding = encoding_of(data)
    if encoding is None:
        return Encoding().encode(content)
    text = encoding.decode(data)
    if content.count(MASK) > text.count(MASK) and context.workspace.mask(text) != text:
        raise OpendotError(
            "The file holds a secret that you saw masked, and this would put the mask in its place.",
            "Nothing was changed. Use edit on the other lines.",
        )
    ending = "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"
    return encoding.bom + encoding.encode(_with_endings(content.removeprefix("\ufeff"), ending))


def _with_endings(content: str, ending: str) -> str:
    """Content that has a carriage return chose its own endings."""
    return content if "\r" in content else NEWLINE.sub(ending, content)
