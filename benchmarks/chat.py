"""How soon the chat takes typing, how fast keys echo, what it costs while idle, and how it bears large inputs.

It drives the installed program through a pseudo-terminal, against the scripted model on loopback. A key has
echoed when the program has written its character to the terminal. It needs Linux.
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
from contextlib import contextmanager, suppress
from pathlib import Path

from opendot import Workspace, settings
from opendot.agent.events import TurnFinished, Usage
from opendot.agent.messages import AssistantMessage, UserMessage
from opendot.agent.saved import sessions_folder
from opendot.agent.session import Session
from opendot.agent.session_file import Ended
from opendot.tui.blocks.reply import Reply
from tests.scripted import Say, ScriptedServer, call, closed_port_url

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
SHAPES = {
    "list": ("", "- **Item {0}** is in `module{0}.py`, and has a few more words\n"),
    "nested list": ("1. All of them\n", "   1. Item {0}, with a few more words\n"),
    "table": ("| n | file | note |\n|--:|---|---|\n", "| {0} | `module{0}.py` | **a few** more words |\n"),
    "code": ("```python\n", "total_{0} = price_of(item, count={0})  # a few more words\n"),
    "code in a list": ("1. Save this:\n\n   ```python\n", "   total_{0} = price_of(item, count={0})\n"),
    "quotation": ("", "> Line {0}, with *a few* more words\n"),
}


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
        os.set_blocking(self._ours, False)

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
        left = memoryview(text.encode())
        while left:
            select.select([self._ours], [self._ours], [])
            self.read(0)
            with suppress(BlockingIOError):
                left = left[os.write(self._ours, left[: 1 << 16]) :]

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
        self._output = self._output[-20_000:].replace(letter.encode(), b"")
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

    def turns_on_a_core(self):
        """Their number and their seconds, for every thread of the program and of the processes under it."""
        turns, nanoseconds, pids = 0, 0, [self.process.pid]
        for pid in pids:
            for task in Path(f"/proc/{pid}/task").iterdir():
                pids += (task / "children").read_text().split()
                ran, _, times = map(int, (task / "schedstat").read_text().split())
                turns, nanoseconds = turns + times, nanoseconds + ran
        return turns, nanoseconds / 1e9

    def time(self, name, keys, until):
        """From sending the keys until that text shows. The CPU time is that of the program's own process."""
        self.wait(0.4)
        self._output, started, before = b"", time.perf_counter(), self.cpu_seconds()
        self.write(keys)
        self.wait_for(until)
        seconds, cpu = time.perf_counter() - started, self.cpu_seconds() - before
        report(name, f"{seconds * 1000:,.0f} ms, CPU {cpu * 1000:,.0f} ms")

    def back(self):
        self.write("\x03")
        self.wait(0.3)


def report(name, figures):
    print(f"{name:<46} {figures}", flush=True)


def spread(echoes):
    ordered = sorted(seconds * 1000 for seconds in echoes)
    high = ordered[int(len(ordered) * 0.95)]
    return f"median {statistics.median(ordered):.0f} ms, p95 {high:.0f} ms, worst {ordered[-1]:.0f} ms"


def import_litellm():
    code = "import time, opendot.tools.llm as llm; t = time.time(); llm.load(); print(time.time() - t)"
    return float(subprocess.check_output([sys.executable, "-c", code]))


def start(given, empty, server):
    """Every run has a new home, so the first snapshot is being taken too."""
    imports, firsts, echoes = [], [], []
    for run in range(given.runs):
        imports.append(import_litellm())
        os.environ["OPENDOT_HOME"] = str(empty.with_name(f"home{run}"))
        with Terminal("-C", given.tree or empty, *server.flags()) as terminal:
            terminal.echo()
            firsts.append(time.perf_counter() - terminal.started)
            until = time.perf_counter() + 1.5 * imports[-1]
            echoes += terminal.type_until(lambda until=until: time.perf_counter() > until)
    first, litellm = statistics.median(firsts) * 1000, statistics.median(imports) * 1000
    report("first key shown", f"{first:.0f} ms, {first / litellm:.2f} of import litellm ({litellm:,.0f} ms)")
    report("echo while loading", spread(echoes))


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


