import asyncio
import json
import threading
from contextlib import aclosing

import pytest

from opendot import tool
from opendot.agent import events as e
from opendot.tools.tool import Attachment, Result
from tests.agent.watching import events_of, only
from tests.scripted import Call, Fail, Say, call


async def test_a_turn_streams_reasoning_text_calls_and_actions_in_order(either, make, project):
    either.add(
        Say("On it", [call("write", path="a.txt", content="hi\n")], reasoning="Let me see"), "All done."
    )
    events = await events_of(make(), "write it")
    kinds = [type(event) for event in events]
    assert [kind for kind, before in zip(kinds, [None, *kinds], strict=False) if kind is not before] == [
        *(e.TurnStarted, e.ModelStarted, e.ReasoningDelta, e.TextDelta, e.ModelFinished),
        *(e.ToolStarted, e.ActionRecorded, e.ToolFinished),
        *(e.ModelStarted, e.TextDelta, e.ModelFinished, e.TurnFinished),
    ]
    assert (project / "a.txt").read_text() == "hi\n"
    assert (events[-1].response, events[-1].stop_reason) == ("All done.", "done")
    assert events[-1].actions[0].changes == (e.Change("a.txt", "added"),)
    assert only(e.ToolFinished, events)[0].actions == (1,)
    assert [e.from_json(json.loads(event.to_json())) for event in events] == events


async def test_signed_reasoning_goes_back_only_to_the_model_that_signed_it(server, make):
    server.format = "anthropic"
    server.add(Say(calls=[call("glob", pattern="*")], reasoning="Hm"), "Done.")
    agent = make()
    await agent.run("look")
    assert "scripted-signature" in json.dumps(server.requests[-1].body)
    agent.set_model("anthropic/claude-haiku-4-5")
    await agent.run("again")
    assert server.requests[-1].body["model"] == "claude-haiku-4-5"
    assert "scripted-signature" not in json.dumps(server.requests[-1].body)


async def test_each_request_starts_with_the_whole_of_the_one_before(server, make):
    server.add(call("write_todos", todos=[{"content": "A"}]), call("write", path="a", content="x"), "Done.")
    agent = make()
    await agent.run("go")
    agent.plan = True
    agent.workspace.undo()
    await agent.run("more")
    for before, after in zip(server.requests, server.requests[1:], strict=False):
        assert after.body["tools"] == before.body["tools"]
        assert after.body["messages"][: len(before.body["messages"])] == before.body["messages"]


async def test_anthropic_is_asked_to_cache_the_prompt_and_the_conversation(server, make):
    server.format = "anthropic"
    await make().run('call glob {"pattern": "*"}')
    body = server.requests[-1].body
    assert "cache_control" in body["system"][-1]
    assert "cache_control" in json.dumps(body["messages"][-1])


async def test_the_prompt_and_default_schemas_stay_under_1500_tokens(server, make):
    from opendot.tools import llm

    await make().run("hello")
    request = server.requests[0]
    assert {"shell", "read", "write", "edit", "grep", "glob", "write_todos", "delegate", "find_tools"} == {
        *request.tools
    }
    text = request.system + json.dumps(request.body["tools"])
    assert llm.load().token_counter(model="gpt-4o", text=text) < 1500


async def test_calls_that_read_overlap_and_a_change_waits_for_them(server, make):
    meeting, order = threading.Barrier(3), []

    @tool(effect="read")
    def look(n: int):
        order.append("look")
        meeting.wait(60)

    @tool(effect="change")
    def alter():
        order.append("alter")

    server.add(Say(calls=[*(call("look", n=n) for n in range(3)), call("alter")]), "Done.")
    events = await events_of(make(tools=[look, alter]), "go")
    assert order == ["look", "look", "look", "alter"]
    assert not any(event.error for event in only(e.ToolFinished, events))


async def test_the_model_is_told_of_an_undo_once_and_without_an_extra_call(server, make):
    agent = make()
    await agent.run('call write {"path": "notes.txt", "content": "x"}')
    agent.workspace.undo(caller=agent.caller())
    await agent.run("and now?")
    assert len(server.requests) == 3
    assert "undo" in server.requests[-1].prompt and "notes.txt" in server.requests[-1].prompt
    await agent.run("and now?")
    assert server.requests[-1].prompt == "and now?"


