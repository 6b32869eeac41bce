"""What the first release wrote still opens. `release1.tar.gz` was written by it, and is never made anew."""

import tarfile
from pathlib import Path

import pytest

from opendot.settings import data_folder, load, remember_rules, save_key, trust

KEYS = {
    "OPENAI_API_KEY": "made-up-own-key",
    "GROQ_API_KEY": "made-up-project-key",
    "GROQ_API_BASE": "http://localhost:9/v1",
}
ALLOWED = ("npm install", "make *", "pytest", "naïve, quoted", "git push", "~/notes/*", "host:example.com")


@pytest.fixture
def root(tmp_path, monkeypatch):
    folder = tmp_path.resolve() / "released"
    with tarfile.open(Path(__file__).with_name("release1.tar.gz")) as archive:
        archive.extractall(folder, filter="data")
    data = data_folder(folder / "home", folder / "project")
    data.parent.mkdir()
    (folder / "data").rename(data)
    monkeypatch.setenv("OPENDOT_HOME", str(folder / "home"))
    return folder / "project"


def test_a_workspace_keeps_the_name_of_its_folder():
    assert data_folder(Path("/h"), Path("/srv/my project")) == Path(
        "/h/workspaces/my-project-ec76c394d4689466"
    )


def test_every_setting_key_and_rule_is_read(root):
    settings = load(root)
    expected = {
        "model": "gpt-5.1",
        "api_base": "http://localhost:8000/v1",
        "temperature": 0.2,
        "reasoning_effort": "medium",
        "max_usd": 5,
        "max_tokens": 2_000_000,
        "store_limit": 2 * 10**9,
        "instructions": "Answer briefly.\n\nRun the tests.",
        "persona": "reviewer",
        "tools": ("read", "shell"),
        "skill_folders": (settings.home / "docs/skills",),
        "allow": ALLOWED,
        "deny": ("git push --force", "*.pem", "curl"),
        "skip": ("*.log", "data"),
        "snapshot": ("vendor/node_modules",),
        "keys": KEYS,
        "notices": (),
    }
    assert {name: getattr(settings, name) for name in expected} == expected


def test_what_was_trusted_still_is(root):
    settings = load(root)
    assert settings.trusted and len(settings.claims) == 10
    for name in ("mcp.json", "plugins/greet.py", "personas/reviewer.md"):
        assert trust.read_trusted(settings, root / ".opendot" / name)


def test_adding_a_key_or_a_rule_keeps_the_others(root):
    settings = load(root)
    save_key(settings.home, "XAI_API_KEY", "new")
    remember_rules(settings, ["cargo fetch"])
    assert load(root).keys == {**KEYS, "XAI_API_KEY": "new"}
    assert load(root).allow == (*ALLOWED, "cargo fetch")
