"""Ordinary development works inside the fence, with no network and a home folder that cannot be written."""

import os
import pwd
import shutil
import sys

import pytest

PROJECTS = {
    "git": ({"a": "1"}, "git init -q && git add a && git commit -qm first && git gc -q && echo worked"),
    "pytest": (
        {"test_it.py": "def test_it(tmp_path):\n    (tmp_path / 'f').touch()\n    print('worked')"},
        f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -qs",
    ),
    "uv": (
        {"pyproject.toml": "[project]\nname = 'it'\nversion = '1'\nrequires-python = '>=3.11'"},
        f"uv run --python {sys.executable} python -c 'print(\"worked\")'",
    ),
    "npm": (
        {"package.json": '{"scripts": {"test": "node t.js"}}', "t.js": "console.log('work' + 'ed')"},
        "npm test",
    ),
    "cargo": (
        {
            "Cargo.toml": "[package]\nname = 'it'\nversion = '0.1.0'\nedition = '2021'",
            "src/main.rs": 'fn main() { println!("worked"); }',
        },
        "cargo build -q && target/debug/it",
    ),
}


@pytest.mark.parametrize("tool", PROJECTS)
def test_a_tool_works(make_fenced, project, home, monkeypatch, tool):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{os.path.dirname(sys.executable)}")
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    if "RUSTUP_HOME" not in os.environ:
        monkeypatch.setenv("RUSTUP_HOME", f"{pwd.getpwuid(os.getuid()).pw_dir}/.rustup")
    (home / ".cargo").mkdir()
    for hidden in (".npmrc", ".netrc", ".git-credentials", ".cargo/credentials.toml"):
        (home / hidden).touch()
    files, command = PROJECTS[tool]
    for name, text in files.items():
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text(text)
    outcome = make_fenced().run(command)
    assert outcome.status == 0, outcome.output
    assert "worked" in outcome.output