@contextmanager
def warmed(tree, server, *arguments):
    """A chat that has loaded everything, and taken its first snapshot."""
    with Terminal("-C", tree, *server.flags(), *arguments) as terminal:
        terminal.echo()
        warm(terminal, server)
        yield terminal


def warm(terminal, server):
    server.add(call("shell", command="true"), "Warm.")
    terminal.write("\x15warm up\r")
    terminal.wait_for("Warm.")
    terminal.wait(1)


def stream(given, empty, server):
    sections = int(given.seconds * CHUNKS_A_SECOND / len(SECTION.split())) + 1
    text = "Streaming.\n\n" + "".join(SECTION.format(number) for number in range(sections))
    long_session(empty, given.messages)
    with Terminal("-C", empty, *server.flags(), "resume") as terminal:
        terminal.wait_for(f"step_{given.messages // 2 - 1}")
        report(
            f"resume {given.messages:,} messages",
            f"{(time.perf_counter() - terminal.started) * 1000:,.0f} ms",
        )
        warm(terminal, server)
        # The server sleeps after each chunk and always a little too long, so it is asked for more than the rate.
        hold = threading.Event()
        server.add(Say(text + "THE-END", delay=0.88 / CHUNKS_A_SECOND, hold=hold))
        terminal.write("go on\r")
        terminal.wait_for("Streaming.")
        began, before = time.perf_counter(), terminal.cpu_seconds()
        echoes = terminal.type_until(lambda: terminal.shown("THE-END"))
        seconds = time.perf_counter() - began
        report(f"echo, at {len(text.split()) / seconds:.0f} chunks a second", spread(echoes))
        report("  CPU meanwhile", f"{(terminal.cpu_seconds() - before) / seconds:.0%} of a core")
        hold.set()
        terminal.wait(1)
        terminal.time("/history of that session", "\x15/history\r", "What about part")
        terminal.back()
        terminal.time("its timeline", "\x14", "What it did")
        terminal.back()
        terminal.wait(11)  # until a spare worker thread has ended
        turns, ran = terminal.turns_on_a_core()
        terminal.wait(given.seconds)
        later, ran_later = terminal.turns_on_a_core()
        report(
            f"idle for {given.seconds:.0f} s",
            f"{later - turns} wake-ups, CPU {(ran_later - ran) * 1000:.1f} ms",
        )


def frames(given, empty, server):
    """In this process: the CPU time to lay a reply out after each 40 characters, over its next 120 lines."""
    lengths = (30, 600, 6000)
    report("mean frame, ms, after so many lines", "".join(f"{length:8,}" for length in lengths))
    for name, (opening, line) in SHAPES.items():
        means = []
        for length in lengths:
            reply = Reply()
            reply.append(opening + "".join(map(line.format, range(length))))
            reply.lines(120)
            more = "".join(map(line.format, range(length, length + 120)))
            starts, before = range(0, len(more), 40), time.process_time()
            for at in starts:
                reply.append(more[at : at + 40])
                reply.lines(120)
            means.append((time.process_time() - before) * 1000 / len(starts))
        report(f"  {name}", "".join(f"{mean:8.1f}" for mean in means))


def mentions(given, empty, server):
    if given.tree:
        longest = max((str(path.relative_to(given.tree)) for path in given.tree.glob("[!.]*/*/*.*")), key=len)
        with warmed(given.tree, server) as terminal:
            for name in ("@ in the tree, the first time", "@ in the tree, again"):
                terminal.time(name, f"\x15@{Path(longest).name}", f"@{longest}")
                terminal.back()
    (empty / "many").mkdir()
    for number in range(given.entries):
        (empty / "many" / f"entry{number:06}.txt").touch()
    with warmed(empty, server) as terminal:
        terminal.time(f"@ in a folder of {given.entries:,}", "@many/", "entry000003.txt")
        echoes = []
        for letter in f"entry{given.entries - 1:06}"[:-1]:
            terminal.write(letter)
            terminal.wait(0.07)
            echoes.append(terminal.echo())
            terminal.write("\x7f")
        report("  echo meanwhile", spread(echoes))


