"""Servers for tests: the application on a loopback port of this process, and the installed program."""

import json
import os
import re
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import uvicorn

from opendot import Workspace
from opendot.servers.http import create_app
from opendot.servers.http.listening import Server
from tests.conftest import PROGRAM

TOKEN = "a-token-for-tests-0123"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def order(tool, /, **arguments):
    """A line of a prompt on which the scripted model makes this call."""
    return f"call {tool} {json.dumps(arguments)}"


def escape(project):
    """A prompt whose command asks, and the file beside the workspace that it makes."""
    outside = project.parent / "outside.txt"
    return f"$ echo out > {outside}", outside


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def events_of(response):
    for line in response.iter_lines():
        if line.startswith("data:"):
            yield json.loads(line[5:])


def descendants(pid):
    children = [
        int(child) for task in Path(f"/proc/{pid}/task").glob("*/children") for child in _read(task).split()
    ]
    return children + [below for child in children for below in descendants(child)]


def _read(path):
    try:
        return path.read_text()
    except OSError:  # the thread has just ended
        return ""


@contextmanager
def busy(project):
    """Another opendot is in the middle of an action, which adds theirs.txt."""

    def act():
        with Workspace(project) as other, other.action("a long one"):
            (project / "theirs.txt").touch()
            release.wait()

    release, thread = threading.Event(), threading.Thread(target=act)
    thread.start()
    try:
        yield until((project / "theirs.txt").exists)
    finally:
        release.set()
        thread.join()


@contextmanager
def in_process(agent, **options):
    """Yields the URL."""
    app = create_app(agent, token=TOKEN, **options)
    server = Server(uvicorn.Config(app, log_config=None, ws="none"), app.state.sessions)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.handle_exit(signal.SIGTERM, None)
            thread.join()


@contextmanager
def program(project, *flags, token=TOKEN):
    """Yields the process and its URL. The line about the token is the next on its stderr."""
    command = [PROGRAM, "serve", "http", "--port", "0", *map(str, flags)]
    env = {**os.environ, "OPENDOT_TOKEN": token}
    with subprocess.Popen(command, cwd=project, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            found = re.search(r"https?://\S+", line)
            assert found, line + process.stderr.read()
            yield process, found[0]
        finally:
            process.terminate()
            said = process.stderr.read()
            assert "Traceback" not in said, said