async def test_an_empty_answer_gets_one_reminder(either, make):
    either.add("", "Here.", "", " ")
    agent = make()
    assert (await agent.run("go")).response == "Here."
    events = await events_of(agent, "again")
    assert len(either.requests) == 4
    assert only(e.Notice, events)[0].text == "The model gave no answer."


async def test_a_model_that_went_back_to_work_is_reminded_again(server, make):
    server.add("", call("glob", pattern="*"), "", "Here.")
    assert (await make().run("go")).response == "Here."


async def test_an_answer_may_repeat_itself_as_a_table_of_zeros_does(server, make):
    server.add(zeros := " 0.00" * 150)
    assert (await make().run("go")).response == zeros


async def test_a_cut_off_answer_is_continued(either, make):
    either.add(Say("The first ha", cut_off=True), "lf and the rest.")
    assert (await make().run("go")).response == "The first half and the rest."


ARGUMENTS = json.dumps({"path": "a.txt", "content": "one\n```\ntwo"})


@pytest.mark.parametrize(
    "sent",
    [
        Call("write", json.dumps(ARGUMENTS)),
        Call("write", f"```json\n{ARGUMENTS}\n```"),
        Call("write", ARGUMENTS.replace("\\n", "\n")),
        Call("functions.Write", ARGUMENTS),
    ],
)
async def test_a_mangled_call_is_repaired_when_nothing_is_lost(sent, server, make, project):
    server.add(sent)
    await make().run("go")
    assert (project / "a.txt").read_text() == "one\n```\ntwo"


@pytest.mark.parametrize(
    ("sent", "told"),
    [
        (Call("write", '{"path": "a.txt", "content": "half of'), "not a JSON object"),
        (Say(calls=[Call("write", '{"path": "a.txt", "content": "half of')], cut_off=True), "cut off"),
        (Say(calls=[call("write", path="a.txt", content="half of")], cut_off=True), "cut off"),
        (Call("shell", '{"command": "touch a.txt", "timeout": NaN}'), "not a JSON object"),
        (Call("shell", '{"command": "touch a.txt", "timeout": 1e999}'), "not a JSON object"),
        (Call("shell", "touch a.txt"), "not a JSON object"),
        (Call("shell", '"touch a.txt"'), "not a JSON object"),
        (Call("shell", '["touch a.txt"]'), "not a JSON object"),
        (call("write file!", path="a.txt", content="x"), "There is no tool"),
        (call("write", file="a.txt"), "Bad arguments"),
    ],
)
async def test_a_call_that_would_need_a_guess_goes_back_as_an_error(sent, told, either, make, project):
    either.add(sent)
    outcome = await make(yes=True).run("go")
    assert told in either.requests[-1].results[0]
    assert outcome.stop_reason == "done"
    assert not list(project.iterdir())


async def test_a_command_written_as_text_is_never_run(server, make, project):
    server.add('```bash\ntouch a\n```\n{"name": "shell", "arguments": {"command": "touch a"}}')
    await make(yes=True).run("go")
    assert not list(project.iterdir())


async def test_repeated_call_ids_are_made_unique(server, make):
    same = Call("glob", '{"pattern": "*"}', id="0")
    server.add(Say(calls=[same, same]), same, "Done.")
    assert (await make().run("go")).response == "Done."


@pytest.mark.parametrize("drop", ["reset", "eof"])
async def test_transient_failures_are_retried_without_repeating_an_action(drop, either, make, project):
    append = call("write", path="a.txt", content="x", append=True)
    either.add(Say("Half", [append], drop=drop), append, Fail(429), Fail(500), Fail(529), "Done.")
    events = await events_of(make(), "go")
    assert (project / "a.txt").read_text() == "x"
    assert [event.delay for event in only(e.Retrying, events)][1:] == [0, 0, 0]
    assert events[-1].response == "Done."


async def test_retrying_gives_up_and_the_next_turn_works(server, make):
    server.add(*[Fail(503)] * 5)
    agent = make()
    failed = await agent.run("go")
    assert (failed.exit_code, len(server.requests)) == (1, 5)
    assert "is running" not in failed.hint
    assert (await agent.run("again")).stop_reason == "done"


