import os
import subprocess
import sys
from pathlib import Path

from opendot.workspace.shell.scratch import TemporaryFolder


def test_a_folder_is_private_and_outside_the_workspace(project, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(project))
    folder = TemporaryFolder(project)
    assert not folder.path.is_relative_to(project)
    assert folder.path.stat().st_mode & 0o777 == 0o700
    folder.remove()


def test_removal_takes_read_only_folders_and_follows_no_link(project):
    (project / "kept").touch()
    folder = TemporaryFolder(project)
    (folder.path / "a/b").mkdir(parents=True)
    (folder.path / "a/b/link").symlink_to(project)
    for name in ("a/b", "a"):
        (folder.path / name).chmod(0o100)
    folder.remove()
    assert not folder.path.exists()
    assert (project / "kept").exists()


def test_what_a_dead_process_left_is_cleared_away_and_what_is_in_use_is_not(project):
    code = f"from {TemporaryFolder.__module__} import *; print(TemporaryFolder(Path.cwd()).path)"
    abandoned = Path(subprocess.check_output([sys.executable, "-c", code], cwd=project, text=True).strip())
    in_use = TemporaryFolder(project)
    for path in (abandoned, in_use.path):
        os.utime(path, (0, 0))
    TemporaryFolder(project).remove()
    assert in_use.path.exists()
    in_use.remove()
    assert not abandoned.exists()
