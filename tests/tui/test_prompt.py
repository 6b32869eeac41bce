import pytest

from opendot.errors import OpendotError
from opendot.tui.editor import edited
from opendot.tui.paths import Paths


async def test_enter_sends_and_ctrl_j_and_alt_enter_add_a_line(open_chat, server):
    async with open_chat() as chat:
        await chat.press("a", "ctrl+j", "b", "alt+enter", "c", "enter")
        await chat.sees("You said: a")
        assert server.requests[0].prompt == "a\nb\nc"
        assert chat.app.prompt.text == ""


async def test_keys_that_arrive_in_one_burst_keep_their_order(open_chat, server):
    async with open_chat() as chat:
        chat.type("helx\blo\rnext")
        await chat.sees("You said: hello", "❯ next")


async def test_a_message_sent_before_the_agent_has_loaded_is_answered(open_chat):
    async with open_chat(wait=False) as chat:
        chat.type("early\r")
        await chat.sees("You said: early")


@pytest.mark.parametrize(
    ("pasted", "shown", "sent"),
    [
        ("one\r\ntwo\rthree", "one\ntwo\nthree", "one\ntwo\nthree"),
        ("row\n" * 500 + "end", "[pasted 501 lines #1]", "row\n" * 500 + "end"),
        ("a\x1b[2Jb", "[pasted 1 line #1]", "a\x1b[2Jb"),
    ],
    ids=["short", "long", "escapes"],
)
async def test_a_paste_does_not_send_and_reaches_the_model_whole(open_chat, server, pasted, shown, sent):
    async with open_chat() as chat:
        await chat.paste(pasted)
        await chat.until(lambda: chat.app.prompt.text == shown)
        assert not server.requests
        await chat.press("enter")
        await chat.until(lambda: server.requests)
        assert server.requests[0].prompt == sent


async def test_earlier_messages_come_back_in_a_later_run_and_the_draft_is_kept(open_chat):
    async with open_chat() as chat:
        await chat.say("first")
        await chat.say("/version")
    async with open_chat() as chat:
        await chat.press("d", "up")
        assert chat.app.prompt.text == "/version"
        await chat.press("up", "up")
        assert chat.app.prompt.text == "first"
        await chat.press("down", "down")
        assert chat.app.prompt.text == "d"


async def test_commands_and_skills_complete(open_chat):
    async with open_chat() as chat:
        chat.type("/rev")
        await chat.sees("/review")
        await chat.press("tab")
        assert chat.app.prompt.text == "/review "
        await chat.press("ctrl+c")
        chat.type("/vers\r")
        await chat.sees("Python 3.")


async def test_a_path_completes_from_anywhere_in_the_tree_and_is_attached(open_chat, server, project):
    (project / "deep/er").mkdir(parents=True)
    (project / "deep/er/tax notes.txt").write_text("the rate is 19")
    (project / "deep/notes.log").write_text("")
    (project / ".gitignore").write_text("*.log\n")
    async with open_chat() as chat:
        chat.type("read @notes")
        await chat.sees(r"@deep/er/tax\ notes.txt")
        assert "notes.log" not in chat.screen
        await chat.press("enter", "enter")
        await chat.until(lambda: server.requests)
        assert "the rate is 19" in server.requests[0].prompt


def test_a_folder_completes_in_any_case_and_hides_dot_files_until_asked(project):
    (project / "d/Beta").mkdir(parents=True)
    for name in ("alpha", "best", ".env", "gamma"):
        (project / "d" / name).touch()
    paths = Paths(project)
    assert paths.matching("./d/")[0] == ["./d/alpha", "./d/best", "./d/Beta/", "./d/gamma"]
    assert paths.matching("./d/BE")[0] == ["./d/best", "./d/Beta/"]
    assert paths.matching("./d/.")[0] == ["./d/.env"]


async def test_a_mistyped_command_is_given_back_and_a_path_is_a_message(open_chat, server):
    async with open_chat() as chat:
        await chat.say("/unod 3")
        await chat.sees("Did you mean /undo?")
        assert chat.app.prompt.text == "/unod 3"
        await chat.say("/srv/app is slow")
        assert [request.prompt for request in server.requests] == ["/srv/app is slow"]


async def test_ctrl_c_clears_the_prompt_and_then_leaves_only_when_pressed_twice(open_chat, monkeypatch):
    monkeypatch.setattr("opendot.tui.main_screen._TWICE_SECONDS", 600)
    async with open_chat() as chat:
        await chat.press("x", "ctrl+c")
        assert chat.app.prompt.text == ""
        await chat.press("ctrl+underscore")
        assert chat.app.prompt.text == "x"
        await chat.press("ctrl+c", "ctrl+c")
        assert chat.app.return_code is None
        await chat.press("ctrl+c")
        await chat.until(lambda: chat.app.return_code == 0)


def test_the_editor_may_have_arguments_and_a_failure_is_named(monkeypatch):
    monkeypatch.setenv("VISUAL", r"""sh -c 'printf " and more\r\n" >> "$1"' editor""")
    assert edited("this") == "this and more"
    monkeypatch.setenv("VISUAL", "false")
    with pytest.raises(OpendotError, match="status 1"):
        edited("this")


def test_what_the_editor_saved_is_kept_though_it_then_failed(monkeypatch):
    monkeypatch.setenv("VISUAL", """sh -c 'echo " essay" >> "$1"; exit 1' editor""")
    assert edited("my") == "my essay"
