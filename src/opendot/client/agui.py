"""A conversation over AG-UI, with tools that run in the caller's own process."""

import json
import uuid
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from contextlib import aclosing
from typing import Any, Self

import msgspec

from opendot.client import values
from opendot.client.client import limit
from opendot.client.errors import ConnectionFailed, ProtocolError, SessionError
from opendot.client.program import StrPath
from opendot.client.values import Approval, Approver, parsed
from opendot.tools.extras import require
from opendot.tools.schema import Signature
from opendot.tools.tool import Context

Json = dict[str, Any]


class AguiThread:
    """`tools` are typed functions, sync or async, that the model can call. `state` follows the server's."""

    def __init__(
        self,
        url: str,
        token: str | None = None,
        *,
        tools: Iterable[Callable[..., Any]] = (),
        approve: Approver | None = None,
        ca_file: StrPath | None = None,
    ) -> None:
        from opendot.client.http import HttpLink

        self._patching = require("jsonpatch", "server")
        self._link = HttpLink(url, token, ca_file)
        self._tools = {
            function.__name__: (function, Signature(function, injected=Context)) for function in tools
        }
        self.id, self.approve = str(uuid.uuid4()), approve
        self.state: Json = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._link.close()

    async def send(
        self, text: str, *, context: Mapping[str, str] | None = None
    ) -> AsyncGenerator[Json, None]:
        """One turn, as the AG-UI events of all its runs. Tool calls and interrupts are answered on the way."""
        news: Json | None = {"messages": [{"id": str(uuid.uuid4()), "role": "user", "content": text}]}
        calls: dict[str, tuple[str, str]] = {}
        while news:
            last: Json = {}
            async with aclosing(self._link.stream("/agui", self._input(news, context or {}))) as events:
                async for last in events:
                    self._note(last, calls)
                    yield last
            if last.get("type") == "RUN_ERROR":
                raise SessionError(last.get("message", ""), code=last.get("code", "failed"))
            if last.get("type") != "RUN_FINISHED":
                raise ConnectionFailed("The stream ended in the middle of a run.")
            news = await self._answers(last.get("outcome") or {}, calls)

    async def ask(
        self, text: str, *, context: Mapping[str, str] | None = None, timeout: float | None = None
    ) -> str:
        """The last thing that the agent said."""
        said: list[str] = []
        async with limit(timeout, "The turn"), aclosing(self.send(text, context=context)) as events:
            async for event in events:
                match event:
                    case {"type": "TEXT_MESSAGE_START"}:
                        said.clear()
                    case {"type": "TEXT_MESSAGE_CONTENT", "delta": str(delta)}:
                        said.append(delta)
                    case {"outcome": {"type": "cancelled"}}:
                        raise SessionError("Interrupted.", code="interrupted")
        return "".join(said)

    def _input(self, news: Json, context: Mapping[str, str]) -> Json:
        return {
            "threadId": self.id,
            "runId": str(uuid.uuid4()),
            "state": self.state,
            "context": [{"description": name, "value": value} for name, value in context.items()],
            "tools": [
                {"name": name, "description": signature.description, "parameters": signature.schema}
                for name, (_, signature) in self._tools.items()
            ],
            "messages": [],
            **news,
        }

    def _note(self, event: Json, calls: dict[str, tuple[str, str]]) -> None:
        match event:
            case {"type": "STATE_SNAPSHOT", "snapshot": dict(snapshot)}:
                self.state = snapshot
            case {"type": "STATE_DELTA", "delta": list(delta)}:
                self.state = self._patching.apply_patch(self.state, delta)
            case {"type": "TOOL_CALL_START", "toolCallId": str(id), "toolCallName": str(name)}:
                calls[id] = name, ""
            case {"type": "TOOL_CALL_ARGS", "toolCallId": str(id), "delta": str(delta)} if id in calls:
                calls[id] = calls[id][0], calls[id][1] + delta

    async def _answers(self, outcome: Json, calls: dict[str, tuple[str, str]]) -> Json | None:
        resume = []
        for interrupt in outcome.get("interrupts", ()):
            approval = parsed(interrupt.get("metadata", {}).get("opendot"), Approval)
            payload = msgspec.to_builtins(await values.decide(self.approve, approval))
            resume.append({"interruptId": approval.id, "status": "resolved", "payload": payload})
        messages = [await self._result(id, calls) for id in outcome.get("pendingToolCallIds", ())]
        return {"resume": resume, "messages": messages} if resume or messages else None

    async def _result(self, id: str, calls: dict[str, tuple[str, str]]) -> Json:
        name, arguments = calls.get(id, ("", ""))
        if name not in self._tools:
            raise ProtocolError("The server waits for a tool that this client did not offer.")
        function, signature = self._tools[name]
        message = {"id": str(uuid.uuid4()), "role": "tool", "toolCallId": id, "content": ""}
        try:
            value = await values.called(function, **signature.parse(json.loads(arguments)))
        except Exception as error:  # the model is told, and can try another way
            return {**message, "error": f"{type(error).__name__}: {error}"}
        return {
            **message,
            "content": value if isinstance(value, str) else msgspec.json.encode(value, enc_hook=str).decode(),
        }
