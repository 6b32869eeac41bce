"""What a client needs of a way to reach opendot."""

import logging
from collections.abc import AsyncGenerator
from typing import Any, Protocol

from opendot.agent.events import Event
from opendot.client.values import Approval, Decision, T

log = logging.getLogger("opendot.client")

GRACE_SECONDS = 10.0
"""How long an interrupted opendot gets to finish a change and record it."""


class Link(Protocol):
    async def call(self, kind: type[T], name: str, session: str | None, fields: dict[str, Any]) -> T:
        """`name` is one of the table in `http.py`. `kind` has the shape of the HTTP API's answer."""

    def turn(
        self, session: str, text: str, context: str, *, ask: bool
    ) -> AsyncGenerator[Event | Approval, None]:
        """Closing it interrupts the turn."""

    async def answer(self, session: str, approval: Approval, decision: Decision) -> None: ...

    async def close(self) -> None: ...
