import sys

import pytest

from opendot.errors import OpendotError
from opendot.settings import load
from opendot.workspace import Workspace

FENCES = ["seatbelt"] if sys.platform == "darwin" else ["bubblewrap", "landlock"]


@pytest.fixture(params=[*FENCES, "off"])
def fence(request):
    return request.param


@pytest.fixture
def open_workspace(fence, project):
    def make(**flags):
        workspace = Workspace(project, load(project, fence=fence, **flags))
        try:
            assert (workspace.shell.holds is None) == (fence == "off")
        except OpendotError as error:
            workspace.close()
            pytest.skip(error.message)
        return workspace

    return make
