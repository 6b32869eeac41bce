import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="expects the Linux back ends")


@pytest.fixture(autouse=True)
def program(tmp_path, monkeypatch):
    """Puts a program of the test's own first on PATH. No real container engine is asked."""

    def add(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}")
        (tmp_path / name).chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    add("podman", "echo 'no storage' >&2; exit 1")
    add("docker", "echo 'no daemon' >&2; echo '[]'")
    return add


def test_it_names_the_fence_and_the_keys_but_not_their_values(opendot, project, home):
    output = opendot("doctor", env={"OPENAI_API_KEY": "sk-0123456789"}).stdout
    assert "✓ fence    bubblewrap" in output
    assert "OPENAI_API_KEY" in output
    assert "sk-0123456789" not in output
    assert "podman does not work (no storage) and docker does not work (no daemon)" in output
    assert not list(project.iterdir())


def test_it_says_why_a_stronger_fence_is_not_in_force(opendot, program):
    program("bwrap", "echo 'bwrap: No permissions to create new namespace' >&2; exit 1")
    output = opendot("doctor").stdout
    assert "✓ fence    landlock" in output
    assert "not bubblewrap: bwrap: No permissions" in output
    assert "user namespaces" in output
    assert "is not stopped" in output


@pytest.mark.parametrize(("choice", "status"), [("off", 0), ("landlock", 0), ("seatbelt", 1)])
def test_it_says_what_the_automatic_choice_would_give(opendot, choice, status):
    done = opendot("doctor", env={"OPENDOT_FENCE": choice}, status=status)
    assert "OPENDOT_FENCE=auto gives bubblewrap" in done.stdout


def test_a_mistake_in_the_settings_that_stops_every_command_fails_the_check(opendot, project):
    (project / "OPENDOT.md").write_text("deny: rm\n")
    assert "✗ settings" in opendot("doctor", status=1).stdout


def test_a_home_that_cannot_be_written_fails_the_check(opendot, tmp_path):
    (tmp_path / "file").touch()
    done = opendot("doctor", env={"OPENDOT_HOME": str(tmp_path / "file/home")}, status=1)
    assert "cannot be written" in done.stdout
