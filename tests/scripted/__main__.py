"""Serves a scripted model until Ctrl+C, for trying opendot by hand."""

import argparse
import json
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tests.scripted import Fail, Say, ScriptedServer, call, obey
from tests.scripted.server import MODELS

SCRIPT_HELP = """a JSON list of steps, played before it starts to obey. A step is a string,
{"text": "", "reasoning": "", "calls": [["shell", {"command": "ls"}]]} or {"status": 429}"""


def step_from(data, delay):
    if isinstance(data, str):
        return Say(data, delay=delay)
    if "status" in data:
        return Fail(**data)
    calls = [call(name, **arguments) for name, arguments in data.get("calls", ())]
    return Say(**{"delay": delay, **data, "calls": calls})


def main():
    parser = argparse.ArgumentParser(
        prog="python -m tests.scripted", description=__doc__, epilog=obey.__doc__
    )
    parser.add_argument("script", nargs="?", type=Path, help=SCRIPT_HELP)
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--format", choices=MODELS, default="openai")
    parser.add_argument("--delay", type=float, default=0, help="seconds between chunks")
    parser.add_argument("--window", type=int, help="refuse requests of more tokens than this")
    given = parser.parse_args()

    def paced(request):
        step = obey(request)
        return replace(Say(step) if isinstance(step, str) else step, delay=given.delay)

    with ScriptedServer(paced, format=given.format, window=given.window, port=given.port) as server:
        if given.script:
            server.add(*(step_from(data, given.delay) for data in json.loads(given.script.read_bytes())))
        print("opendot", *server.flags(), flush=True)
        with suppress(KeyboardInterrupt):
            threading.Event().wait()


if __name__ == "__main__":
    main()
