import json
import subprocess
import threading
from urllib.parse import urlsplit

import anyio
import pytest
from starlette.requests import Request
from starlette.responses import JSONResponse

from opendot.connectors import Server
from opendot.errors import Cancelled
from opendot.workspace.caller import Caller
from tests.connectors.servers import eventually, http_server, needs, stdio_server


def before_2026(app):
    """A gate that makes the server one with a handshake and sessions, as most are."""

    async def gated(scope, receive, send):
        modern = scope["type"] == "http" and Request(scope).headers.get("mcp-method") == "server/discover"
        await (JSONResponse({}, 400) if modern else app)(scope, receive, send)

    return gated


@pytest.fixture(params=["stdio", "http", "http before 2026", "sse"])
def server(request):
    if request.param == "stdio":
        yield stdio_server("shop")
        return
    transport = request.param.split()[0]
    with http_server(transport, gate=before_2026 if "2026" in request.param else None) as url:
        yield Server(name="shop", url=url, transport=transport)


@needs("mcp-server-git")
def test_the_git_server_commits_in_the_workspace(start, call, project):
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    (project / "notes.txt").write_text("hello\n")
    start(Server(name="git", command="mcp-server-git", args=("--repository", ".")))

    assert "notes.txt" in call("mcp__git__git_status", repo_path=str(project)).text
    call("mcp__git__git_add", repo_path=str(project), files=["notes.txt"])
    call("mcp__git__git_commit", repo_path=str(project), message="Add notes")

    assert subprocess.check_output(["git", "log", "--format=%s"], cwd=project, text=True) == "Add notes\n"


@needs("mcp-server-filesystem")
def test_the_filesystem_server_writes_reads_and_refuses(start, call, project):
    start(Server(name="files", command="mcp-server-filesystem", args=(str(project),)))

    call("mcp__files__write_file", path=str(project / "é.txt"), content="déjà vu\n")

    assert (project / "é.txt").read_text() == "déjà vu\n"
    assert call("mcp__files__read_text_file", path=str(project / "é.txt")).text == "déjà vu\n"
    assert call("mcp__files__read_text_file", path=str(project / "missing.txt")).error


def test_text_images_and_errors_arrive_over_each_transport(server, start, call, registry):
    start(server)

    assert registry.tools["mcp__shop__echo"].parameters["required"] == ["text"]
    assert call("mcp__shop__echo", text="héllo").text == "héllo"
    assert call("mcp__shop__echo", text="ab", times=2**20).text == "ab" * 2**20
    (image,) = call("mcp__shop__picture", {"vision": True}).attachments
    assert image.media_type == "image/png" and image.data.startswith(b"\x89PNG")
    unseen = call("mcp__shop__picture")
    assert not unseen.attachments and "A red square.\n[image/png" in unseen.text
    refused, protested = call("mcp__shop__refuse"), call("mcp__shop__protest")
    assert (refused.error, refused.text) == (True, "The shelf is empty.")
    assert (protested.error, protested.text) == (True, "No such shelf.")
    assert registry.take_notices() == []


def test_the_registry_follows_a_server_that_changes_its_tools(server, start, call, registry):
    start(server)

    call("mcp__shop__swap", old="echo", new="shout")

    eventually(lambda: "mcp__shop__echo" not in registry.tools)
    assert call("mcp__shop__shout").text == "shout"


def test_an_interrupted_call_is_cancelled_at_the_server_which_stays_usable(server, start, call, tmp_path):
    start(server)
    cancel, progress = threading.Event(), []
    context = {
        "caller": Caller(cancel=cancel),
        "on_output": lambda text: (progress.append(text), cancel.set()),
    }

    with pytest.raises(Cancelled, match="may have taken effect"):
        call("mcp__shop__hang", context, mark=str(tmp_path / "cancelled"))

    assert progress == ["Working on it\n"]
    eventually((tmp_path / "cancelled").exists)
    assert call("mcp__shop__echo", text="still here").text == "still here"


def test_a_call_that_never_answers_times_out(start, call, tmp_path):
    start(stdio_server("shop", tool_timeout=0.2))

    result = call("mcp__shop__hang", mark=str(tmp_path / "mark"))

    assert result.error and "did not answer within 0.2 seconds" in result.text


def test_a_url_with_no_type_falls_back_to_sse_and_sends_its_headers(start, call):
    with http_server("sse") as url:
        start(Server(name="shop", url=url, headers={"X-Team": "blue"}))

        assert call("mcp__shop__header", name="x-team").text == "blue"


def test_a_wrong_path_is_named_as_such(start):
    with http_server() as url:
        (status,) = start(Server(name="shop", url=url + "-typo")).status()

    assert (status.state, status.problem) == ("failed", "It answered with HTTP 404. Check its URL.")


def test_a_server_that_crashes_is_restarted_but_the_call_is_not_repeated(start, call, registry, tmp_path):
    connectors = start(stdio_server("shop"))
    first = json.loads(call("mcp__shop__surroundings").text)["pid"]

    crashed = call("mcp__shop__crash", mark=str(tmp_path / "calls"))

    assert crashed.error and "may have taken effect" in crashed.text
    eventually(lambda: connectors.status()[0].state == "failed")
    (notice,) = eventually(registry.take_notices)
    assert "exited with status 7" in notice
    assert json.loads(call("mcp__shop__surroundings").text)["pid"] != first
    assert (tmp_path / "calls").read_text() == "called\n"


@pytest.mark.parametrize(("transport", "gate"), [("http", before_2026), ("http", None), ("sse", None)])
def test_calls_go_on_after_a_remote_server_restarts(transport, gate, start, call):
    with http_server(transport, gate=gate) as url:
        connectors = start(Server(name="shop", url=url, transport=transport))
    if transport == "sse":
        eventually(lambda: connectors.status()[0].state == "failed")

    with http_server(transport, gate=gate, port=urlsplit(url).port):
        assert call("mcp__shop__echo", text="again").text == "again"


def test_closing_ends_the_session_even_if_the_server_never_answers_that(start):
    ended = threading.Event()

    def gate(app):
        async def gated(scope, receive, send):
            if scope.get("method") == "DELETE":
                ended.set()
                await anyio.sleep_forever()
            await app(scope, receive, send)

        return before_2026(gated)

    with http_server(gate=gate) as url:
        start(Server(name="shop", url=url)).close()

        eventually(ended.is_set)