@pytest.mark.parametrize(
    "failure",
    [Fail(429, "You exceeded your current quota"), Fail(429, retry_after=3600), Fail(400), Fail(404)],
)
async def test_a_failure_that_will_not_pass_is_not_retried(failure, server, make):
    server.add(failure)
    outcome = await make().run("go")
    assert (outcome.stop_reason, len(server.requests)) == ("error", 1)
    assert failure.message in outcome.message


async def test_a_refused_key_is_named_but_not_shown(either, make):
    either.add(Fail(401, "Incorrect key sk-very-secret-value"))
    outcome = await make(api_key="sk-very-secret-value").run("go")
    assert f"{either.format.upper()}_API_KEY" in outcome.hint
    assert "Incorrect key" in outcome.message and "secret" not in outcome.message
    assert len(either.requests) == 1


async def test_interrupting_a_reply_keeps_what_was_said(either, make):
    either.add(Say("So far", hold=threading.Event()))
    agent = make()
    events = await events_of(agent, "go", {e.TextDelta: agent.cancel})
    assert events[-1].exit_code == 130
    await agent.run("go on")
    assert either.requests[-1].messages[1].text.startswith("So")
    assert "interrupted" in either.requests[-1].prompt


async def test_interrupting_among_calls_keeps_output_and_pairs_every_call(either, make, project):
    sleep = call("shell", command="echo started; sleep 600")
    either.add(
        Say(calls=[call("glob", pattern="*"), sleep, call("write", path="late", content="x")]), "Fine."
    )
    agent = make(yes=True)
    events = await events_of(agent, "go", {e.ToolOutput: agent.cancel})
    assert events[-1].stop_reason == "interrupted"
    assert (await agent.run("go on")).response == "Fine."
    _, slept, late = either.requests[-1].results
    assert "started" in slept and "before it started" in late
    assert not (project / "late").exists()


@pytest.mark.parametrize("leaving", ["close", "cancel"])
async def test_a_client_that_leaves_does_not_cut_a_change_in_half(leaving, server, make, project):
    begun = threading.Event()

    @tool(effect="change")
    def two_files():
        (project / "one").write_text("1")
        begun.set()
        threading.Event().wait(0.2)
        (project / "two").write_text("2")

    agent = make(tools=[two_files])

    async def client():
        async with aclosing(agent.send("call two_files")) as stream:
            async for event in stream:
                if isinstance(event, e.ToolStarted):
                    await asyncio.to_thread(begun.wait, 60)
                    if leaving == "close":
                        return
                    asyncio.current_task().cancel()

    await asyncio.wait([asyncio.ensure_future(client())])
    assert not agent.running
    assert {change.path for change in agent.workspace.log()[-1].changes} == {"one", "two"}


async def test_steering_joins_before_the_next_call_even_after_a_final_answer(either, make):
    hold = threading.Event()
    either.add(Say("Blue.", hold=hold), "Red, then.")
    agent = make()
    assert not agent.steer("too early")
    events = await events_of(agent, "pick", {e.TextDelta: lambda: (agent.steer("not blue"), hold.set())})
    assert only(e.Steered, events) == [e.Steered("not blue")]
    assert (either.requests[-1].prompt, events[-1].response) == ("not blue", "Red, then.")


async def test_steering_that_the_model_never_saw_is_handed_back(server, make):
    server.add(Say("Hm", hold=threading.Event()))
    agent = make()
    events = await events_of(agent, "go", {e.TextDelta: lambda: (agent.steer("wait"), agent.cancel())})
    assert events[-1].unread == ("wait",)


async def test_a_tools_image_reaches_the_model(either, make):
    @tool(effect="read")
    def picture():
        return Result("A dot.", (Attachment("image/png", b"\x89PNG\r\n\x1a\n"),))

    await make(tools=[picture]).run("call picture")
    assert either.requests[-1].messages[-1].images == 1


async def test_an_unknown_model_that_refuses_images_is_asked_again_without(server, make):
    server.add(Fail(400, "image input is not supported"), "I cannot see it.")
    outcome = await make().run("look", attachments=[Attachment("image/png", b"x")])
    assert outcome.stop_reason == "done"
    assert [request.messages[0].images for request in server.requests] == [1, 0]


async def test_text_that_is_not_valid_unicode_is_sent_and_saved(server, make):
    agent = make()
    assert (await agent.run("the file caf\udce9")).response == "You said: the file caf\ufffd"
    assert make(session=agent.session.id).turns()[0].text == "the file caf\udce9"
