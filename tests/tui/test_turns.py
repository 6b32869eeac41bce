import threading

from opendot.tui.blocks.call import Call
from tests.scripted import Fail, Say, call
from tests.tui.driving import writing


async def test_reasoning_and_markdown_show_while_they_stream(open_chat, server):
    hold = threading.Event()
    server.add(Say("Some **bold** words", reasoning="Let me see.\nA second thought.", hold=hold))
    async with open_chat() as chat:
        await chat.enter("hi")
        await chat.sees("Let me see.", "Some bold words", "interrupt")
        hold.set()
        await chat.idle()
        assert "A second thought." not in chat.transcript
        await chat.press("ctrl+o")
        await chat.sees("A second thought.")


async def test_a_command_shows_live_output_then_its_diff_and_escape_stops_it(open_chat, server, project):
    (project / "a.txt").write_text("old\n")
    server.add(call("shell", command="echo new > a.txt; echo run$((1+1)); sleep 600"))
    async with open_chat() as chat:
        await chat.enter("go")
        await chat.sees("│ run2")
        await chat.press("escape")
        await chat.sees("Interrupted.", "1 - old", "1 + new", "↺ 000001")
        await chat.idle()


async def test_a_click_expands_one_row(open_chat, server):
    server.add(call("shell", command="seq 101 120"), "Counted.")
    async with open_chat() as chat:
        await chat.say("go")
        await chat.sees("17 more lines", "Counted.")
        row = next(y for y, line in enumerate(chat.screen.split("\n")) if "seq 101" in line)
        await chat.pilot.click(offset=(10, row))
        await chat.sees("│ 102")


async def test_typing_during_a_turn_steers_it(open_chat, server):
    hold = threading.Event()
    server.add(Say("Looking", calls=[call("glob", pattern="*")], hold=hold), "Fine.")
    async with open_chat() as chat:
        await chat.enter("go")
        await chat.sees("Looking")
        await chat.enter("use tabs")
        await chat.sees("use tabs  (queued)")
        hold.set()
        await chat.sees("Fine.")
        assert server.requests[-1].prompt == "use tabs"
        assert chat.transcript.count("use tabs") == 1 and "queued" not in chat.transcript


async def test_what_could_not_be_sent_during_a_turn_returns_to_the_prompt(open_chat, server):
    server.add(Say("Looking", hold=threading.Event()))
    async with open_chat() as chat:
        await chat.enter("go")
        await chat.sees("Looking")
        await chat.enter("/new")
        await chat.sees("has to wait for the turn", "❯ /new")
        await chat.enter("never read")
        await chat.sees("(queued)")
        await chat.press("escape")
        await chat.until(lambda: chat.app.prompt.text == "never read")


async def test_a_retry_leaves_no_half_reply_and_a_failure_is_explained(open_chat, server):
    server.add(Say("half a rep", drop="reset"), "whole", Fail(400, "no such thing"))
    async with open_chat() as chat:
        await chat.say("one")
        assert "half a rep" not in chat.transcript and "whole" in chat.transcript
        await chat.say("two")
        await chat.sees("no such thing")


async def test_a_command_of_the_users_own_is_undoable_and_the_model_is_told(open_chat, server, project):
    async with open_chat() as chat:
        await chat.say("!echo made | tee made.txt; exit 3")
        await chat.sees("+ made.txt", "[Exit status 3]")
        await chat.say("what happened?")
        assert "The user ran `echo made" in server.requests[0].text
        await chat.press("ctrl+z")
        await chat.sees("Undid 000001: made.txt.", "000001 undone")
        assert not (project / "made.txt").exists()


async def test_escape_stops_a_command_that_floods(open_chat):
    async with open_chat() as chat:
        await chat.enter("!yes flood$((1+1))")
        await chat.sees("│ flood2")
        await chat.press("escape")
        await chat.sees("[Interrupted]")


async def test_shift_tab_toggles_plan_mode(open_chat, project):
    async with open_chat() as chat:
        await chat.press("shift+tab")
        await chat.sees("plan mode")
        await chat.say(writing("a.txt", "a"))
        assert not (project / "a.txt").exists()
        await chat.press("shift+tab")
        await chat.say(writing("a.txt", "a"))
        assert (project / "a.txt").exists()


async def test_a_chat_started_with_plan_can_leave_it(open_chat, project):
    async with open_chat(plan=True) as chat:
        await chat.sees("plan mode")
        await chat.press("shift+tab")
        await chat.say(writing("a.txt", "a"))
        assert (project / "a.txt").exists()


async def test_the_sidebar_has_the_ledger_todos_and_figures_and_folds_away(open_chat, server):
    todos = [{"content": "Sort the post", "status": "completed"}]
    calls = [call("write_todos", todos=todos), call("write", path="a.txt", content="a")]
    server.add(Say(calls=calls, usage=(1000, 50)), Say("Sorted.", usage=(2000, 50)))
    async with open_chat(size=(160, 50), model="gpt-5.1") as chat:
        await chat.say("go")
        await chat.sees("1/1", "↺ 000001 write a.txt", "▸ you are here", "3k in  100 out", "$0.00", "fence ")
        await chat.pilot.resize_terminal(80, 24)
        await chat.sees("gpt-5.1 · 1% full · $0.00")
        assert "you are here" not in chat.screen
        await chat.press("ctrl+b")
        await chat.sees("you are here")


async def test_a_sub_agents_changes_show_under_its_row(open_chat, server):
    server.add(
        call("delegate", task="write it"), call("write", path="sub.txt", content="x\n"), "Wrote.", "Good."
    )
    async with open_chat() as chat:
        await chat.say("go")
        await chat.sees("delegate write it", "+ sub.txt", "1 + x")
        assert sum(isinstance(block, Call) for block in chat.app.transcript.blocks) == 1


async def test_text_from_the_model_and_from_files_stays_text(open_chat, server):
    odd = "[bold red]x[/] [@click=app.quit]y \x1b]0;title\x07 \u202e"
    server.add(Say(f"{odd} &#27;", calls=[call("write", path="[b]\x1b.txt", content=odd)]), "End.")
    async with open_chat(size=(160, 50)) as chat:
        await chat.say("[/nothing] $primary")
        await chat.sees(
            "❯ [/nothing] $primary", "● [bold red]x[/] [@click=app.quit]y ␛]0;title␇", "1 + [bold red]"
        )
        assert not {"\x1b", "\x07", "\u202e"} & set(chat.screen)
        await chat.press("ctrl+t")
        await chat.sees("Undo to here", "- [b]␛.txt")
        assert not {"\x1b", "\x07", "\u202e"} & set(chat.screen)


async def test_leaving_during_a_command_stops_it_and_records_what_it_changed(open_chat, opendot, project):
    async with open_chat() as chat:
        await chat.enter("!touch a.txt; echo run$((1+1)); sleep 600")
        await chat.sees("│ run2")
        await chat.enter("/exit")
        await chat.until(lambda: chat.app.return_code == 0)
    opendot("undo")
    assert not (project / "a.txt").exists()


async def test_slow_work_gets_a_progress_bar_until_it_ends(open_chat):
    async with open_chat() as chat:
        progress = chat.app.progress("Indexing")
        progress(1, 4)
        await chat.sees("Indexing ━", "25%")
        progress(4, 4)
        await chat.until(lambda: "25%" not in chat.screen)
