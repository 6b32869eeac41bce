"""What a client needs of a way to reach opendot."""

import logging
from collections.abc import AsyncGenerator
from typing import Any, Protocol

from opendot.agent.events import Event
from opendot.client.values import Approval, Decision

log = logging.getLogger("opendot.client")

GRACE_SECONDS = 10.0
"""How long an interrupted opendot gets to finish a change and record it."""


class Link(Protocol):
    async def call(self, name: str, session: str | None, fields: dict[str, Any]) -> object:
        """`name` is one of the table in `http.py`. The answer is in the shape that the HTTP API gives it."""

    def turn(
        self, session: str, text: str, context: str, *, ask: bool
    ) -> AsyncGenerator[Event | Approval, None]:
        """Closing it interrupts the turn."""

    async def answer(self, session: str, approval: Approval, decision: Decision) -> None: ...

    async def close(self) -> None: ...
