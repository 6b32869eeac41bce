"""`@path` in what the user types attaches that file, image or folder listing."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from opendot.tools.invoke import invoke
from opendot.tools.tool import Attachment, Context

_MENTION = re.compile(r"""(?<![^\s(\[])@(?:"([^"\n]+)"|'([^'\n]+)'|((?:\\ |\S)+))""")
ATTACHED = re.compile(r'<file path="([^\n]*)">\n.*?\n</file>(?=\n\n|\Z)', re.DOTALL)
"""A block that `attach` made, and its path."""
_PUNCTUATION = ".,;:!?)]}'\"`"


def mentioned_paths(text: str, root: Path) -> list[str]:
    """The mentions that name something on disk. The rest, such as `@decorator`, are only text."""
    found = []
    for double, single, bare in _MENTION.findall(text):
        name = double or single or bare.replace("\\ ", " ")
        candidates = (name, name.rstrip(_PUNCTUATION), name.rstrip(_PUNCTUATION).removesuffix("'s"))
        paths = (os.path.expanduser(candidate) for candidate in candidates if candidate and "\0" not in name)
        if path := next((path for path in paths if os.path.exists(root / path)), None):
            found.append(path)
    return list(dict.fromkeys(found))


async def attach(
    text: str, context: Context, notice: Callable[[str], None]
) -> tuple[list[str], list[Attachment]]:
    """Reads each mention with the `read` tool, so the same rules, readers and limits apply."""
    blocks: list[str] = []
    attachments: list[Attachment] = []
    read = context.registry.tools.get("read")
    for path in mentioned_paths(text, context.workspace.root) if read else ():
        assert read
        result = await invoke(read, context, {"path": path})
        if result.error:
            notice(f"@{path} was not attached: {result.text}")
        else:
            blocks.append(f'<file path="{path}">\n{result.text}\n</file>')
            attachments += result.attachments
    return blocks, attachments
