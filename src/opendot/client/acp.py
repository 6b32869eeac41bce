"""Reaching an `opendot serve acp` process of the client's own."""

import asyncio
import os
from collections import deque
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

from acp import PROTOCOL_VERSION, RequestError
from acp.connection import Connection

from opendot.agent.events import Event
from opendot.client.errors import ConnectionFailed, ProtocolError, SessionError
from opendot.client.link import GRACE_SECONDS, log
from opendot.client.values import Approval, Decision, Problem, T, parsed

_INVALID_PARAMS = -32602
_MOST_UNREAD = 256
_Inbox = asyncio.Queue[tuple[object, Any] | None]


class AcpLink:
    """It asks for opendot's own events in place of session updates, so that both links give the same."""

    def __init__(self, program: str, args: Sequence[str], cwd: str, env: Mapping[str, str]) -> None:
        self._command, self._cwd, self._env = [program, "serve", "acp", *args], cwd, env
        self._process: asyncio.subprocess.Process | None = None
        self._started: asyncio.Future[Connection] | None = None
        self._complaints: deque[str] = deque(maxlen=20)
        self._inboxes: dict[str, _Inbox] = {}
        self._answers: dict[str, asyncio.Future[Decision]] = {}
        self._closed = False

    async def call(self, kind: type[T], name: str, session: str | None, fields: dict[str, Any]) -> T:
        return parsed(await self._call(name, session, fields), kind)

    async def _call(self, name: str, session: str | None, fields: dict[str, Any]) -> object:
        place = {"cwd": self._cwd, "mcpServers": []}
        match name:
            case "create":
                session = parsed((await self._request("session/new", place)).get("sessionId"), str)
                try:
                    return await self._call("session", session, fields)
                except SessionError:
                    await self._call("close", session, {})
                    raise
            case "load":
                await self._request("session/resume", {**place, "sessionId": session})
                return await self._call("session", session, {})
            case "list":
                listing = await self._request("session/list", {"cwd": self._cwd})
                found = parsed(listing.get("sessions"), list[dict[str, Any]])
                return [{**each, "id": each.get("sessionId")} for each in found]
            case "close":
                return await self._request("session/close", {"sessionId": session})
            case "cancel":
                with suppress(ConnectionError):
                    await (await self._connection()).send_notification(
                        "session/cancel", {"sessionId": session}
                    )
                return None
        where = {"sessionId": session} if session else {"cwd": self._cwd}
        answer = await self._request(f"_opendot/{name}", {**fields, **where})
        return answer.get(name) if name in ("models", "personas", "tools") else answer

    async def turn(
        self, session: str, text: str, context: str, *, ask: bool
    ) -> AsyncGenerator[Event | Approval, None]:
        if session in self._inboxes:
            raise SessionError(
                "A turn is running in this session.", "Wait for it or cancel it first.", "busy"
            )
        inbox = self._inboxes[session] = _Inbox()
        params = {
            "sessionId": session,
            "prompt": [{"type": "text", "text": text}],
            "_meta": {"opendot": {"events": True, "ask": ask, "context": context}},
        }
        prompting = asyncio.ensure_future(self._request("session/prompt", params))
        prompting.add_done_callback(lambda _: inbox.put_nowait(None))
        try:
            while got := await inbox.get():
                yield parsed(*got)
            prompting.result()
        finally:
            try:
                if not prompting.done() and not self._closed:
                    await self._call("cancel", session, {})
                    await asyncio.wait([prompting], timeout=GRACE_SECONDS)
            finally:
                del self._inboxes[session]
                if not prompting.cancel() and not prompting.cancelled():
                    prompting.exception()  # or asyncio would report it as never seen

    async def answer(self, session: str, approval: Approval, decision: Decision) -> None:
        if (waiting := self._answers.get(approval.id)) and not waiting.done():
            waiting.set_result(decision)

    async def close(self) -> None:
        self._closed = True
        if not self._started:
            return
        if not self._process:
            await asyncio.wait([self._started])
        if process := self._process:
            assert process.stdin
            process.stdin.close()
            for end in (process.terminate, process.kill):
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), GRACE_SECONDS)
                    break
                with suppress(ProcessLookupError):
                    end()
            await process.wait()
            await self._peer.close()
            self._draining.cancel()

    async def _connection(self) -> Connection:
        if self._closed:
            raise ConnectionFailed("This client is closed.")
        self._started = self._started or asyncio.ensure_future(self._start())
        return await asyncio.shield(self._started)

    async def _start(self) -> Connection:
        pipe = asyncio.subprocess.PIPE
        log.debug("starting %s", self._command[0])
        try:
            self._process = process = await asyncio.create_subprocess_exec(
                *self._command,
                cwd=self._cwd,
                env={**os.environ, **self._env},
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                start_new_session=True,  # Ctrl+C is for the caller to handle. The process ends with its input.
            )
        except OSError as error:
            raise ConnectionFailed(f"{self._command[0]} could not be started: {error.strerror}.") from None
        assert process.stdin and process.stderr
        self._draining = asyncio.ensure_future(self._drain(process.stderr))
        self._peer = Connection(self._handle, process.stdin, process.stdout)
        hello = await self._exchange(self._peer, "initialize", {"protocolVersion": PROTOCOL_VERSION})
        if hello.get("protocolVersion") != PROTOCOL_VERSION:
            raise ProtocolError(f"{self._command[0]} speaks another version of ACP.")
        return self._peer

    async def _drain(self, stderr: asyncio.StreamReader) -> None:
        while chunk := await stderr.read(4096):
            self._complaints.append(chunk.decode(errors="replace"))
            log.debug("stderr: %s", self._complaints[-1].rstrip())

    async def _request(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        return await self._exchange(await self._connection(), method, params)

    async def _exchange(self, peer: Connection, method: str, params: dict[str, Any]) -> dict[str, Any]:
        log.debug("-> %s %s", method, params)
        try:
            answer = await peer.send_request(method, params)
        except RequestError as error:
            log.debug("<- %s", error.to_error_obj())
            if isinstance(error.data, dict) and "message" in error.data:
                raise parsed(error.data, Problem).error from None
            if error.code == _INVALID_PARAMS:
                raise SessionError(f"{error}: {error.data}", code="usage") from None
            raise ProtocolError(f"{method} failed: {error}.") from None
        except ConnectionError:
            await asyncio.wait([self._draining], timeout=1)
            raise ConnectionFailed(
                "The opendot process has ended.", "".join(self._complaints).strip()
            ) from None
        log.debug("<- %s", answer)
        return parsed(answer or {}, dict[str, Any])

    async def _handle(self, method: str, params: Any, is_notification: bool) -> object:
        log.debug("<- %s %s", method, params)
        inbox = self._inboxes.get(params.get("sessionId", "")) if isinstance(params, dict) else None
        if is_notification:
            if inbox and method == "_opendot/event":
                event = params.get("event") or {}
                # As in the agent, a flood of output is dropped rather than queued for a slow reader.
                if event.get("type") != "tool_output" or inbox.qsize() < _MOST_UNREAD:
                    inbox.put_nowait((event, cast(Any, Event)))
            return None
        if method != "session/request_permission" or not inbox:
            raise RequestError.method_not_found(method)
        approval = params["_meta"]["opendot"]
        waiting = self._answers[approval["id"]] = asyncio.get_running_loop().create_future()
        inbox.put_nowait((approval, Approval))
        try:
            decision = await waiting
        finally:
            del self._answers[approval["id"]]
        # With no rule to remember, the server offers only once and no.
        choice = "once" if decision.choice != "no" and not approval["rules"] else decision.choice
        return {
            "outcome": {"outcome": "selected", "optionId": choice},
            "_meta": {"message": decision.message},
        }
