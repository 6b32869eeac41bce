"""How soon the chat takes typing, how fast keys echo, and what it costs while idle.

It drives the installed program through a pseudo-terminal, against the scripted model on loopback. A key has
echoed when the program has written its character to the terminal.
"""

import argparse
import fcntl
import itertools
import os
import pty
import select
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import threading
import time
from contextlib import suppress
from pathlib import Path

from opendot import settings
from opendot.agent.events import TurnFinished, Usage
from opendot.agent.journal import Ended
from opendot.agent.messages import AssistantMessage, UserMessage
from opendot.agent.session import Session, sessions_folder
from tests.scripted import Say, ScriptedServer, closed_port_url

PROGRAM = Path(sys.executable).with_name("opendot")
CHUNKS_A_SECOND = 200
SECTION = """## Step {0}

The **parser** in `module{0}.py` reads each line once, and keeps what it has seen so far in a table, so that a
second pass over the same input costs almost nothing.

- first, check the header of file {0}
- then read the rows

```python
def step_{0}(rows):
    return [row.strip() for row in rows if row]  # keep order
```

"""


class Terminal:
    """The program on a terminal of 160 by 50."""

    def __init__(self, *arguments):
        self._ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 50, 160, 0, 0))
        modes = termios.tcgetattr(theirs)
        modes[3] &= ~termios.ECHO  # or the kernel would answer for the program
        termios.tcsetattr(theirs, termios.TCSANOW, modes)
        self._letters = itertools.cycle(map(chr, range(0x100, 0x250)))
        self._typed = 0
        self._output = b""
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            [PROGRAM, *map(str, arguments)],
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
        )
        os.close(theirs)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        with suppress(OSError):  # reading fails once the program has gone
            while self.process.poll() is None:
                self.read(0.05)
        self.process.wait()
        os.close(self._ours)

    def write(self, text):
        os.write(self._ours, text.encode())

    def read(self, seconds):
        if select.select([self._ours], [], [], seconds)[0]:
            self._output += os.read(self._ours, 1 << 16)

    def wait(self, seconds):
        until = time.perf_counter() + seconds
        while (left := until - time.perf_counter()) > 0:
            self.read(left)

    def shown(self, text):
        return text.encode() in self._output

    def wait_for(self, text):
        deadline = time.perf_counter() + 120
        while not self.shown(text):
            assert time.perf_counter() < deadline, f"{text!r} never showed"
            self.read(1)

    def echo(self):
        """Types one key, and returns the seconds until it shows."""
        self._typed += 1
        if self._typed % 60 == 0:
            self.write("\x15")
        letter, started = next(self._letters), time.perf_counter()
        self._output = self._output.replace(letter.encode(), b"")[-20_000:]
        self.write(letter)
        self.wait_for(letter)
        return time.perf_counter() - started

    def type_until(self, done):
        """At about 12 keys a second."""
        echoes = []
        while not done():
            echoes.append(self.echo())
            self.wait(0.07)
        return echoes

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def spread(echoes):
    ordered = sorted(seconds * 1000 for seconds in echoes)
    high = ordered[int(len(ordered) * 0.95)]
    return f"median {statistics.median(ordered):.0f} ms, p95 {high:.0f} ms, worst {ordered[-1]:.0f} ms"


def import_litellm():
    code = "import time, opendot.tools.llm as llm; t = time.time(); llm.load(); print(time.time() - t)"
    return float(subprocess.check_output([sys.executable, "-c", code]))


def start(tree, flags, runs):
    """Every run has a new home, so the first snapshot is being taken too."""
    imports, firsts, echoes = [], [], []
    for _ in range(runs):
        imports.append(import_litellm())
        with tempfile.TemporaryDirectory() as home:
            os.environ["OPENDOT_HOME"] = home
            with Terminal("-C", tree, *flags) as terminal:
                terminal.echo()
                firsts.append(time.perf_counter() - terminal.started)
                until = time.perf_counter() + 1.5 * imports[-1]
                echoes += terminal.type_until(lambda until=until: time.perf_counter() > until)
    first, litellm = statistics.median(firsts), statistics.median(imports)
    print(
        f"first key shown    {first * 1000:.0f} ms, {first / litellm:.2f} of import litellm ({litellm * 1000:.0f} ms)"
    )
    print(f"echo while loading {spread(echoes)}")


def long_session(tree, messages):
    session = Session(sessions_folder(settings.load(tree).data))
    for number in range(messages // 2):
        turn = session.begin_turn(f"What about part {number}?")
        session.add(UserMessage(f"What about part {number}?"))
        session.add(AssistantMessage(SECTION.format(number)))
        outcome = TurnFinished(
            session_id=session.id, turn=turn, response="", stop_reason="done", usage=Usage(), seconds=1
        )
        session.add(Ended(outcome))


def stream(tree, server, flags, messages, seconds):
    sections = int(seconds * CHUNKS_A_SECOND / len(SECTION.split())) + 1
    text = "Streaming.\n\n" + "".join(SECTION.format(number) for number in range(sections))
    hold = threading.Event()
    server.add("Warm.", Say(text + "THE-END", delay=1 / CHUNKS_A_SECOND, hold=hold))
    long_session(tree, messages)
    with Terminal("-C", tree, *flags, "resume") as terminal:
        terminal.wait_for(f"step_{messages // 2 - 1}")
        print(
            f"resume             {(time.perf_counter() - terminal.started) * 1000:.0f} ms for {messages:,} messages"
        )
        terminal.write("warm up\r")
        terminal.wait_for("Warm.")
        terminal.wait(1)
        terminal.write("go on\r")
        terminal.wait_for("Streaming.")
        began = time.perf_counter()
        echoes = terminal.type_until(lambda: terminal.shown("THE-END"))
        rate = len(text.split()) / (time.perf_counter() - began)
        print(f"echo, streaming    {spread(echoes)}, at {rate:.0f} chunks a second")
        hold.set()
        terminal.wait(3)
        if sys.platform == "linux":
            before = terminal.cpu_seconds()
            terminal.wait(seconds)
            print(f"idle               {(terminal.cpu_seconds() - before) / seconds:.1%} of a core")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chat", description=__doc__)
    parser.add_argument(
        "--tree", type=Path, help="the workspace to start in, which is only read; by default an empty one"
    )
    parser.add_argument("--runs", type=int, default=5, help="starts to take the median of; 0 for none")
    parser.add_argument("--messages", type=int, default=1000)
    parser.add_argument(
        "--seconds", type=float, default=10, help="to stream, and to idle, for; 0 for neither"
    )
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ScriptedServer() as server:
        empty = Path(scratch, "workspace")
        empty.mkdir()
        nowhere = closed_port_url()
        os.environ.update(
            HOME=scratch, TERM="xterm-256color", OLLAMA_API_BASE=nowhere, LM_STUDIO_API_BASE=nowhere
        )
        if given.runs:
            start(given.tree or empty, server.flags(), given.runs)
        if given.seconds:
            os.environ["OPENDOT_HOME"] = str(Path(scratch, "home"))
            stream(empty, server, server.flags(), given.messages, given.seconds)


if __name__ == "__main__":
    main()
