from contextlib import ExitStack

import pytest

from opendot import Agent
from tests.scripted import ScriptedServer


@pytest.fixture
def closing():
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def server(closing):
    """Obeys the user's message, once it has played any steps that the test adds."""
    return closing(ScriptedServer())


@pytest.fixture(params=["openai", "anthropic"])
def either(request, server):
    """The server, reached in each provider's format in turn."""
    server.format = request.param
    return server


@pytest.fixture
def make(project, server, closing):
    """Makes an agent on the project that talks to the server."""
    return lambda **options: closing(Agent(project, **{**server.options(), **options}))
