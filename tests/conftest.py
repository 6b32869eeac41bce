import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.scripted import closed_port_url

PROGRAM = Path(sys.executable).with_name("opendot")


def pytest_configure():
    # Started with `&` or nohup, we inherit these as ignored, and so would each program that a test signals.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """A scratch HOME, and an environment with none of the developer's settings or keys."""
    folder = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(("OPENDOT_", "XDG_", "OTEL_", "OLLAMA_", "GIT_")) or name.endswith(
            ("_API_KEY", "_API_BASE", "_BASE_URL", "_TOKEN")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("OPENDOT_HOME", str(folder / ".opendot"))
    for name in ("OLLAMA_API_BASE", "LM_STUDIO_API_BASE"):  # or a test could reach the developer's own
        monkeypatch.setenv(name, closed_port_url())
    (folder / ".gitconfig").write_text(
        "[user]\nname = test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n"
    )
    return folder


@pytest.fixture
def project(tmp_path):
    """An empty workspace. Its siblings under `tmp_path` are outside."""
    folder = tmp_path.resolve() / "project"
    folder.mkdir()
    return folder


@pytest.fixture
def opendot(project):
    """Runs the installed program in the workspace, and checks its exit status unless `status` is None."""

    def run(*arguments, status=0, cwd=project, env=None, input=None):
        done = subprocess.run(
            [PROGRAM, *map(str, arguments)],
            cwd=cwd,
            env={**os.environ, **(env or {})},
            input=input or "",
            capture_output=True,
            text=True,
            errors="surrogateescape",
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert status is None or done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_a_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_a_skip_in_ci((yield))


def _fail_a_skip_in_ci(report):
    if report.skipped and os.environ.get("FAIL_ON_SKIP"):
        report.outcome = "failed"
        report.longrepr = f"CI runs every test, and this one skipped: {report.longrepr}"
    return report
