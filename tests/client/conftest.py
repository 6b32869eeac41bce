import pytest

from tests.conftest import PROGRAM
from tests.servers.conftest import agent, model, options, url

__all__ = ["agent", "model", "options", "url"]


@pytest.fixture(autouse=True)
def installed(home, monkeypatch):
    monkeypatch.setenv("OPENDOT_PATH", str(PROGRAM))
