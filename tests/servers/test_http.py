import os
import re
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

from opendot import Agent, Workspace, tool
from opendot.errors import UsageError
from opendot.history import selection
from opendot.servers.http import create_app
from tests.scripted import Say, call
from tests.servers.serving import (
    BEARER,
    TOKEN,
    busy,
    descendants,
    escape,
    events_of,
    in_process,
    order,
    program,
    until,
)


def create(http, **options):
    return "/sessions/" + http.post("/sessions", json=options).raise_for_status().json()["id"]


@contextmanager
def sending(http, session, text, **fields):
    with http.stream("POST", f"{session}/messages", json={"text": text, **fields}) as response:
        assert response.status_code == 200, response.read()
        yield events_of(response)


def turn(http, session, text, **fields):
    with sending(http, session, text, **fields) as events:
        return list(events)[-1]


def first(events, kind):
    return next(event for event in events if event["type"] == kind)


def test_a_turn_is_streamed_recorded_and_undone(http, project):
    outcome = turn(http, create(http), order("write", path="a.txt", content="hi\n"))
    assert (outcome["type"], outcome["stop_reason"]) == ("turn_finished", "done")
    [record] = http.get("/log").json()["records"]
    assert (record["session"], record["changes"]) == (
        outcome["session_id"],
        [{"path": "a.txt", "change": "added"}],
    )
    assert "+hi" in http.get("/actions/1").json()["files"][0]["text"]
    assert "-hi" in http.post("/diff").json()["files"][0]["text"]
    assert http.post("/undo").json()["actions"] == [1]
    assert not os.listdir(project)
    http.post("/redo").raise_for_status()
    assert (project / "a.txt").read_text() == "hi\n"


def test_a_conflict_or_a_misspelt_selector_changes_nothing(http, project):
    turn(http, create(http), order("write", path="a.txt", content="model\n"))
    assert http.post("/undo", json={"path": "other.txt"}).status_code == 422
    assert "JSON body" in http.post("/undo?paths=other.txt").json()["hint"]
    assert "application/json" in http.post("/undo", data={"id": "1"}).json()["hint"]
    (project / "a.txt").write_text("user\n")
    assert list(http.post("/diff").json()["conflicts"]) == ["a.txt"]
    refused = http.post("/undo")
    assert (refused.status_code, refused.json()["code"], list(refused.json()["paths"])) == (
        409,
        "conflict",
        ["a.txt"],
    )
    assert (project / "a.txt").read_text() == "user\n"


@pytest.mark.parametrize("choice", ["once", "no"])
def test_a_turn_waits_for_its_approval_and_holds_up_nobody_else(http, project, model, choice):
    session, other, (prompt, outside) = create(http), create(http), escape(project)
    with sending(http, session, prompt) as events:
        approval = first(events, "approval")
        assert http.get(f"{session}/approvals").json() == [approval]
        assert http.post(f"{session}/messages", json={"text": "more"}).json()["code"] == "busy"
        assert turn(http, other, "$ touch b")["actions"]
        answer, path = {"choice": choice, "message": "Not there."}, f"/approvals/{approval['id']}"
        assert [http.post(each + path, json=answer).status_code for each in (other, session, session)] == [
            404,
            204,
            404,
        ]
        assert first(events, "turn_finished")["stop_reason"] == "done"
    assert outside.exists() == (choice == "once")
    assert ("Not there." in model.requests[-1].text) == (choice == "no")


def test_a_client_that_cannot_ask_has_escapes_declined(http, project):
    prompt, outside = escape(project)
    assert turn(http, create(http), prompt, ask=False)["unanswered"]
    assert not outside.exists()


def test_a_turn_can_be_steered_and_cancelled(http, model):
    session = create(http)
    model.add(Say("One", hold=(release := threading.Event())), Say("Two", hold=threading.Event()))
    with sending(http, session, "go") as events:
        first(events, "text_delta")
        assert http.post(f"{session}/steer", json={"text": "faster"}).json() == {"taken": True}
        release.set()
        assert first(events, "steered")["text"] == "faster"
        assert http.post(f"{session}/cancel").json() == {"cancelled": True}
        assert list(events)[-1]["stop_reason"] == "interrupted"
    assert http.post(f"{session}/cancel").json() == {"cancelled": False}


def test_a_client_that_drops_leaves_a_whole_action_and_no_approval(http, project, model):
    session, (prompt, outside) = create(http), escape(project)
    with sending(http, session, "$ touch begun; sleep 600; touch never"):
        until((project / "begun").exists)
    until(lambda: not http.get(session).json()["running"])
    assert [change["path"] for change in http.get("/log").json()["records"][0]["changes"]] == ["begun"]
    model.add(call("shell", command=prompt[2:]))
    with sending(http, session, "now outside") as events:
        approval = first(events, "approval")
    until(lambda: not http.get(session).json()["running"])
    assert http.post(f"{session}/approvals/{approval['id']}", json={"choice": "once"}).status_code == 404
    http.post("/undo").raise_for_status()
    assert not os.listdir(project)
    assert not outside.exists()


