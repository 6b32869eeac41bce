import json
import threading
from pathlib import Path

import pytest

from opendot import OpendotError
from opendot.agent import events as e
from opendot.agent.conversation import Busy
from opendot.agent.messages import UserMessage
from opendot.agent.session import Session
from opendot.tools.todos import Todo
from tests.agent.watching import events_of, only
from tests.scripted import Say, call


def file_of(agent):
    return agent.settings.data / "sessions" / f"{agent.session.id}.jsonl"


def said(request):
    return [message.text for message in request.messages if message.role == "user"]


async def test_a_session_is_private_titled_and_resumed_by_id_start_name_or_as_the_latest(server, make):
    agent = make()
    assert agent.sessions() == []
    await agent.run("Sort the\nholiday photos")
    (info,) = agent.sessions()
    assert (info.title, info.turns) == ("Sort the holiday photos", 1)
    assert file_of(agent).stat().st_mode & 0o777 == 0o600
    agent.rename("photos")
    for reference in (info.id, info.id[:4], "photos", ""):
        assert make(session=reference).session.context() == agent.session.context()
    with pytest.raises(OpendotError, match="no session"):
        agent.resume("../nothing")


async def test_a_session_saved_in_format_1_opens_whole_and_continues(either, make, project):
    """The file was written by version 0.1.0, in the workspace /tmp/holiday. Never regenerate it."""
    released = Path(__file__).with_name("format1.jsonl").read_bytes().replace(b"/tmp/holiday", bytes(project))
    agent = make()
    path = file_of(agent).with_stem("1e4d3ab6")
    path.parent.mkdir(parents=True)
    path.write_bytes(released)
    assert [(info.id, info.name, info.turns) for info in agent.sessions()] == [("1e4d3ab6", "holiday", 4)]

    agent.resume("holiday")
    assert len(agent.session._lines) == released.count(b"\n")
    assert [(turn.turn, turn.actions) for turn in agent.turns()] == [(1, (1,)), (2, ()), (4, ())]
    assert agent.todos == (Todo("Caption the photo"),)
    assert (agent.usage.input_tokens, agent.usage.output_tokens) == (12825, 1211)
    for part in ("Café at noon", "> write plan.txt", "compacted here", "Be brief"):
        assert part in agent.export()

    (project / "notes.txt").write_text("Café at noon\n")
    assert (await agent.run('call write {"path": "notes.txt", "content": "read before"}')).turn == 5
    assert (project / "notes.txt").read_text() == "read before"
    sent = either.requests[0]
    assert "The story so far." in sent.messages[0].text and "caf\ufffd.png" in sent.text
    assert "Plan the day" not in sent.text and "mountains" not in sent.text
    assert [message.call_id for message in sent.messages if message.role == "tool"] == ["call_5"]
    assert sum(message.images for message in sent.messages) == 2
    assert path.read_bytes().startswith(released)


async def test_a_session_cut_at_any_point_resumes_with_every_call_paired(either, make):
    either.add(Say(calls=[call("glob", pattern="*"), call("glob", pattern="?")]), "Done.")
    agent = make()
    await agent.run("look")
    path, whole = file_of(agent), file_of(agent).read_bytes()
    ends = [index for index, byte in enumerate(whole) if byte == ord("\n")]
    for cut in (0, 5, *(end + 20 for end in ends)):
        path.write_bytes(whole[:cut])
        agent.resume(path.stem)
        assert (await agent.run("go on")).stop_reason == "done"
        agent.resume(path.stem)
        replayed = list(agent.replay())
        assert only(e.TurnStarted, replayed)[-1].text == "go on"
        assert len(only(e.TurnStarted, replayed)) == len(only(e.TurnFinished, replayed))


async def test_a_damaged_line_loses_only_itself(make):
    agent = make()
    for text in ("one", "two", "three"):
        await agent.run(text)
    file_of(agent).write_bytes(file_of(agent).read_bytes().replace(b'"text": "You said: two"', b"\xff\0"))
    texts = [message.text for message in make(session="").session.context()]
    assert texts == ["one", "You said: one", "two", "three", "You said: three"]


async def test_a_session_from_a_newer_version_is_refused_untouched(make):
    agent = make()
    await agent.run("hi")
    newer = file_of(agent).read_bytes().replace(b'"version": 1', b'"version": 2')
    file_of(agent).write_bytes(newer)
    with pytest.raises(OpendotError, match="newer"):
        make(session=agent.session.id)
    assert file_of(agent).read_bytes() == newer


async def test_a_rewind_takes_the_todos_back_and_keeps_the_other_branch(server, make):
    agent = make()
    for name in ("one", "two"):
        await agent.run("call write_todos " + json.dumps({"todos": [{"content": name}]}))
    saved = file_of(agent).read_bytes()
    assert "two" in agent.rewind(2).text
    assert agent.todos == (Todo("one"),)
    assert (await agent.run("instead")).turn == 3
    assert "two" not in server.requests[-1].text
    assert file_of(agent).read_bytes().startswith(saved)

    again = make(session="")
    assert [(turn.turn, turn.current) for turn in again.turns(all=True)] == [(1, True), (2, False), (3, True)]
    again.rewind(2, after=True)
    assert again.todos == (Todo("two"),)
    assert [turn.turn for turn in again.turns()] == [1, 2]


