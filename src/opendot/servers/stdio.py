"""The life of a server that another program has started on a pair of pipes."""

import asyncio
import os
import signal
from collections.abc import Awaitable, Callable

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def live(serve: Callable[[], Awaitable[object]], close: Callable[[], Awaitable[object]]) -> None:
    """Serves until the input ends or a signal comes. Either way `close` runs to its end."""

    async def main() -> None:
        signalled = asyncio.Event()
        for number in SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, signalled.set)
        serving, waiting = asyncio.ensure_future(serve()), asyncio.ensure_future(signalled.wait())
        await asyncio.wait([serving, waiting], return_when=asyncio.FIRST_COMPLETED)
        waiting.cancel()
        cut_short = serving.cancel()  # or a request could begin a change while the workspace closes
        await close()
        if cut_short:
            # A thread that reads the input cannot be interrupted, and an exit would wait for it.
            os._exit(130)
        serving.result()

    asyncio.run(main())
