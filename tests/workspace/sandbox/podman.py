"""A podman that never pulls, for the tests and the benchmark."""

import os
import shutil
import signal
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

NEEDED = ("podman", "runc", "busybox")
IMAGE = "localhost/opendot-test"

# With the host's network as the default, a test can be reached on loopback and podman builds no bridge.
ENGINE = """
[engine]
runtime = "runc"
pull_policy = "never"
events_logger = "none"
cgroup_manager = "cgroupfs"
[containers]
netns = "host"
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
"""
# Should the image be missing, podman must fail and not go looking for it.
REGISTRIES = """
[[registry]]
location = "localhost"
blocked = true
"""


@contextmanager
def own_podman():
    """The variables for a podman with storage of its own, which holds one image: busybox and no more."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        (folder / "engine").write_text(ENGINE)
        (folder / "registries").write_text(REGISTRIES)
        (folder / "storage").write_text(
            f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/graph"\nrunroot = "{folder}/run"\n'
            f'rootless_storage_path = "{folder}/graph"\n'
        )
        variables = {
            "CONTAINERS_CONF": f"{folder}/engine",
            "CONTAINERS_STORAGE_CONF": f"{folder}/storage",
            "CONTAINERS_REGISTRIES_CONF": f"{folder}/registries",
            "XDG_RUNTIME_DIR": name,
            "DOCKER_HOST": f"unix://{folder}/no-docker",
        }
        with tarfile.open(folder / "image.tar", "w", dereference=True) as image:
            image.add(shutil.which("busybox"), "bin/busybox")
            for applet in set(subprocess.check_output(["busybox", "--list"], text=True).split()) - {
                "busybox"
            }:
                link = tarfile.TarInfo(f"bin/{applet}")
                link.type, link.linkname = tarfile.SYMTYPE, "busybox"
                image.addfile(link)
        subprocess.run(
            ["podman", "import", folder / "image.tar", IMAGE],
            check=True,
            capture_output=True,
            env=os.environ | variables,
        )
        try:
            yield variables
        finally:
            for file in folder.glob("libpod/tmp/pause.pid"):  # Rootless podman leaves a process of its own.
                os.kill(int(file.read_text()), signal.SIGTERM)