async def test_a_rewind_past_the_news_of_an_undo_tells_it_again(server, make):
    agent = make()
    await agent.run('call write {"path": "a.txt", "content": "x"}')
    agent.workspace.undo()
    await agent.run("two")
    agent.rewind(2)
    await agent.run("instead")
    assert "undo" in server.requests[-1].prompt and "a.txt" in server.requests[-1].prompt


def test_what_could_not_be_saved_stays_in_the_context_and_is_saved_with_the_next(tmp_path):
    (folder := tmp_path / "sessions").mkdir()
    session = Session(folder)
    session.begin_turn("go")
    folder.rename(tmp_path / "away")
    folder.touch()
    with pytest.raises(OpendotError, match="could not be saved"):
        session.add(UserMessage("one"))
    folder.unlink()
    (tmp_path / "away").rename(folder)
    session.add(UserMessage("two"))
    assert (
        session.context() == Session.load(folder, None).context() == [UserMessage("one"), UserMessage("two")]
    )


async def test_one_unreadable_session_hides_no_other(make):
    agent = make()
    await agent.run("hi")
    agent.rename("mine")
    file_of(agent).with_stem("folder").mkdir()
    file_of(agent).with_stem("link").symlink_to("nowhere")
    titles = {info.id: info.title for info in agent.sessions()}
    assert titles[agent.session.id] == "mine" and "cannot be read" in titles["folder"]
    assert make(session="mine").session.id == agent.session.id
    with pytest.raises(OpendotError, match="cannot be read"):
        agent.resume("folder")


async def test_a_session_keeps_the_mode_that_it_was_left_in(make):
    agent = make(plan=True)
    await agent.run("one")
    await agent.compact()
    agent.clear()
    assert make(session="").session.plan
    for mode in (False, True):
        agent.plan = mode
        assert make(session="").session.plan == mode


async def test_a_fork_goes_its_own_way(server, make):
    agent = make()
    agent.rename("trunk")
    await agent.run("one")
    agent.fork("twig")
    await agent.run("two")
    await make(session="trunk").run("three")
    await make(session="twig").run("four")
    assert [said(request) for request in server.requests[-2:]] == [["one", "three"], ["one", "two", "four"]]


async def test_clear_and_new_both_empty_the_context(server, make):
    agent = make()
    await agent.run("one")
    agent.clear()
    await make(session="").run("two")
    agent.new_session("fresh")
    await agent.run("three")
    assert [said(request) for request in server.requests] == [["one"], ["two"], ["three"]]
    assert {info.title for info in agent.sessions()} == {"fresh", "one"}


async def test_two_agents_on_one_session_never_mix_their_turns(server, make):
    first = make()
    await first.run("shared")
    second = make(session="")
    await first.run("from first")
    await second.run("from second")
    await first.run("first again")
    await make(session="").run("last")
    assert said(server.requests[-1]) == ["shared", "from first", "first again", "last"]


async def test_the_session_cannot_be_switched_in_a_turn(server, make):
    hold = threading.Event()
    server.add(Say("Hm", hold=hold))
    agent = make()

    def meddle():
        hold.set()
        with pytest.raises(Busy):
            agent.clear()

    assert (await events_of(agent, "go", {e.TextDelta: meddle}))[-1].stop_reason == "done"


async def test_a_resumed_session_learns_of_an_undo_and_cannot_overwrite_an_unread_edit(server, make, project):
    (project / "a.txt").write_text("first")
    agent = make()
    await agent.run('call read {"path": "a.txt"}\ncall write {"path": "b.txt", "content": "x"}')
    agent.workspace.undo()
    (project / "a.txt").write_text("the user's")
    await make(session="").run('call write {"path": "a.txt", "content": "the model\'s"}')
    assert "b.txt" in server.requests[-1].prompt
    assert (project / "a.txt").read_text() == "the user's"


async def test_a_replay_tells_what_the_live_events_told(server, make):
    server.add(Say("Now", [call("write", path="a", content="x")], reasoning="Hm"), "Done.")
    live = await events_of(make(), "go")
    replayed = list(make(session="").replay())
    assert [type(event) for event in replayed] == [type(event) for event in live]
    for kind in (e.TurnStarted, e.ToolStarted, e.ActionRecorded, e.ModelFinished, e.TurnFinished):
        assert only(kind, replayed) == only(kind, live)


async def test_an_export_keeps_tool_output_inside_its_fence(server, make, project):
    (project / "a.md").write_text("```\n# not a heading\n```\n")
    server.add(call("read", path="a.md"), "It is **short**.")
    agent = make()
    await agent.run("read <it>")
    text = agent.export()
    assert text.startswith("# read \\<it\\>\n\n## You\n\nread <it>\n\n## opendot\n\n````text\n> read a.md\n")
    assert text.endswith("````\n\nIt is **short**.\n")
