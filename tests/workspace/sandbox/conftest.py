import shutil
import subprocess

import pytest

from tests.workspace.sandbox.podman import IMAGE, NEEDED, own_podman


@pytest.fixture(scope="session")
def podman_settings():
    if not all(map(shutil.which, NEEDED)):
        pytest.skip("needs podman, runc and a static busybox")
    with own_podman() as variables:
        yield variables


@pytest.fixture
def image(podman_settings, monkeypatch):
    for variable, value in podman_settings.items():
        monkeypatch.setenv(variable, value)
    return IMAGE


@pytest.fixture
def containers(image):
    """Lists the containers that exist, running or not."""
    return lambda: subprocess.check_output(["podman", "ps", "--all", "--quiet"], text=True).split()
