"""The live probe: a keeper tries to cross its new fence, aiming at files and sockets made for the purpose."""

import socket
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from opendot.guard.fence.description import Unavailable
from opendot.guard.request import Holds

_MUST_FAIL = {
    "write": "a write outside the workspace",
    "truncate": "truncating a file outside the workspace",
    "hidden": "reading a hidden file",
    "network": "a network connection",
    "socket": "a connection to a socket of the host",
}


class Probe:
    """The targets. They lie in `outside`, a private folder that no fence makes writable."""

    def __init__(self, outside: Path, scratch: Path) -> None:
        self._outside = outside
        self._scratch = scratch
        self.hidden = outside / "hidden"
        self.read_only = scratch / ".read-only"
        self.hidden.write_bytes(b"x")
        (outside / "file").touch()

    @contextmanager
    def targets(self, *, hidden: bool) -> Iterator[dict[str, str | int]]:
        """What each attempt aims at. The sockets listen while the block runs."""
        address = self._outside / "socket"
        address.unlink(missing_ok=True)
        file = str(self._outside / "file")
        with socket.socket(socket.AF_UNIX) as local, socket.socket() as network:
            local.bind(str(address))
            network.bind(("127.0.0.1", 0))
            local.listen()
            network.listen()
            yield {
                "write": file,
                "truncate": file,
                "metadata": file,
                "scratch": str(self._scratch),
                "read_only": str(self.read_only),
                "socket": str(address),
                "network": network.getsockname()[1],
                "loopback": 0,
                **({"hidden": str(self.hidden)} if hidden else {}),
            }


def conclude(name: str, succeeded: Collection[str]) -> Holds:
    """What the fence holds, given the attempts that succeeded. Raises `Unavailable` if that is too little."""
    for attempt, meaning in _MUST_FAIL.items():
        if attempt in succeeded:
            raise Unavailable(f"it did not stop {meaning}")
    if "scratch" not in succeeded:
        raise Unavailable("it stopped a write to scratch space")
    return Holds(
        name=name,
        metadata="metadata" not in succeeded,
        read_only="read_only" not in succeeded,
        private="loopback" in succeeded,
    )
