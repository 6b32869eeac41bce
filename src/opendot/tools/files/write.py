"""The `write` tool: creates a file, replaces one, or adds to its end."""

from opendot.errors import OpendotError
from opendot.guard.secrets import MASK
from opendot.phrases import count
from opendot.tools.files import seen
from opendot.tools.files.changing import TEXT_LIMIT, change, need_whole_characters, not_text
from opendot.tools.files.text import NEWLINE, Encoding, encoding_of, newline_near
from opendot.tools.tool import Context, tool

_APPEND_LIMIT = 2**30


@tool(effect="change", through_workspace=True, core=True)
def write(context: Context, path: str, content: str, append: bool = False) -> str:
    """Create or replace a text file, with its folders. To change part of a file, use edit."""
    if path.endswith("/"):
        raise OpendotError(f"{path} names a folder.", "Give a file's path, or make the folder with shell.")
    need_whole_characters(content)
    real = context.workspace.resolve(path)
    lines = count(len(content.splitlines()), "line")
    report, knows_it_all = f"Created {path} ({lines}).", True

    def apply(data: bytes | None) -> bytes:
        nonlocal report, knows_it_all
        if not data:
            return Encoding().encode(content)
        knows_it_all = not append or seen.is_current(context, real, data)
        encoding = encoding_of(data)
        if encoding is None and (append or context.registry.reader_for(real)):
            raise not_text(path)
        encoding, text = (encoding, encoding.decode(data)) if encoding else (Encoding(), "")
        if append:
            report = f"Appended {lines} to {path}."
            if text and not NEWLINE.search(text[-1] + content[:1]):
                report += " The file did not end with a newline, so the text continues its last line."
            return data + encoding.encode(_with_endings(content, newline_near(text, len(text))))

        _check_known(context, path, data, text, content)
        report = f"Replaced {path} ({lines})."
        if real not in context.seen:
            report += (
                f" It held {count(len(data), 'byte')} that you had not read."
                " If you did not mean to replace them, tell the user, who can undo this."
            )
        else:  # it may have read only a page of them
            report += f" It had {count(len(text.splitlines()), 'line')}."
        return encoding.bom + encoding.encode(
            _with_endings(content.removeprefix("\ufeff"), _usual_ending(text))
        )

    verb, limit = ("append to", _APPEND_LIMIT) if append else ("write", TEXT_LIMIT)
    written = change(context, path, f"{verb} {path}", apply, limit)
    if knows_it_all:
        seen.note(context, real, written)
    return report


def _check_known(context: Context, path: str, data: bytes, text: str, content: str) -> None:
    """Refuse to replace a file that holds what the model was not shown when it read it."""
    real = context.workspace.resolve(path)
    if real in context.seen and not seen.is_current(context, real, data):
        raise OpendotError(
            f"{path} has changed since you last read it, so it was not replaced.",
            "Read it again, with no offset or limit, and keep those changes.",
        )
    if content.count(MASK) > text.count(MASK) and context.workspace.mask(text) != text:
        raise OpendotError(
            "The file holds a secret that you saw masked, and this would put the mask in its place.",
            "Nothing was changed. Use edit on the other lines.",
        )


def _usual_ending(text: str) -> str:
    if "\n" not in text:
        return newline_near(text, 0)
    return "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"


def _with_endings(content: str, ending: str) -> str:
    """Content that has a carriage return chose its own endings."""
    return content if "\r" in content else content.replace("\n", ending)
