"""The messages between opendot and a keeper.

Each request has a socket of its own, its line, which is handed over the channel with any other descriptors.
Requests are marshalled. Replies come from inside the fence, so they are only ever lines of plain text.
"""

import _socket
import marshal
import os
import sys

_INT = 4


def send(channel: _socket.socket, request: object, descriptors: tuple[int, ...] = ()) -> _socket.socket:
    """Sends a request, and returns the line on which it will be answered. Safe from any thread."""
    ours, theirs = _socket.socketpair()
    try:
        packed = b"".join(fd.to_bytes(_INT, sys.byteorder) for fd in (theirs.fileno(), *descriptors))
        body = marshal.dumps(request)  # type: ignore[arg-type]
        channel.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, packed)])
        theirs.close()
        ours.sendall(body)
        ours.shutdown(_socket.SHUT_WR)
    except BaseException:
        theirs.close()
        ours.close()
        raise
    return ours


def receive(channel: _socket.socket) -> tuple[bytes, list[int]] | None:
    """The next request and its descriptors, of which the first is the line. None once opendot is gone."""
    mark, extras, _, _ = channel.recvmsg(1, _socket.CMSG_SPACE(4 * _INT))
    if not mark:
        return None
    descriptors = memoryview(extras[0][2]).cast("i").tolist()
    for fd in descriptors:
        os.set_inheritable(fd, False)
    with open(descriptors[0], "rb", closefd=False) as line:
        return line.read(), descriptors


def reply(line: int, answer: object) -> None:
    try:
        os.write(line, f"{answer}\n".encode(errors="replace"))
    except OSError:
        return  # Nobody waits for it any more.


def read_reply(line: _socket.socket) -> str | None:
    """The next reply and not a byte more, or None if the keeper is gone."""
    try:
        waiting = line.recv(1024, _socket.MSG_PEEK)
        return line.recv(waiting.find(b"\n") + 1 or 1024).decode(errors="replace")[:-1] if waiting else None
    except ConnectionError:
        return None
