"""Writing a message in the user's own editor."""

import os
import subprocess
import tempfile
from pathlib import Path

from opendot.errors import OpendotError


def edited(text: str) -> str:
    """Blocks until $VISUAL or $EDITOR ends. The terminal must be free for it."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory(prefix="opendot-") as folder:
        path = Path(folder, "message.md")
        path.write_text(text, encoding="utf-8", errors="replace")
        # Through the shell, as git does, since the variable may hold arguments.
        if status := subprocess.call(["sh", "-c", f'{editor} "$1"', "sh", path]):
            raise OpendotError(
                f"{editor} ended with status {status}, so the message is as it was.", "$EDITOR names it."
            )
        return path.read_text(encoding="utf-8-sig", errors="replace").rstrip("\n")
