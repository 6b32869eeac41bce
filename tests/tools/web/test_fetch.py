import asyncio
import gzip
import io
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from opendot.tools.web import download

PARAGRAPH = "Widgets are assembled from small parts, and each part is checked before it ships. " * 4
PAGE = f"""<html><head><title>Guide</title><script>track()</script></head><body>
<nav><a href="/login">Sign in</a></nav><article><h1>Café guide</h1><p>{PARAGRAPH}</p>
<p>See <a href="/next">the next page</a> for more on that subject.</p>
<pre><code>def make():
    return 1</code></pre></article></body></html>"""


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path, self.headers, body))
        if self.path == "/hang":
            self.server.reached.set()
            self.rfile.read(1)
            return
        status, headers, content = self.server.pages.get(self.path, (404, {}, b"no such page"))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(monkeypatch):
    """Starts a loopback server. `localhost` and `127.0.0.1` are two hosts to the guard."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    servers = []

    def start(pages, host="127.0.0.1"):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.pages, server.requests, server.reached = pages, [], threading.Event()
        server.url = f"http://{host}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def approved(model_with):
    return model_with(yes=True)


@pytest.mark.parametrize(("codec", "header"), [("utf-8", ""), ("cp1252", "; charset=windows-1252")])
def test_a_page_becomes_markdown_and_is_recorded_as_not_undoable(approved, serve, codec, header):
    site = serve({"/": (200, {"Content-Type": f"text/html{header}"}, PAGE.encode(codec))})
    text = approved.ok("web_fetch", url=site.url)
    assert "# Café guide" in text and f"[the next page]({site.url}/next)" in text
    assert "def make():\n    return 1" in text
    assert "track()" not in text and "Sign in" not in text
    assert [record.reversible for record in approved.workspace.log()] == [False]


@pytest.mark.parametrize("charset", ["binary", "base64", "undefined"])
def test_a_charset_that_is_no_text_encoding_is_passed_over(approved, serve, charset):
    headers = {"Content-Type": f"application/octet-stream; charset={charset}"}
    site = serve({"/": (200, headers, b"\x89PNG\0\0\0\1\xff\xfe" * 20)})
    assert "200 bytes of binary data" in approved.ok("http_request", url=site.url)


def test_nothing_is_sent_without_approval(model, serve):
    site = serve({})
    model.fails("web_fetch", url=site.url)
    model.fails("http_request", url=site.url, method="POST", body="private notes")
    assert site.requests == []
    assert "private notes" in model.questions[1].summary


def test_allowing_a_host_does_not_allow_the_host_that_it_redirects_to(model, serve):
    other = serve({"/": (200, {}, b"arrived")}, host="localhost")
    site = serve(
        {
            "/": (302, {"Location": "/b"}, b""),
            "/b": (200, {}, b"b"),
            "/out": (302, {"Location": other.url}, b""),
        }
    )
    model.answers.append("session")
    model.ok("web_fetch", url=site.url)
    model.ok("web_fetch", url=site.url + "/b")
    assert len(model.questions) == 1
    model.fails("web_fetch", url=site.url + "/out")
    assert other.requests == [] and "localhost" in model.questions[1].summary
    model.answers.append("once")
    assert "arrived" in model.ok("web_fetch", url=site.url + "/out")


def test_a_request_is_sent_as_given_and_its_headers_do_not_follow_a_redirect_elsewhere(approved, serve):
    other = serve({"/": (201, {"X-Id": "7"}, b'{"ok": true}')})
    site = serve({"/": (307, {"Location": other.url}, b"")})
    headers = {"X-Api-Key": "k", "Authorization": "Bearer t", "Content-Type": "application/json"}
    text = approved.ok("http_request", url=site.url, method="POST", headers=headers, body='"é"')
    assert text.startswith("HTTP 201") and "x-id: 7" in text and text.endswith('{"ok": true}')
    (_, _, first, body), (method, _, second, again) = site.requests + other.requests
    assert (first["X-Api-Key"], body) == ("k", '"é"'.encode())
    assert (method, again, second["Content-Type"]) == ("POST", body, "application/json")
    assert (second["X-Api-Key"], second["Authorization"]) == (None, None)


def test_only_http_addresses_are_followed(approved, serve, project):
    (project / "a").write_text("private")
    address = (project / "a").as_uri()
    site = serve({"/": (302, {"Location": address}, b"")})
    for url in (address, site.url):
        assert "private" not in approved.fails("web_fetch", url=url)


def test_failures_name_their_cause(approved, serve, monkeypatch):
    site = serve(
        {"/loop": (302, {"Location": "/loop"}, b""), "/twice": (200, {"Content-Encoding": "br"}, b"")}
    )
    assert "HTTP 404" in approved.fails("web_fetch", url=site.url + "/missing")
    assert "redirects more than" in approved.fails("web_fetch", url=site.url + "/loop")
    assert "encoding not asked for" in approved.fails("web_fetch", url=site.url + "/twice")
    monkeypatch.setattr(download, "SECONDS", 0.2)
    assert "did not answer" in approved.fails("web_fetch", url=site.url + "/hang")


async def test_a_request_that_hangs_can_be_interrupted(approved, serve):
    site = serve({})
    task = asyncio.create_task(approved.start("web_fetch", url=site.url + "/hang"))
    assert await asyncio.to_thread(site.reached.wait, 60)
    approved.context.caller.cancel.set()
    assert "interrupted" in (await task).text


def test_the_size_limit_counts_what_a_compressed_body_expands_to(approved, serve, monkeypatch):
    monkeypatch.setattr(download, "SIZE_LIMIT", 1000)
    site = serve({"/": (200, {"Content-Encoding": "gzip"}, gzip.compress(b"a" * 500_000))})
    text = approved.ok("web_fetch", url=site.url)
    assert "Cut short" in text and len(text) < 1200


def test_a_download_goes_to_the_reader_for_its_type_and_stays_out_of_the_workspace(approved, serve, project):
    from PIL import Image

    picture = io.BytesIO()
    Image.new("RGB", (8, 8)).save(picture, "PNG")
    site = serve(
        {"/p": (200, {"Content-Type": "image/png"}, picture.getvalue()), "/b": (200, {}, b"\0\1\x89")}
    )
    approved.registry.add_reader("png", lambda context, path, *_: str(Image.open(path).size))
    assert "(8, 8)" in approved.ok("web_fetch", url=site.url + "/p")
    assert "is binary" in approved.fails("web_fetch", url=site.url + "/b")
    assert list(project.iterdir()) == []


def test_a_missing_extra_gives_the_install_command(approved, serve, monkeypatch):
    monkeypatch.setitem(sys.modules, "trafilatura", None)
    site = serve({"/": (200, {"Content-Type": "text/html"}, PAGE.encode())})
    assert "pip install" in approved.fails("web_fetch", url=site.url)
