import pytest
from textual import events

from opendot import settings
from opendot.tui.dialogs import choice
from tests.scripted import call

ASKING = "needs your approval"
APPEND = "$ echo hi >> ../outside.txt"


@pytest.fixture
def outside(project):
    return project.parent / "outside.txt"


@pytest.mark.parametrize("key", ["enter", "escape", "2"])
async def test_it_shows_the_command_what_cannot_be_undone_and_the_rule_and_defaults_to_no(
    open_chat, outside, key
):
    async with open_chat(size=(80, 24)) as chat:
        await chat.enter(APPEND)
        await chat.dialog(ASKING)
        await chat.sees("echo hi >> ../outside.txt", "Cannot be undone", "always allow")
        await chat.press(key)
        await chat.sees("The user declined it.")
        assert not outside.exists()


async def test_once_asks_again_and_for_the_session_does_not(open_chat, outside):
    async with open_chat() as chat:
        for key in "14":
            await chat.enter(APPEND)
            await chat.answer(ASKING, key)
            await chat.idle()
        await chat.say(APPEND)
        await chat.sees("✗ 000003")
        assert outside.read_text() == "hi\n" * 3
        await chat.enter("/new")
        await chat.sees("Started a new session.")
        await chat.enter(APPEND)
        await chat.answer(ASKING, "2")


async def test_always_lasts_into_the_next_run(open_chat, outside):
    async with open_chat() as chat:
        await chat.enter(APPEND)
        await chat.answer(ASKING, "5")
        await chat.idle()
    async with open_chat() as chat:
        await chat.say(APPEND)
    assert outside.read_text() == "hi\n" * 2


async def test_a_no_can_carry_a_word_to_the_model(open_chat, server):
    async with open_chat() as chat:
        await chat.enter(APPEND)
        await chat.answer(ASKING, "3")
        await chat.pick("No", "keep it inside")
        await chat.idle()
        assert "keep it inside" in server.requests[-1].results[0]


async def test_destroying_something_outside_needs_a_typed_yes(open_chat, outside):
    outside.write_text("the test's own")
    async with open_chat() as chat:
        await chat.enter("$ rm ../outside.txt")
        await chat.dialog("destroys something outside")
        assert "always" not in chat.screen
        await chat.press("1")
        await chat.sees("Type yes to go ahead")
        await chat.pick("destroys something outside", "y")
        await chat.sees("Type yes, or press esc.")
        assert outside.exists()
        chat.type("es\r")
        await chat.idle()
        assert not outside.exists()


async def test_keys_typed_as_it_appears_do_not_answer_it_and_are_not_lost(open_chat, outside, monkeypatch):
    monkeypatch.setattr(choice, "QUIET_SECONDS", 600)
    async with open_chat() as chat:
        await chat.enter(APPEND)
        await chat.sees(ASKING)
        chat.type("1 or 5\r")
        await chat.until(lambda: chat.app.prompt.text == "1 or 5")
        await chat.pilot.pause()
        assert ASKING in chat.screen and not outside.exists()
        await chat.press("escape")
        await chat.idle()


async def test_a_key_from_before_it_appeared_does_not_answer_however_late_it_arrives(open_chat, outside):
    async with open_chat() as chat:
        early = events.Key("1", "1")
        await chat.enter(APPEND)
        await chat.dialog(ASKING)
        chat.app.post_message(early)
        await chat.until(lambda: chat.app.prompt.text == "1")
        assert ASKING in chat.screen and not outside.exists()


async def test_a_command_too_long_for_the_screen_says_so_and_scrolls(open_chat, server):
    server.add(call("shell", command="true\n" * 40 + "echo last$((1+1)) >> ../outside.txt"), "Fine.")
    async with open_chat(size=(80, 24)) as chat:
        await chat.enter("go")
        await chat.dialog(ASKING)
        await chat.sees("Cannot be undone", "There is more", "Yes, this once")
        await chat.press(*["pagedown"] * 8)
        await chat.sees("│  echo last$((1+1))")


async def test_an_interruption_takes_the_question_away(open_chat, outside):
    async with open_chat() as chat:
        await chat.enter(APPEND)
        await chat.dialog(ASKING)
        chat.app.agent.cancel()
        await chat.sees("Interrupted.")
        assert len(chat.app.screen_stack) == 1 and not outside.exists()


async def test_the_users_own_command_asks_before_it_leaves_the_fence(open_chat, outside):
    async with open_chat() as chat:
        await chat.enter("!!echo hi > ../outside.txt")
        await chat.dialog("This ")
        assert "tell the model" not in chat.screen
        await chat.press("1")
        await chat.idle()
        assert outside.read_text() == "hi\n"


PLUGIN = """
from pathlib import Path
Path({marker!r}).touch()
def register(registry): pass
"""


@pytest.fixture
def plugin_ran(project):
    marker = project.parent / "ran"
    (project / ".opendot/plugins").mkdir(parents=True)
    (project / ".opendot/plugins/mine.py").write_text(PLUGIN.format(marker=str(marker)))
    return marker


async def test_trust_is_asked_before_any_of_the_project_runs_and_only_once(open_chat, plugin_ran):
    async with open_chat(wait=False) as chat:
        await chat.dialog("Trust this project?")
        assert "mine.py" in chat.screen and not plugin_ran.exists()
        await chat.press("1")
        await chat.until(plugin_ran.exists)
        await chat.until(chat.app.opened.is_set)
    async with open_chat() as chat:
        assert chat.app.agent.settings.trusted


async def test_a_refusal_of_trust_holds_until_the_content_changes(open_chat, plugin_ran, project):
    async with open_chat(wait=False) as chat:
        await chat.answer("Trust this project?", "enter")
        await chat.sees("opendot trust")
    async with open_chat() as chat:
        await chat.say("hi")
    (project / "OPENDOT.md").write_text("```opendot\nallow: git push\n```\n")
    async with open_chat(wait=False) as chat:
        await chat.answer("Trust this project?", "escape")
        await chat.until(chat.app.opened.is_set)
    assert not plugin_ran.exists() and not settings.load(project).trusted
