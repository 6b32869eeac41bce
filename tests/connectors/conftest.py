from contextlib import ExitStack

import pytest

from opendot import settings
from opendot.connectors import Connectors
from opendot.tools.registry import Registry
from opendot.tools.tool import Context
from opendot.workspace.caller import Caller


@pytest.fixture
def registry():
    return Registry()


@pytest.fixture
def opendot_home(home):
    return settings.home()


@pytest.fixture
def start(project, registry):
    """Starts `Connectors` with these extra servers and flags, and by default waits for them."""
    with ExitStack() as stack:

        def run(*servers, wait=True, **flags):
            connectors = stack.enter_context(Connectors(registry, settings.load(project, **flags), servers))
            connectors.start()
            if wait:
                connectors.wait()
            return connectors

        yield run


@pytest.fixture
def call(registry):
    """Calls a tool directly, with no verdict or history. `context` holds fields of the `Context`."""

    def run(tool, /, context=None, **arguments):
        fields = {"workspace": None, "caller": Caller(), "registry": registry, **(context or {})}
        return registry.tools[tool].call(Context(**fields), arguments)

    return run
