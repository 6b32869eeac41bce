"""Opens a sign-in page."""

import subprocess
import sys
import threading


def open_browser(url: str) -> None:
    """Ask the user's browser ($BROWSER, else the system's) to open `url`. Never blocks, prints or fails.

    Show the URL as well, since there may be no browser.
    """
    # In a process of its own, because browsers write to the terminal and text-mode ones take it over.
    opener = subprocess.Popen(
        [sys.executable, "-I", "-c", "import sys, webbrowser; webbrowser.open(sys.stdin.read())"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    threading.Thread(target=opener.communicate, args=(url.encode(),), name="browser", daemon=True).start()