def test_an_undo_whose_client_gave_up_waiting_never_happens(http, project, agent, monkeypatch):
    def noted(*args, **kwargs):
        try:
            return undo(*args, **kwargs)
        finally:
            ended.set()

    undo, ended = agent.workspace.undo, threading.Event()
    monkeypatch.setattr(agent.workspace, "undo", noted)
    agent.workspace.write("a.txt", b"")
    with busy(project):
        with pytest.raises(httpx.ReadTimeout):
            http.post("/undo", timeout=httpx.Timeout(60, read=0.2))
        assert ended.wait(60)
    assert sorted(os.listdir(project)) == ["a.txt", "theirs.txt"]


def test_sessions_are_configured_closed_listed_and_loaded_again(http, model):
    session = create(http, persona="teacher", name="Lesson")
    assert http.patch(session, json={"persona": "nobody", "model": "openai/x"}).is_client_error
    assert http.patch(session, json={"plan": True}).json()["model"] == "openai/scripted"
    turn(http, session, "remember the walrus")
    http.post(f"{session}/close").raise_for_status()
    assert [(each["title"], each["open"]) for each in http.get("/sessions").json()] == [("Lesson", False)]
    assert http.get(session[:-2]).status_code == 404
    assert http.get(f"{session}/events").json()[0]["text"] == "remember the walrus"
    assert http.get(session).json()["plan"]
    turn(http, session, "and?")
    assert "walrus" in model.requests[-1].text
    for path, name in [("/models", "openai/scripted"), ("/personas", "teacher"), ("/tools", "shell")]:
        assert name in [each["name"] for each in http.get(path).json()]


def test_plan_mode_outlasts_a_close_with_no_turn_between(http):
    turn(http, session := create(http), "hello")
    http.patch(session, json={"plan": True}).raise_for_status()
    http.post(f"{session}/close").raise_for_status()
    assert http.get(session).json()["plan"]


@pytest.mark.parametrize("options", [{"plan": True}])
def test_looking_at_a_session_through_a_read_only_server_leaves_it_as_it_was(http, project, model):
    with Agent(project, preload=False, **model.options()) as earlier:
        list(earlier.send_sync("hello"))
    saved = earlier.settings.data / "sessions" / f"{earlier.session.id}.jsonl"
    before = saved.read_bytes()
    assert http.get(f"/sessions/{earlier.session.id}").json()["plan"]
    assert saved.read_bytes() == before


def test_a_name_that_is_not_utf8_breaks_no_route(http):
    session = create(http)
    assert (
        turn(http, session, r"$ printf '\xe9' > $'caf\xe9'")["actions"][0]["changes"][0]["path"]
        == r"caf\udce9"
    )
    for method, path in [
        ("GET", f"{session}/events"),
        ("GET", "/log"),
        ("GET", "/actions/1"),
        ("POST", "/undo"),
    ]:
        assert "caf" in http.request(method, path).raise_for_status().text


@pytest.mark.parametrize("options", [{"plan": True}])
def test_no_client_can_leave_the_plan_mode_that_the_server_was_given(http, project):
    with Workspace(project) as workspace:
        workspace.write("a.txt", b"")
    assert http.post("/sessions", json={"plan": False}).status_code == 400
    assert http.post("/undo").status_code == 403


@tool
def page_someone() -> str:
    """Reaches outside."""
    return "paged"


@pytest.mark.parametrize("options", [{"tools": [page_someone], "approve": lambda question: True}])
def test_an_agent_of_the_callers_own_keeps_its_tools_and_its_approver(http):
    assert turn(http, create(http), "call page_someone")["response"] == "Done: paged"


def test_every_route_but_health_needs_the_token(http, url):
    paths = [*http.get("/openapi.json").json()["paths"], "/docs", "/openapi.json", "/elsewhere"]
    with httpx.Client(base_url=url, trust_env=False) as stranger:
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": b"Bearer \xff"}):
            admitted = {
                path
                for path in paths
                for method in ("GET", "POST")
                if stranger.request(method, path, headers=headers).status_code != 401
            }
            assert admitted == {"/health"}
        assert stranger.get("/log", auth=("", TOKEN)).status_code == 401
        page = stranger.get("/docs", auth=("", TOKEN)).text
    assert "POST /sessions/{id}/messages" in page
    assert "<script" not in page


def test_a_strange_host_or_origin_is_refused_and_a_listed_page_is_let_in(http):
    assert http.get("/log", headers={"Host": "rebound.example"}).status_code == 421
    assert http.get("/log", headers={"Host": "localhost:1"}).status_code == 200
    for origin in ("http://localhost:3001", "null", "https://localhost:3000"):
        assert http.post("/sessions", headers={"Origin": origin}).status_code == 403
    assert http.get("/sessions").json() == []
    page = {"Origin": "http://localhost:3000"}
    preflight = {**page, "Authorization": "", "Access-Control-Request-Method": "POST"}
    for reply in (http.options("/agui", headers=preflight), http.get("/log", headers=page)):
        assert (reply.status_code, reply.headers["Access-Control-Allow-Origin"]) == (200, page["Origin"])


