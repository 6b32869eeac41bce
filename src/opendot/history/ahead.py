"""Working ahead of a loop on other threads, in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

THREADS = min(4, os.cpu_count() or 1)
_LEAD = 12
_TOO_FEW = 3

T = TypeVar("T")


def ahead(tasks: Iterable[Callable[[], T]]) -> Iterator[T]:
    """The tasks' results, in order. `tasks` itself is iterated on the caller's thread."""
    tasks = iter(tasks)
    first = list(islice(tasks, _LEAD))
    if len(first) <= _TOO_FEW:
        yield from (task() for task in first)
        return
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(THREADS, "opendot-ahead")
    try:
        running = deque(map(pool.submit, first))
        while running:
            running.extend(map(pool.submit, islice(tasks, 1)))
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
