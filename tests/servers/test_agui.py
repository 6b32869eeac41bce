import json
import os
import uuid

import jsonpatch
import pytest
from ag_ui import core
from pydantic import TypeAdapter

from opendot.servers import runs
from opendot.servers.http.agui import threads
from tests.scripted import Fail, Say, call
from tests.servers.serving import escape, events_of, order, until

EVENT = TypeAdapter(core.Event)
COLOUR = {"name": "colour", "description": "The page's colour", "parameters": {"type": "object"}}


def user(text, id=None):
    return {"id": id or str(uuid.uuid4()), "role": "user", "content": text}


class Page:
    def __init__(self, http, thread="thread"):
        self.http, self.thread, self.state = http, thread, {}

    def body(self, *messages, **fields):
        return {"threadId": self.thread, "runId": "run", "messages": messages, "state": self.state, **fields}

    def run(self, *messages, **fields):
        """The last event. Whatever a run starts, it must end."""
        with self.http.stream("POST", "/agui", json=self.body(*messages, **fields)) as response:
            self.events = list(events_of(response.raise_for_status()))
        for event in self.events:
            EVENT.validate_python(event)
            if event["type"] == "STATE_SNAPSHOT":
                self.state = event["snapshot"]
            elif event["type"] == "STATE_DELTA":
                self.state = jsonpatch.apply_patch(self.state, event["delta"])
        assert self.events[0]["type"] == "RUN_STARTED"
        for kind in ("TEXT_MESSAGE", "TOOL_CALL", "REASONING", "REASONING_MESSAGE"):
            assert len(self.of(f"{kind}_START")) == len(self.of(f"{kind}_END"))
        return self.events[-1]

    def of(self, kind):
        return [event for event in self.events if event["type"] == kind]

    def said(self, kind="TEXT_MESSAGE_CONTENT"):
        return "".join(event["delta"] for event in self.of(kind))

    def resume(self, last, payload, status="resolved"):
        [interrupt] = last["outcome"]["interrupts"]
        return self.run(resume=[{"interruptId": interrupt["id"], "status": status, "payload": payload}])


@pytest.fixture
def page(http):
    return Page(http)


def test_discovery_tells_what_is_supported(http):
    found = core.AgentCapabilities.model_validate(http.get("/agui").json())
    assert found.human_in_the_loop.interrupts
    assert "shell" in [tool.name for tool in found.tools.items]


def test_a_run_shares_todos_subagents_and_the_ledger_and_undoes(page, project, model):
    calls = [call("write_todos", todos=[{"content": "Write"}]), call("delegate", task="Make a.txt")]
    model.add(Say("On it.", calls, reasoning="Hmm"), call("shell", command="touch a.txt"))
    page.state = {"theme": "dark"}
    last = page.run(user("go"), context=[{"description": "Page", "value": "the basket"}])
    assert (last["result"]["stop_reason"], page.said("REASONING_MESSAGE_CONTENT")) == ("done", "Hmm")
    assert "Page: the basket" in model.requests[0].text
    assert '"theme": "dark"' in model.requests[0].text
    assert (page.state["theme"], page.state["todos"][0]["content"]) == ("dark", "Write")
    assert [each["status"] for each in page.state["subagents"].values()] == ["completed"]
    assert [each["state"] for each in page.state["ledger"]] == ["applied"]
    page.run(user("/undo"))
    assert [each["state"] for each in page.state["ledger"]] == ["undone"]
    assert not os.listdir(project)


@pytest.mark.parametrize(
    ("status", "payload", "runs"),
    [
        ("resolved", {"approved": True}, True),
        ("resolved", {"choice": "session"}, True),
        ("resolved", {"approved": False, "choice": "always"}, False),
        ("cancelled", {"approved": True}, False),
    ],
)
def test_an_approval_is_an_interrupt_that_resumes(page, project, status, payload, runs):
    prompt, outside = escape(project)
    last = page.run(user(prompt))
    call_id = page.of("TOOL_CALL_START")[0]["toolCallId"]
    assert last["outcome"]["interrupts"][0]["toolCallId"] == call_id
    assert page.resume(last, payload, status)["result"]["stop_reason"] == "done"
    assert [event["toolCallId"] for event in page.of("TOOL_CALL_RESULT")] == [call_id]
    assert outside.exists() == runs