def test_a_large_body_is_refused_whether_or_not_it_declares_its_size(http):
    for content in (b" " * 100_001, iter([b" " * 50_001] * 2)):
        assert http.post("/sessions", content=content).status_code == 413


@pytest.mark.parametrize("wrong", [{"token": ""}, {"token": "a b"}, {"token": "t", "origins": ["*"]}])
def test_the_application_cannot_be_made_open_to_all(agent, wrong):
    with pytest.raises(UsageError):
        create_app(agent, **wrong)


def test_ag_ui_is_off_unless_asked_for(agent):
    with in_process(agent) as url:
        assert httpx.get(f"{url}/agui", headers=BEARER, trust_env=False).status_code == 404


def test_the_program_makes_a_token_and_ends_its_turns_when_told_to_stop(project, model):
    with program(project, *model.flags(), token="") as (process, url):
        assert url.startswith("http://127.0.0.1:")
        headers = {
            "Authorization": "Bearer " + re.fullmatch(r"Token: (\S{40,})\n", process.stderr.readline())[1]
        }
        with (
            httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as http,
            sending(http, create(http), "$ touch begun; sleep 600") as events,
        ):
            until((project / "begun").exists)
            process.terminate()
            outcome = list(events)[-1]
        process.wait(60)
    assert (outcome["stop_reason"], len(outcome["actions"])) == ("interrupted", 1)


def test_a_port_that_is_taken_is_named(opendot):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Cannot listen" in opendot("serve", "http", "--port", taken.getsockname()[1], status=1).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="counts through /proc")
def test_fifty_sessions_at_once_keep_the_ledger_whole_and_leak_nothing(project, model):
    def work(name):
        session = create(http)
        together.wait(120)
        outcome = turn(
            http, session, f"$ echo {name} > {name}.sh\n" + order("write", path=f"{name}.txt", content=name)
        )
        http.post(f"{session}/close").raise_for_status()
        return outcome["session_id"], name

    def held():
        """Connections are left out while they linger in a pool, but not once the other side has closed them."""
        with open("/proc/net/tcp") as table:
            alive = {f"socket:[{row[9]}]" for row in map(str.split, table) if row[3] == "01"}
        folder = f"/proc/{process.pid}/fd"
        files = [os.path.basename(os.path.realpath(f"{folder}/{name}")) for name in os.listdir(folder)]
        return len(descendants(process.pid)), sum(name not in alive for name in files)

    together, owners, counts = threading.Barrier(50), {}, []
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
    with (
        program(project, *model.flags()) as (process, url),
        httpx.Client(base_url=url, headers=BEARER, timeout=240, limits=limits, trust_env=False) as http,
        ThreadPoolExecutor(50) as pool,
    ):
        for wave in "ab":
            owners |= pool.map(work, [f"{wave}{number}" for number in range(50)])
            counts.append(held())
        until(lambda: all(now <= before for now, before in zip(held(), counts[0], strict=True)))
        records = http.get("/log", params={"all": True, "last": 1000}).json()["records"]
        assert [record["id"] for record in records] == list(range(1, 201))
        for record in records:
            name = owners[record["session"]] + (".sh" if record["kind"] == "shell" else ".txt")
            assert record["changes"] == [{"path": name, "change": "added"}]
        assert len(os.listdir(project)) == 200
        http.post("/undo", json={"id": 1}).raise_for_status()
        assert not os.listdir(project)


def test_odd_json_is_never_a_server_error(http):
    turn(http, session := create(http), "$ touch a")
    for text in (r'"\ud800"', r'"\u0000"', "NaN", "9" * 5000, "[" * 600 + "]" * 600, "[" * 9000):
        said = f'{{"id": {text}, "role": "user", "content": {text}}}'
        for method, path, body in [
            ("POST", "/sessions", f'{{"name": {text}}}'),
            ("PATCH", session, f'{{"persona": {text}}}'),
            ("POST", f"{session}/messages", f'{{"text": {text}, "context": {text}}}'),
            ("POST", f"{session}/steer", f'{{"text": {text}}}'),
            ("PATCH", session, f'{{"model": {text}}}'),
            ("POST", "/undo", f'{{"session": {text}}}'),
            ("POST", "/diff", f'{{"paths": [{text}]}}'),
            ("POST", "/agui", f'{{"threadId": "t", "runId": "r", "messages": [], "state": {{"a": {text}}}}}'),
            ("POST", "/agui", f'{{"threadId": {text}, "runId": {text}, "messages": [{said}]}}'),
        ]:
            reply = http.request(method, path, content=body, headers={"Content-Type": "application/json"})
            assert reply.status_code < 500, (path, text[:20])
    http.get("/sessions").raise_for_status()


def test_an_undo_names_the_files_that_the_user_may_have_saved_during_the_command(http, project, monkeypatch):
    monkeypatch.setattr(selection, "A_WHILE", 0)
    (project / "a.txt").write_text("old")
    turn(http, create(http), "$ echo new > a.txt")
    assert "a.txt changed while a long command ran" in http.post("/undo").json()["notes"][-1]
    http.post("/redo").raise_for_status()
    assert (project / "a.txt").read_text() == "new\n"
