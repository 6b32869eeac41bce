import httpx
import pytest

from opendot import Agent
from tests.scripted import ScriptedServer
from tests.servers.serving import BEARER, in_process


@pytest.fixture
def model():
    with ScriptedServer() as server:
        yield server


@pytest.fixture
def options():
    """Further arguments of the served agent. A test overrides them by parametrizing."""
    return {}


@pytest.fixture
def agent(project, model, options):
    with Agent(project, preload=False, **model.options(), **options) as agent:
        yield agent


@pytest.fixture
def url(agent):
    with in_process(agent, agui=True, origins=["http://localhost:3000/"], max_body=100_000) as url:
        yield url


@pytest.fixture
def http(url):
    with httpx.Client(base_url=url, headers=BEARER, timeout=60, trust_env=False) as client:
        yield client
