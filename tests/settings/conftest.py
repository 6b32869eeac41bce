import pytest

from opendot.settings import keys


@pytest.fixture(autouse=True)
def _no_provider_variables(home, monkeypatch):
    """These tests compare whole sets of keys, and reach no provider."""
    for name in keys.from_environment():
        monkeypatch.delenv(name)
