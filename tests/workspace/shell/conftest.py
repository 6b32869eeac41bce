import functools
import sys

import pytest

from opendot.errors import OpendotError
from opendot.settings.values import Settings
from opendot.workspace.shell import Shell, link

# Older kernels are played by using less of Landlock than this one has.
FENCES = {
    "bubblewrap": ("bubblewrap", link.NEWEST_LANDLOCK),
    "bubblewrap-without-landlock": ("bubblewrap", 0),
    "landlock": ("landlock", link.NEWEST_LANDLOCK),
    "landlock-of-linux-5.19": ("landlock", 2),
}
if sys.platform == "darwin":
    FENCES = {"seatbelt": ("seatbelt", 0)}


@pytest.fixture
def make_shell(project, home):
    """Makes shells whose `run` and `start` are fenced and in the workspace unless told otherwise."""
    made = []

    def make(fence="off", root=project, **settings):
        settings = {"home": home / ".opendot", "data": home / "data", **settings}
        shell = Shell(Settings(root=root, fence=fence, **settings))
        made.append(shell)
        try:
            assert (shell.holds is None) == (fence == "off") or fence == "auto"
        except OpendotError as error:
            pytest.skip(error.message)
        shell.run = functools.partial(shell.run, fenced=True, cwd=root, timeout=120)
        shell.start = functools.partial(shell.start, fenced=True, cwd=root)
        return shell

    yield make
    for shell in made:
        shell.close()


@pytest.fixture(params=FENCES)
def make_fenced(request, make_shell, monkeypatch):
    """`make_shell`, once for each back end on a new kernel and on an old one."""
    name, version = FENCES[request.param]
    monkeypatch.setattr(link, "NEWEST_LANDLOCK", version)
    return functools.partial(make_shell, name)


@pytest.fixture(params=["off", *dict.fromkeys(name for name, _ in FENCES.values())])
def back_end(request):
    return request.param


@pytest.fixture
def shell(back_end, make_shell):
    """A shell with each back end, and with none."""
    return make_shell(back_end)
