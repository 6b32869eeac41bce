"""Watches processes from outside a fence, where their ids mean nothing: through a FIFO that they hold."""

import os
import time


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


class Lifeline:
    """Every process started after `HOLD` in a command keeps the FIFO open for as long as it lives."""

    HOLD = "exec 9>lifeline; "

    def __init__(self, folder):
        os.mkfifo(folder / "lifeline")
        self._file = open(os.open(folder / "lifeline", os.O_RDONLY | os.O_NONBLOCK), "rb", 0)  # noqa: SIM115

    def held(self):
        return self._file.read(1) is None
