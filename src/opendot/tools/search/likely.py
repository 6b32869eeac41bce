"""Which files to index first, when an answer cannot wait for all of them."""

import math
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from opendot.errors import OpendotError
from opendot.tools.files.text import open_regular
from opendot.tools.search.ranking import stems
from opendot.tools.threads import stop_if

_SECONDS = 20.0
_USUAL_SIZE = 10_000


def likelihoods(
    query: str, root: Path, files: Iterable[tuple[str, int]], cancel: threading.Event
) -> list[float]:
    """For relative paths with their sizes, BM25 of whole files. It stops after `_SECONDS`, and the rest go by name.

    It counts bytes and not words, which is about ten times quicker than indexing.
    """
    wanted, deadline = stems(query), time.monotonic() + _SECONDS
    weights: list[list[float]] = []
    for path, size in files:
        stop_if(cancel, "search")
        text, name = b"", path.lower().encode(errors="replace")
        if size and time.monotonic() < deadline:
            with suppress(OSError, OpendotError), open_regular(f"{root}/{path}") as file:
                text = file.read(size).lower()
        counts = (text.count(stem) + 10 * name.count(stem) for stem in wanted)
        weights.append([count / (count + 1 + size / _USUAL_SIZE) for count in counts])
    rarity = [
        math.log((len(weights) + 1) / (sum(map(bool, each)) + 0.5)) for each in zip(*weights, strict=True)
    ]
    return [sum(weight * rare for weight, rare in zip(each, rarity, strict=True)) for each in weights]
