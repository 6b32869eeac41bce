"""Root and an ordinary user are fenced by different means, so root runs the suite again as the other."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

import opendot

USER = {"user": 65534, "group": 65534, "extra_groups": []}
TESTS = Path(__file__).parents[1]
SUITES = [
    "shell/test_fence.py",
    "shell/test_shell.py",
    "shell/test_through_the_workspace.py",
    "test_gate.py",
    "test_holding.py",
    "test_jobs_and_hooks.py",
]


def usable_python():
    """This interpreter, or the system's of the same version if this one lies where only root can go."""
    for python in (sys.executable, "/usr/bin/python{}.{}".format(*sys.version_info)):
        if subprocess.run(["env", python, "-c", ""], **USER, cwd="/", capture_output=True).returncode == 0:
            return os.path.realpath(python)
    pytest.skip("no Python that an ordinary user can run")


@pytest.mark.skipif(os.geteuid() != 0, reason="the suite already runs as an ordinary user")
@pytest.mark.parametrize("suite", SUITES)
def test_the_suite_passes_for_an_ordinary_user(suite):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        copy = Path(name)
        shutil.copytree(Path(opendot.__file__).parent, copy / "src/opendot")
        shutil.copytree(TESTS, copy / "tests")
        for path in (copy, *copy.rglob("*")):
            os.chown(path, USER["user"], USER["group"])
        # The tests find the program, and uv, beside their interpreter.
        (copy / "bin").mkdir()
        (python := copy / "bin/python").symlink_to(usable_python())
        (copy / "bin/opendot").write_text(
            f"#!{python}\nfrom opendot.cli.main import main\nraise SystemExit(main())\n"
        )
        (copy / "bin/opendot").chmod(0o755)
        if uv := shutil.which("uv", path=f"{os.environ['PATH']}:{os.path.dirname(sys.executable)}"):
            shutil.copy(uv, copy / "bin")
        done = subprocess.run(
            [python, "-m", "pytest", "-q", f"--basetemp={copy}/t", f"tests/workspace/{suite}"],
            cwd=copy,
            env={
                "PATH": "/usr/bin:/bin",
                "HOME": name,
                "LANG": "C.UTF-8",
                "PYTHONPATH": f"{copy}/src:{sysconfig.get_path('purelib')}",
                "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
                "FAIL_ON_SKIP": os.environ.get("FAIL_ON_SKIP", ""),
            },
            capture_output=True,
            text=True,
            **USER,
        )
    assert done.returncode == 0, done.stdout + done.stderr
