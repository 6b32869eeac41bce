import os
import pickle
import shutil
import subprocess
import tempfile
import traceback
from pathlib import Path

import pytest

from opendot import Workspace


@pytest.fixture(params=["watcher", "scan"])
def ws(request, project):
    with Workspace(project, watch=request.param == "watcher") as workspace:
        yield workspace


@pytest.fixture
def as_ordinary_user(project):
    """Calls a function with an empty workspace folder, in a process that file permissions do bind."""

    def call(function):
        function(project)  # loads every module, which the other user may not be able to read
        if os.geteuid() != 0:
            return
        base = Path(tempfile.mkdtemp(dir="/tmp"))
        os.chown(base, 65534, 65534)
        reading, writing = os.pipe()
        if (pid := os.fork()) == 0:
            try:
                os.setgroups([])
                os.setgid(65534)
                os.setuid(65534)
                os.environ.update(HOME=f"{base}/home", OPENDOT_HOME=f"{base}/home/.opendot")
                (base / "project").mkdir()
                os.chdir(base)
                function(base / "project")
                os.write(writing, pickle.dumps(None))
            except BaseException:
                os.write(writing, pickle.dumps(traceback.format_exc()[-8000:]))
            finally:
                os._exit(0)
        os.close(writing)
        with open(reading, "rb") as result:
            failure = pickle.loads(result.read())
        os.waitpid(pid, 0)
        shutil.rmtree(base)
        assert failure is None, failure

    return call


@pytest.fixture
def small_disk(tmp_path):
    """An 8 MiB file system of the test's own."""
    folder = tmp_path / "disk"
    folder.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=8m", "none", folder], capture_output=True
    ).returncode:
        pytest.skip("cannot mount a tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)
