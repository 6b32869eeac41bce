import sys

import pytest

from opendot import Workspace
from opendot.history import selection
from tests.tui.driving import writing


def names(project):
    return sorted(path.name for path in project.iterdir())


async def three_turns(chat):
    for name in "abc":
        await chat.say(writing(name, f"{name} line\n"))


async def test_ctrl_z_and_ctrl_y_walk_back_and_forth(open_chat, project):
    async with open_chat() as chat:
        await chat.press("ctrl+z")
        await chat.sees("Nothing to undo.")
        await three_turns(chat)
        await chat.press("ctrl+z", "ctrl+z")
        await chat.sees("Undid 000003", "Undid 000002")
        assert names(project) == ["a"]
        await chat.press("ctrl+y")
        await chat.sees("Redid 000002")
        assert names(project) == ["a", "b"]


async def test_undo_redo_and_diff_take_the_programs_selectors(open_chat, project):
    async with open_chat() as chat:
        await three_turns(chat)
        await chat.enter("/diff 2")
        await chat.sees("changes 2 paths", "- b", "- c")
        await chat.press("escape")
        assert names(project) == ["a", "b", "c"]
        await chat.say("/undo 000001 --only")
        assert names(project) == ["b", "c"]
        await chat.say("/undo --turn")
        assert names(project) == ["b"]
        await chat.say("/redo 1")
        assert names(project) == ["a", "b"]
        await chat.say("/undo two")
        await chat.sees("invalid int value: 'two'")
        await chat.say("/undo 99")
        await chat.sees("no action 000099")
        assert names(project) == ["a", "b"]


async def test_undo_in_one_of_two_chats_reverts_only_its_own_action(open_chat, project):
    async with open_chat() as first:
        await first.say(writing("mine", "1"))
        async with open_chat() as second:
            await second.say(writing("theirs", "2"))
            await second.sees("↺ 000002")
        await first.say("/undo")
        assert names(project) == ["theirs"]
        await first.say("/undo")
        await first.sees("Nothing to undo.", "only this session")
        await first.enter("/log")
        await first.sees("000001 write mine", "000002 write theirs", "other session")


@pytest.mark.parametrize("size", [(80, 24), (160, 50)])
async def test_the_timeline_previews_then_undoes_to_there_only_that_and_redoes(open_chat, project, size):
    async with open_chat(size=size) as chat:
        await three_turns(chat)
        await chat.press("ctrl+t")
        await chat.sees("Undo 000003 changes 1 path", "1 - c line", "you are here")
        await chat.press("up", "up")
        await chat.sees("Undo 000002, 000003 changes 2 paths")
        await chat.press("right")
        await chat.sees("Undo 000002 changes 1 path")
        await chat.press("right")
        await chat.sees("1 + b line")
        await chat.press("enter")
        assert names(project) == ["a", "b", "c"]
        await chat.press("o")
        await chat.sees("Undid 000002: b.", "r redo")
        assert names(project) == ["a", "c"]
        await chat.press("r")
        await chat.sees("Redid 000002: b.", "u undo to here")
        await chat.press("u")
        await chat.sees("Undid 000002, 000003")
        assert names(project) == ["a"]


async def test_an_empty_timeline_says_so(open_chat):
    async with open_chat() as chat:
        await chat.press("ctrl+t")
        await chat.sees("The timeline is empty.")


@pytest.mark.parametrize(
    ("key", "files", "turns"), [("1", ["a"], 1), ("2", ["a"], 3), ("3", ["a", "b", "c"], 1)]
)
async def test_going_back_to_a_turn_offers_files_conversation_or_both(open_chat, project, key, files, turns):
    async with open_chat() as chat:
        await three_turns(chat)
        await chat.press("ctrl+t")
        await chat.answer("Timeline", "up", "up", "up", "enter")
        await chat.answer("Go back to before this turn", key)
        await chat.until(lambda: len(chat.app.screen_stack) == 1)
        assert (names(project), len(chat.app.agent.turns())) == (files, turns)
        assert chat.app.prompt.text == (writing("b", "b line\n") if turns == 1 else "")


async def test_history_returns_to_the_branch_that_going_back_left(open_chat, server):
    async with open_chat() as chat:
        await chat.say("apples")
        await chat.say("pears")
        await chat.enter("/history")
        await chat.pick("turns", "pears")
        await chat.answer("Go back", "enter")
        await chat.sees("The conversation is back here.")
        await chat.say("plums")
        assert "pears" not in server.requests[-1].text
        await chat.enter("/history")
        await chat.pick("turns", "pears")
        await chat.answer("Return to this branch", "enter")
        await chat.sees("You said: pears")
        assert "plums" not in chat.transcript


async def test_a_conflict_changes_nothing_unless_forced_and_redo_brings_the_edit_back(open_chat, project):
    async with open_chat() as chat:
        await chat.say(writing("a", "the model's\n"))
        (project / "a").write_text("mine\n")
        await chat.enter("/history")
        await chat.pick("turns", "")
        await chat.answer("Go back", "1")
        await chat.answer("Later work is in the way", "enter")
        await chat.sees("Nothing was changed.")
        assert (project / "a").read_text() == "mine\n" and len(chat.app.agent.turns()) == 1
        await chat.press("ctrl+z")
        await chat.answer("Later work is in the way", "2")
        await chat.sees("Undid 000001", "/redo brings them back")
        assert names(project) == []
        await chat.say("/redo")
        assert (project / "a").read_text() == "mine\n"


async def test_undoing_a_long_command_lets_the_user_keep_a_file(open_chat, project, monkeypatch):
    monkeypatch.setattr(selection, "A_WHILE", 0)
    for name in "ab":
        (project / name).write_text("old")
    async with open_chat() as chat:
        await chat.say("!printf new | tee a b")
        await chat.press("ctrl+z")
        await chat.answer("your own edits", "escape")
        await chat.sees("Nothing was changed.")
        await chat.press("ctrl+z")
        await chat.answer("your own edits", "down", "space", "enter")
        await chat.sees("Undid 000001: a.")
        assert [(project / name).read_text() for name in "ab"] == ["old", "new"]


async def test_the_sidebar_follows_another_process_without_polling(open_chat, opendot, monkeypatch):
    monkeypatch.setattr("opendot.tui.stock._POLL_SECONDS", 3600 if sys.platform == "linux" else 1)
    opendot("run", "touch first")
    async with open_chat(size=(160, 50)) as chat:
        await chat.sees("000001 touch first")
        opendot("run", "touch elsewhere")
        await chat.sees("000002 touch elsewhere")


async def test_a_row_is_marked_undone_also_when_its_action_has_left_the_sidebar(open_chat, monkeypatch):
    monkeypatch.setattr("opendot.tui.facts._RECORDS", 1)
    async with open_chat() as chat:
        await three_turns(chat)
        await chat.say("/undo 1 --only")
        await chat.sees("000001 undone")
    async with open_chat(session="") as chat:
        await chat.sees("000001 undone")


async def test_the_timeline_reaches_earlier_actions_when_all_it_lists_are_undone(
    open_chat, project, monkeypatch
):
    monkeypatch.setattr("opendot.tui.dialogs.timeline._PAGE", 2)
    with Workspace(project) as workspace:
        for name in "abc":
            workspace.write(name, b"x")
        workspace.undo(2)
    async with open_chat() as chat:
        await chat.press("ctrl+t")
        await chat.sees("000001 write a", "000003 write c")
