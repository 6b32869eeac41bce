"""Writing a message in the user's own editor."""

import os
import signal
import subprocess
import tempfile
from pathlib import Path

from opendot.errors import OpendotError


def edited(text: str) -> str:
    """Blocks until $VISUAL or $EDITOR ends. The terminal must be free for it.

    What was saved counts even if the editor then failed, as some do after any mistyped command.
    """
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory(prefix="opendot-") as folder:
        path = Path(folder, "message.md")
        path.write_text(text, encoding="utf-8", errors="replace")
        # Ctrl+C is for the editor. A handler, unlike SIG_IGN, is not passed on to it.
        handler = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            # Through the shell, as git does, since the variable may hold arguments.
            status = subprocess.call(["sh", "-c", f'{editor} "$1"', "sh", path])
        finally:
            signal.signal(signal.SIGINT, handler)
        saved = path.read_text(encoding="utf-8-sig", errors="replace").rstrip("\n")
    if status and saved == text.rstrip("\n"):
        ending = "was interrupted" if status < 0 else f"ended with status {status}"
        raise OpendotError(f"{editor} {ending}, so the message is as it was.", "$VISUAL or $EDITOR names it.")
    return saved