def ledger(given, empty, server):
    with Workspace(empty) as workspace:
        for number in range(given.actions):
            workspace.write(f"file{number % 100}.txt", f"version {number}\n".encode())
    with warmed(empty, server) as terminal:
        terminal.time(f"after {given.actions:,} actions: !command", "!echo new$? > file0.txt\r", "new0")
        terminal.time("  /diff", "/diff\r", "changes 1 path")
        terminal.back()
        terminal.time("  timeline", "\x14", "changes 1 path")
        terminal.time("  one row up", "\x1b[A", "It changed no files")
        terminal.back()
        terminal.time("  /undo", "/undo\r", "Undid")
        terminal.time("  /diff 1", "/diff 1\r", "changes 100 paths")


def changes(given, empty, server):
    for number in range(given.files):
        path = empty / f"folder{number // 100}" / f"file{number}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text("".join(f"line {line} of {number}\n" for line in range(40)))
    append = "for file in */*.py; do echo more >> $file; done"
    with warmed(empty, server) as terminal:
        terminal.time(f"a command that changes {given.files:,} files", f"!{append}\r", "more paths")
        terminal.time("  /diff", "/diff\r", f"changes {given.files:,} paths")
        terminal.back()
        terminal.time("  timeline", "\x14", f"changes {given.files:,} paths")
        terminal.time("  what it did", "\x1b[D", "fence: ")
        terminal.back()
        terminal.time("  /undo", "/undo\r", "Undid")
        terminal.write(f"!{append}; sleep 5.1\r")
        terminal.wait(6)
        terminal.write("!echo ended$?\r")
        terminal.wait_for("ended0")
        terminal.time("  /undo of a long one, until it asks", "/undo\r", "your own edits")


def bulk(given, empty, server):
    lines = [f"line {number} of a long log, with a few more words in it" for number in range(given.lines)]
    size = f"{sum(map(len, lines)) / 1e6:.0f} MB"
    with warmed(empty, server) as terminal:
        terminal.time(f"a paste of {size}", "\x1b[200~" + "\r".join(lines) + "\x1b[201~", "[pasted")
        server.add("Got-it.")
        terminal.time("  sent and answered", "\r", "Got-it.")
        terminal.time("  expanded", "\x0f", "/export has it all")
        terminal.write("\x0f/new\r")
        flood = "yes a line of output | head -c 200000000; echo ended$?"
        terminal.time("200 MB of output from !command", f"!{flood}\r", "ended0")
        server.add(call("shell", command=flood), "Seen-it.")
        terminal.wait(1)
        started = time.perf_counter()
        terminal.write("flood\r")
        echoes = terminal.type_until(lambda: terminal.shown("Seen-it."))
        report("  from the model's command", f"{(time.perf_counter() - started) * 1000:,.0f} ms")
        report("  echo meanwhile", spread(echoes))


TOPICS = {topic.__name__: topic for topic in (start, stream, frames, mentions, ledger, changes, bulk)}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chat", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TOPICS, default=TOPICS)
    parser.add_argument("--tree", type=Path, help="to start in and complete paths in; it is only read")
    parser.add_argument("--runs", type=int, default=3, help="starts to take the median of")
    parser.add_argument("--seconds", type=float, default=10, help="to stream, and to idle, for")
    parser.add_argument("--messages", type=int, default=1000, help="in the session that is resumed")
    parser.add_argument("--entries", type=int, default=100_000, help="in the folder that @ completes")
    parser.add_argument("--actions", type=int, default=10_000, help="in the ledger")
    parser.add_argument("--files", type=int, default=10_000, help="that one action changes")
    parser.add_argument("--lines", type=int, default=100_000, help="that are pasted")
    given = parser.parse_args()
    nowhere = closed_port_url()
    os.environ.update(TERM="xterm-256color", OLLAMA_API_BASE=nowhere, LM_STUDIO_API_BASE=nowhere)
    for topic in given.only:
        with tempfile.TemporaryDirectory() as scratch, ScriptedServer() as server:
            empty = Path(scratch, "workspace")
            empty.mkdir()
            os.environ.update(HOME=f"{scratch}/user", OPENDOT_HOME=f"{scratch}/home")
            TOPICS[topic](given, empty, server)


if __name__ == "__main__":
    main()
