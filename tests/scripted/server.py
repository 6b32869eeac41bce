"""The HTTP side: takes requests, keeps them, and plays the next step."""

import itertools
import json
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socket import socket

from tests.scripted.formats import BY_PATH, END_OF_CONTENT, Malformed
from tests.scripted.script import Call, Fail, Received, Say, Step, obey

MODELS = {
    "openai": "openai/scripted",
    "anthropic": "anthropic/claude-sonnet-4-6",
    "ollama": "ollama/scripted",
}
_reserved: list[socket] = []


def closed_port_url() -> str:
    """A loopback URL that refuses connections, on a port that this process holds."""
    if not _reserved:
        _reserved.append(socket())
        _reserved[0].bind(("127.0.0.1", 0))
    return f"http://127.0.0.1:{_reserved[0].getsockname()[1]}"


class ScriptedServer:
    """`script` is the steps in order, or one function for every request.

    A request of more than `window` tokens is refused as too long. Requests for a summary get `summary`, and
    use no step. `format` only chooses what `flags()` and `options()` name: all formats are always served.
    """

    def __init__(
        self,
        script: Iterable[Step] | Callable[[Received], Step] = obey,
        *,
        format: str = "openai",
        window: int | None = None,
        summary: Step = "The story so far.",
        port: int = 0,
    ) -> None:
        self.requests: list[Received] = []
        self.rejected: list[str] = []
        self.format, self.window, self.summary = format, window, summary
        self._always = script if callable(script) else None
        self._steps = deque(() if callable(script) else script)
        self._ids = itertools.count(1)
        self._closing = threading.Event()
        self._http = _Http(("127.0.0.1", port), _Handler)
        self._http.scripted = self
        self.origin = f"http://127.0.0.1:{self._http.server_port}"

    @property
    def model(self) -> str:
        return MODELS[self.format]

    @property
    def url(self) -> str:
        return self.origin + ("/v1" if self.format == "openai" else "")

    def __enter__(self) -> "ScriptedServer":
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, kind, *_) -> None:
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()
        assert kind or not self.rejected, self.rejected

    def add(self, *steps: Step) -> None:
        """Queues more steps. They come before a script that is a function."""
        self._steps.extend(steps)

    def flags(self) -> list[str]:
        return ["--model", self.model, "--api-base", self.url]

    def options(self) -> dict[str, str]:
        return {"model": self.model, "api_base": self.url}

    def _next(self, request: Received) -> Say | Fail:
        if request.is_compaction:
            step = self.summary
        else:
            try:
                step = self._steps.popleft()
            except IndexError:
                step = self._always or Fail(400, "The script has no more steps")
        while callable(step):
            step = step(request)
        if isinstance(step, Fail):
            return step
        say = Say(step) if isinstance(step, str) else Say(calls=[step]) if isinstance(step, Call) else step
        calls = [call if call.id else replace(call, id=f"call_{next(self._ids)}") for call in say.calls]
        return replace(say, calls=calls)


class _Http(ThreadingHTTPServer):
    request_queue_size = 256
    scripted: ScriptedServer


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Http

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):  # an interrupted client hangs up
            super().handle()

    def do_GET(self):
        if self.path.endswith("/models"):
            self._send(200, {"object": "list", "data": [{"id": "scripted", "object": "model"}]})
        elif self.path == "/api/tags":
            self._send(200, {"models": [{"name": "nomic-embed-text"}, {"name": "scripted"}]})
        else:
            self._send(404, {"error": "not found"})

    def do_POST(self):
        arrived, scripted = time.time(), self.server.scripted
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        format = next((f for end, f in BY_PATH.items() if self.path.partition("?")[0].endswith(end)), None)
        if format is None:
            return self._send(404, {"error": {"message": f"No route {self.path}"}})
        try:
            headers = {name.lower(): value for name, value in self.headers.items()}
            request = Received(*format.read(body), body, headers, arrived)
        except (Malformed, KeyError, TypeError, ValueError) as problem:
            scripted.rejected.append(repr(problem))
            return self._send(400, format.error(400, f"Malformed conversation: {problem!r}"))
        scripted.requests.append(request)
        if scripted.window and request.tokens > scripted.window:
            return self._send(400, format.error(400, format.overflow(request.tokens, scripted.window)))
        step = scripted._next(request)
        if isinstance(step, Fail):
            return self._send(step.status, format.error(step.status, step.message), step.retry_after)
        written = len(step.text + step.reasoning) + sum(len(call.arguments) for call in step.calls)
        usage = step.usage or (request.tokens, written // 4 + 1)
        self._stream(step, format.content_type, format.stream(step, body["model"], usage))

    def _send(self, status, data, retry_after=None):
        payload = json.dumps(data).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(payload)))
        if retry_after is not None:
            self.send_header("Retry-After", str(retry_after))
        self.end_headers()
        self.wfile.write(payload)

    def _stream(self, say, content_type, chunks):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in chunks:
            if chunk != END_OF_CONTENT:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
                time.sleep(say.delay)
                continue
            while say.hold and not say.hold.wait(0.02) and not self.server.scripted._closing.is_set():
                pass
            if say.drop == "reset":
                self.close_connection = True
                return
            if say.drop == "eof":
                break
        self.wfile.write(b"0\r\n\r\n")
