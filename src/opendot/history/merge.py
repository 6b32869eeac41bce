"""Three-way merge of text."""

from opendot.history.lines import LARGEST_TEXT, edits, is_text, split


def merge(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """`base` with the edits of both sides, or None unless they lie in separate parts of a text.

    As in git, edits that touch each other count as the same part.
    """
    if ours in (base, theirs):
        return theirs
    if theirs == base:
        return ours
    if not all(len(data) <= LARGEST_TEXT and is_text(data) for data in (base, ours, theirs)):
        return None
    lines = split(base)
    replacements = {
        (edit.start, edit.end, b"".join(side[edit.new_start : edit.new_end]))
        for side in (split(ours), split(theirs))
        for edit in edits(lines, side)
    }
    merged, done = [], -1
    for start, end, text in sorted(replacements):
        if start <= done:
            return None
        merged += [*lines[max(done, 0) : start], text]
        done = end
    return b"".join([*merged, *lines[done:]])
