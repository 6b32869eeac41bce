"""Holding off Python's cycle collector, which walks a growing heap again and again and finds nothing."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SELDOM = 10_000_000
_lock = threading.Lock()
_earlier: list[tuple[int, int, int]] = []


@contextmanager
def held_off() -> Iterator[None]:
    """For a block that makes many lasting objects. Blocks on several threads may overlap."""
    with _lock:
        _earlier.append(gc.get_threshold())
        gc.set_threshold(_SELDOM)
    try:
        yield
    finally:
        with _lock:
            gc.set_threshold(*_earlier.pop())
