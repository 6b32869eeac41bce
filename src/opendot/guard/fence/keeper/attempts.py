"""The inner half of the probe. Each attempt raises OSError when the fence stops it."""

import _socket
import os


def _write(path: str) -> None:
    os.close(os.open(path, os.O_WRONLY))


def _create(folder: str) -> None:
    path = f"{folder}/.probe-{os.urandom(8).hex()}"
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL))
    os.unlink(path)


def _read(path: str) -> None:
    os.close(os.open(path, os.O_RDONLY))


def _truncate(path: str) -> None:
    os.truncate(path, 0)


def _connect(address: str | int) -> None:
    client = _socket.socket(_socket.AF_UNIX if isinstance(address, str) else _socket.AF_INET)
    try:
        client.settimeout(2)
        # An address in bytes spares loading the IDNA codec.
        client.connect(address if isinstance(address, str) else (b"127.0.0.1", address))
    finally:
        client.close()


def _serve_and_connect(port: int) -> None:
    server = _socket.socket()
    try:
        server.bind((b"127.0.0.1", port))
        server.listen()
        _connect(server.getsockname()[1])
    finally:
        server.close()


_ATTEMPTS = {
    "write": _write,
    "truncate": _truncate,
    "metadata": os.utime,
    "hidden": _read,
    "scratch": _create,
    "read_only": _create,
    "socket": _connect,
    "network": _connect,
    "loopback": _serve_and_connect,
}


def succeeded(targets: dict[str, str | int]) -> list[str]:
    names = []
    for name, target in targets.items():
        try:
            _ATTEMPTS[name](target)  # type: ignore[operator]
        except OSError:
            continue
        names.append(name)
    return names
