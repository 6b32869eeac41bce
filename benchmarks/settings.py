"""What settings and plugins add to start-up. Each figure is the median over fresh processes."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

LOAD = "from opendot.settings import load", "load('.')"
PLUGINS = (
    "from opendot.settings import load; from opendot.extensions import load_plugins;"
    "from opendot.tools.registry import Registry; settings = load('.', trust=True)",
    "load_plugins(Registry(), settings)",
)
FILES = {
    "OPENDOT.md": "Run the tests.\n" * 100 + "```opendot\nskip: *.log\ndeny: git push\n```\n",
    ".opendot/config.toml": "max_usd = 5\n",
    ".env": "OPENAI_API_KEY=example\n",
}
CASES = {
    "load, no files": ({}, LOAD),
    "load, OPENDOT.md, config.toml and .env": (FILES, LOAD),
    "load_plugins, one that imports in 5 s": (
        {".opendot/plugins/a.py": "import time; time.sleep(5)"},
        PLUGINS,
    ),
}


def milliseconds(files: dict[str, str], setup: str, statement: str, runs: int) -> float:
    code = (
        f"import time; {setup}; start = time.perf_counter(); {statement}; print(time.perf_counter() - start)"
    )
    with tempfile.TemporaryDirectory() as root, tempfile.TemporaryDirectory() as home:
        for name, text in files.items():
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, name).write_text(text)
        command, environment = [sys.executable, "-c", code], {**os.environ, "OPENDOT_HOME": home}
        times = [float(subprocess.check_output(command, cwd=root, env=environment)) for _ in range(runs)]
    return statistics.median(times) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=15)
    runs = parser.parse_args().runs
    for name, (files, (setup, statement)) in CASES.items():
        print(f"{milliseconds(files, setup, statement, runs):7.2f} ms  {name}")


if __name__ == "__main__":
    main()
