"""Whole jobs through the installed program. `pytest -s tests/jobs` shows what a person would see."""

import json
import shlex
import signal
import subprocess

import pytest

from tests.conftest import PROGRAM
from tests.scripted import ScriptedServer


class Person:
    """Types commands in the workspace. All their prompts continue one session."""

    def __init__(self, opendot, server, project):
        self._opendot, self._server, self._project = opendot, server, project

    def types(self, *arguments, status=0):
        done = self._opendot(*arguments, status=None)
        print(f"$ opendot {shlex.join(map(str, arguments))}\n{done.stdout}{done.stderr}")
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def asks(self, text, *steps, flags=(), status=0):
        """The model answers with `steps`. Returns the results of its calls."""
        self._server.add(*steps)
        earlier = len(self._server.requests)
        self.types(*self._prompt(text), *flags, status=status)
        return [result for request in self._server.requests[earlier + 1 :] for result in request.results]

    def interrupts(self, text, *steps, once_it_prints):
        """Presses Ctrl+C when a command of the model's has printed that."""
        self._server.add(*steps)
        command = [PROGRAM, *self._prompt(text), "--stream-json"]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, cwd=self._project, text=True, **pipes) as process:
            for event in map(json.loads, process.stdout):
                if event["type"] == "tool_output" and once_it_prints in event["text"]:
                    process.send_signal(signal.SIGINT)
            said = process.stderr.read()
        print(f"$ opendot -p {text!r}  # and Ctrl+C\n{said}")
        assert process.returncode == 130 and "\nTraceback" not in said, said
        return said

    @property
    def model_was_told(self):
        return self._server.requests[-1].text

    def _prompt(self, text):
        sessions = json.loads(self._opendot("sessions", "--json").stdout) if self._server.requests else []
        return [*self._server.flags(), "-p", text, *(f"--session={each['id']}" for each in sessions)]


@pytest.fixture
def person(opendot, project):
    with ScriptedServer([]) as server:
        yield Person(opendot, server, project)