def test_an_unclear_answer_or_one_on_another_thread_leaves_the_question_open(page, http, project):
    prompt, outside = escape(project)
    last = page.run(user(prompt))
    for payload in (None, "yes", {"approved": "no"}, {"approved": True, "editedArgs": {"command": "ls"}}):
        assert page.resume(last, payload)["type"] == "RUN_ERROR"
    assert Page(http, "another").resume(last, True)["type"] == "RUN_ERROR"
    assert not outside.exists()
    page.resume(last, True)
    assert outside.exists()


def test_a_new_message_or_a_long_silence_declines_what_waits(page, http, project, model, monkeypatch):
    prompt, outside = escape(project)
    last = page.run(user(prompt))
    page.run(user("never mind"))
    assert model.requests[-1].prompt.endswith("never mind")
    assert page.resume(last, True)["type"] == "RUN_ERROR"
    monkeypatch.setattr(runs, "PATIENCE", 0)
    last = page.run(user(prompt))
    until(lambda: not http.get(f"/sessions/{page.state['session']}").json()["running"])
    assert page.resume(last, True)["type"] == "RUN_ERROR"
    assert not outside.exists()


@pytest.mark.parametrize("delegated", [False, True])
def test_front_end_tools_are_answered_by_the_next_run(page, model, delegated):
    prompt = order("colour", part="top") + "\n" + order("colour", part="side")
    last, asked = page.run(user(order("delegate", task=prompt) if delegated else prompt), tools=[COLOUR]), {}
    while pending := last.get("outcome", {}).get("pendingToolCallIds"):
        asked |= {event["toolCallId"]: json.loads(event["delta"]) for event in page.of("TOOL_CALL_ARGS")}
        results = [
            {"id": id, "role": "tool", "toolCallId": id, "content": f"red {asked[id]['part']}"}
            for id in pending
        ]
        last = page.run(*results, tools=[COLOUR])
    assert last["result"]["response"].endswith("red top\nred side")
    assert len(page.of("TOOL_CALL_RESULT")) == delegated


def test_a_front_end_tool_cannot_stand_in_for_a_built_in_one(page):
    assert "cannot be named" in page.run(user("hi"), tools=[{**COLOUR, "name": "shell"}])["message"]


def test_the_session_follows_the_clients_transcript(page, model):
    reply = {"id": "r", "role": "assistant", "content": "Noted."}
    old, one = [user("from before a restart"), reply], user("one")
    model.add(*["Noted."] * 4)
    page.run(*old, one)
    page.run(*old, one, reply, user("two"))
    assert model.requests[-1].text.count("from before a restart") == 1
    page.run(*old, one, reply, edited := user("three"))
    assert ("one" in model.requests[-1].text, "two" in model.requests[-1].text) == (True, False)
    page.run(*old, one, reply, edited)
    assert model.requests[-1].text.count("three") == 1
    page.run(*old, one, reply, edited, reply, clear := user("/clear"))
    page.run(*old, one, reply, edited, reply, clear, reply, user("four"))
    assert model.requests[-1].text == "four"


def test_an_undo_that_is_sent_again_is_not_done_again(page, project, model):
    page.run(user("$ touch a\n$ touch b"))
    undo = user("/undo")
    assert page.run(undo)["type"] == "RUN_FINISHED"
    assert "already received" in page.run(undo)["message"]
    assert os.listdir(project) == ["a"]
    page.run(undo, user("thanks"))
    assert "/undo" not in model.requests[-1].text


def test_a_page_that_reconnects_after_a_restart_starts_no_turn(page, model):
    last = page.run(user("$ touch a"), {"id": "r", "role": "assistant", "content": "Done."})
    assert (last["type"], model.requests) == ("RUN_FINISHED", [])


def test_a_failure_is_a_run_error_and_the_thread_goes_on(page, model):
    model.add(Fail(400, "No such model"))
    assert "No such model" in page.run(user("go"))["message"]
    assert page.run(user("again"))["type"] == "RUN_FINISHED"


def test_a_dropped_run_stops_its_command_and_frees_the_thread(page, http, project):
    with http.stream("POST", "/agui", json=page.body(user("$ touch begun; sleep 600"))):
        until((project / "begun").exists)
        assert http.post("/agui", json=page.body(user("more"))).status_code == 409
    until(lambda: http.post("/agui", json=page.body()).is_success)
    page.run()
    assert page.state["ledger"][0]["changes"] == [{"path": "begun", "change": "added"}]


def test_idle_threads_make_room(http, monkeypatch):
    monkeypatch.setattr(threads, "MOST_THREADS", 2)
    for name in "abcd":
        Page(http, name).run(user(name))
    assert sorted(each["title"] for each in http.get("/sessions").json() if each["open"]) == ["c", "d"]
