import pytest

from tests.guard.scene import make_scene


@pytest.fixture
def scene(project, home):
    return make_scene(project, home)
