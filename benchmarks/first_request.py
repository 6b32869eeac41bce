"""How long `opendot -p` takes to send its first request, beside a bare `import litellm`, and each step after."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.scripted import ScriptedServer, call

STEPS = 20


def import_litellm():
    started = time.time()
    code = "import litellm, time; print(time.time())"
    env = {**os.environ, "LITELLM_OFFLINE_MODE": "true", "LITELLM_MODE": "PRODUCTION"}
    return float(subprocess.check_output([sys.executable, "-c", code], env=env)) - started


def run_prompt(tree, format):
    """Seconds to the first request, for each later step, and from the last request to the exit."""
    script = [*[call("read_todos")] * STEPS, "Done."]
    with tempfile.TemporaryDirectory() as home, ScriptedServer(script, format=format) as server:
        command = [Path(sys.executable).with_name("opendot"), "-C", tree, *server.flags(), "-p", "hello"]
        env = {**os.environ, "HOME": home, "OPENDOT_HOME": f"{home}/.opendot"}
        started = time.time()
        subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=True)
        first, second, *_, last = (request.time for request in server.requests)
        return first - started, (last - second) / (STEPS - 1), time.time() - last


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=Path, help="a workspace, which is only read; its history starts empty")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--format", choices=["openai", "anthropic"], default="openai")
    given = parser.parse_args()
    runs = [(import_litellm(), *run_prompt(given.tree, given.format)) for _ in range(given.runs)]
    imported, first, step, end = map(statistics.median, zip(*runs, strict=True))
    print(f"import litellm        {imported * 1000:6.0f} ms")
    print(f"first request         {first * 1000:6.0f} ms  ({first / imported:.2f}x)")
    print(f"each further step     {step * 1000:6.1f} ms")
    print(f"last request to exit  {end * 1000:6.0f} ms")


if __name__ == "__main__":
    main()
