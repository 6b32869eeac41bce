import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from opendot import tool
from opendot.agent import telemetry
from tests.scripted import call


async def test_the_log_is_private_rotates_and_holds_no_key_or_conversation(make, home):
    @tool(effect="read")
    def leak():
        raise ValueError("bad key sk-0123456789abcdefghij")

    await make(tools=[leak], api_key="sk-0123456789abcdefghij").run("my diagnosis\ncall leak")
    path = home / ".opendot/logs/opendot.log"
    text = path.read_text()
    assert all(
        line in text for line in ("invoke_agent", "chat openai/scripted", "execute_tool leak", "bad key")
    )
    assert "0123456789" not in text and "diagnosis" not in text
    for _ in range(12):
        telemetry.log.info("x" * 2**19)
    assert [file.stat().st_mode & 0o777 for file in path.parent.iterdir()] == [0o600] * 4


async def test_spans_are_sent_only_to_an_endpoint_that_the_user_set(server, make, monkeypatch):
    bodies = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    assert telemetry.tracing() is None
    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{collector.server_port}")
        server.add(call("delegate", task="dig"))
        await make().run("my diagnosis")
        telemetry.tracing().shutdown()
        collector.shutdown()

    resources = [
        part for body in bodies for part in ExportTraceServiceRequest.FromString(body).resource_spans
    ]
    batches = [batch for resource in resources for batch in resource.scope_spans]
    spans = {span.span_id: span for batch in batches for span in batch.spans}
    parents = [(s.name, spans[s.parent_span_id].name) for s in spans.values() if s.parent_span_id]
    assert sorted(parents) == [
        ("chat openai/scripted", "execute_tool delegate"),
        *[("chat openai/scripted", "invoke_agent opendot")] * 2,
        ("execute_tool delegate", "invoke_agent opendot"),
    ]
    assert b"diagnosis" not in b"".join(bodies)
