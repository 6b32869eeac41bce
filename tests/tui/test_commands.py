import json
import stat
import threading
from pathlib import Path

from opendot import settings
from opendot.tools import memory
from opendot.tui.commands import COMMANDS
from opendot.tui.commands.about import KEYS
from tests.scripted import Say, call
from tests.tui.driving import writing


async def test_help_lists_every_command_key_and_skill(open_chat):
    async with open_chat(size=(120, 80)) as chat:
        await chat.enter("/help")
        await chat.sees(*(f"/{name}" for name in COMMANDS), *KEYS, "/skill-creator")


def test_the_manual_has_every_command():
    manual = (Path(__file__).parents[2] / "docs/chat.md").read_text()
    assert [name for name in COMMANDS if f"`/{name}" not in manual] == []


async def test_a_skill_is_a_command(open_chat, server):
    (settings.home() / "skills").mkdir(parents=True)
    (settings.home() / "skills/haiku.md").write_text("# Poems\nWrite a haiku on {{args}}.")
    async with open_chat() as chat:
        await chat.say("/haiku rain")
        assert "Write a haiku on rain." in server.requests[0].prompt


async def test_a_theme_is_previewed_and_remembered_only_if_chosen(open_chat):
    async with open_chat() as chat:
        await chat.enter("/theme")
        await chat.answer("Theme", "down")
        await chat.until(lambda: chat.app.theme == "opendot-light")
        await chat.press("escape")
        await chat.until(lambda: chat.app.theme == "opendot-dark")
        await chat.say("/theme nrod")
        await chat.sees("no theme named nrod")
        await chat.enter("/theme")
        await chat.pick("Theme", "nord")
        await chat.until((settings.home() / "chat.json").exists)
    async with open_chat() as chat:
        assert chat.app.theme == "nord"


async def test_the_transcript_is_drawn_again_in_another_theme(open_chat, server):
    server.add(Say("# A\n`b`\n```python\nc = 1\n```", calls=[call("write", path="a", content="a\n")]), "End.")
    async with open_chat(size=(120, 30)) as chat:
        await chat.say("go")
        for name in ("opendot-light", "gruvbox"):
            await chat.enter(f"/theme {name}")
            await chat.until(lambda name=name: chat.app.theme == name)
            await chat.sees("c = 1", "1 + a")
            ground = chat.app.screen.styles.background.rich_color
            await chat.until(lambda ground=ground: chat.app.screen.get_style_at(5, 1).bgcolor == ground)


async def test_trace_has_each_calls_tokens_and_cost(open_chat, server):
    server.add(Say("Hi.", usage=(8000, 1000)))
    async with open_chat(model="gpt-5.1") as chat:
        await chat.say("/trace")
        await chat.sees("No model call")
        await chat.say("hi")
        await chat.enter("/trace")
        await chat.sees("1  gpt-5.1", "8k", "$0.0200")


async def test_tools_are_searchable_and_say_what_they_can_do(open_chat):
    async with open_chat() as chat:
        await chat.enter("/tools")
        await chat.sees("undoable", "reads")
        await chat.pick("tools", "grep")
        await chat.until(lambda: chat.app.prompt.text == "grep ")


async def test_sessions_are_named_listed_and_resumed_with_their_diffs(open_chat, server):
    async with open_chat() as chat:
        await chat.say(writing("a.txt", "first line\n"))
        await chat.say("/rename taxes")
        await chat.enter("/new garden")
        await chat.sees("Started the session garden.")
        await chat.say("roses")
        assert "a.txt" not in server.requests[-1].text
        await chat.enter("/sessions")
        await chat.sees("garden", "taxes", "1 turn")
        await chat.pick("Sessions", "tax")
        await chat.sees("1 + first line")
        await chat.say("/resume nothing")
        await chat.sees("no session 'nothing'")
        await chat.enter("/resume garden")
        await chat.sees("You said: roses")
    async with open_chat(session="taxes") as chat:
        await chat.sees("1 + first line")
        await chat.say("/undo")
        await chat.sees("Undid 000001")


async def test_fork_keeps_the_original_and_clear_empties_the_context(open_chat, server):
    async with open_chat() as chat:
        await chat.say("apples")
        await chat.enter("/fork copy")
        await chat.sees("This is now a copy.")
        await chat.say("pears")
        assert "apples" in server.requests[-1].text
        assert sorted((info.title, info.turns) for info in chat.app.agent.sessions()) == [
            ("apples", 1),
            ("copy", 2),
        ]
        await chat.enter("/clear")
        await chat.sees("The context is empty.")
        await chat.say("plums")
        assert server.requests[-1].text == "plums"


async def test_compact_summarises_and_the_transcript_keeps_everything(open_chat, server):
    async with open_chat() as chat:
        await chat.say("apples " * 50)
        await chat.say("pears")
        await chat.say("/compact the fruit")
        await chat.sees("Compacted from")
        await chat.say("plums")
        assert "The story so far." in server.requests[-1].text and "apples" in chat.transcript


async def test_a_resumed_conversation_larger_than_the_window_is_compacted(open_chat, server):
    server.add(*[" ".join(f"word{number}" for number in range(800))] * 4)
    async with open_chat() as chat:
        for number in range(4):
            await chat.say(f"part {number}")
    server.window = 4000
    async with open_chat(session="") as chat:
        server.add("It fits again.")
        await chat.say("and now?")
        await chat.sees("Compacted from", "It fits again.")


async def test_an_interruption_among_parallel_calls_can_be_resumed_and_compacted_twice(open_chat, server):
    """The scripted server rejects any request in which a call lacks its result."""
    slow = call("shell", command="echo run$((1+1)); sleep 600")
    server.add(Say(calls=[call("glob", pattern="*"), slow, call("glob", pattern="*.txt")]))
    async with open_chat() as chat:
        await chat.enter("go")
        await chat.sees("│ run2")
        await chat.press("escape")
        await chat.idle()
    async with open_chat(session="") as chat:
        for line in ("again", "/compact", "more", "/compact", "last"):
            await chat.say(line)
        await chat.sees("❯ last")
        assert server.requests[-1].prompt.endswith("last")
        assert sum(request.is_compaction for request in server.requests) == 2 and not server.rejected


async def test_escape_stops_a_compaction(open_chat, server):
    server.summary = Say("Never ends", hold=threading.Event())
    async with open_chat() as chat:
        await chat.say("apples")
        await chat.enter("/compact")
        await chat.until(lambda: server.requests[-1].is_compaction)
        await chat.press("escape")
        await chat.sees("Interrupted.")


async def test_export_writes_markdown_and_never_over_a_file(open_chat, project):
    (project / "notes.md").write_text("mine")
    async with open_chat() as chat:
        await chat.say("apples")
        await chat.say("/export notes.md")
        await chat.sees("notes.md exists")
        await chat.say("/export")
        await chat.enter("/copy")
        await chat.until(lambda: chat.app.clipboard == "You said: apples")
    [saved] = project.glob("opendot-*.md")
    assert "## You\n\napples" in saved.read_text() and (project / "notes.md").read_text() == "mine"


async def test_memory_saves_lists_and_removes(open_chat, project):
    async with open_chat() as chat:
        await chat.say("/memory tabs, not spaces")
        await chat.say("/memory deploy on Fridays")
        await chat.enter("/memory")
        await chat.pick("Memory", "fridays")
        await chat.answer("Remove this fact?", "1")
        await chat.answer("Memory", "escape")
    assert [fact.text for fact in memory.memories(settings.load(project))] == ["tabs, not spaces"]


async def test_index_builds_the_search_index(open_chat, project):
    (project / "a.py").write_text("def parse_invoice(): ...")
    async with open_chat() as chat:
        await chat.say("/index")
        await chat.sees("The index covers 1 file; 1 had to be read.")


async def test_a_persona_is_chosen_and_dropped(open_chat, server):
    async with open_chat() as chat:
        await chat.enter("/persona")
        await chat.pick("Persona", "teacher")
        await chat.sees("Working as teacher.")
        await chat.say("hi")
        await chat.say("/persona none")
        await chat.say("hi")
        teaching = chat.app.agent.personas["teacher"].instructions.strip()
        assert [teaching in request.system for request in server.requests] == [True, False]


async def test_models_are_searchable_with_prices_and_local_ones_join(open_chat, server, monkeypatch):
    monkeypatch.setenv("OLLAMA_API_BASE", server.origin)
    async with open_chat() as chat:
        await chat.enter("/models")
        await chat.sees("ollama/scripted", "$1.25 / $10.00")
        await chat.pick("Model", "gpt-5.1")
        await chat.sees("The model is now gpt-5.1.")
        await chat.say("hi")
        assert server.requests[-1].body["model"] == "gpt-5.1"


async def test_a_model_that_cannot_be_used_leaves_the_one_before(open_chat, server):
    async with open_chat() as chat:
        await chat.say("/model anthropic/claude-of-no-catalogue")
        await chat.sees("needs a key")
        await chat.say("hi")
        await chat.sees("You said: hi")


async def test_the_first_run_leads_to_a_provider_and_keeps_the_key_private(open_chat, server):
    async with open_chat(scripted=False, size=(80, 24)) as chat:
        await chat.pick("Connect a provider", "anthropic")
        await chat.sees("https://console.anthropic.com/settings/keys")
        await chat.pick("Connect Anthropic", "two words")
        await chat.sees("That is not a key.")
        await chat.press("ctrl+u")
        await chat.paste("sk-made-up-for-this-test\n")
        await chat.sees("•••••")
        assert "made-up" not in chat.screen
        await chat.press("enter")
        await chat.sees("The model is now anthropic/")
    saved = settings.home() / "keys.json"
    assert json.loads(saved.read_text()) == {"ANTHROPIC_API_KEY": "sk-made-up-for-this-test"}
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600


async def test_a_key_can_be_for_this_run_only(open_chat, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_BASE", server.origin)
    async with open_chat() as chat:
        await chat.enter("/provider")
        await chat.pick("Connect a provider", "anthropic")
        await chat.dialog("Connect Anthropic")
        await chat.press(*"sk-once", "tab", "space", "enter")
        await chat.sees("The model is now anthropic/")
        await chat.say("hi")
        assert server.requests[-1].headers["x-api-key"] == "sk-once"
    assert not any(b"sk-once" in path.read_bytes() for path in settings.home().rglob("*") if path.is_file())


async def test_with_no_model_a_message_waits_for_one_and_the_choice_is_remembered(
    open_chat, server, monkeypatch
):
    monkeypatch.setenv("LM_STUDIO_API_BASE", server.url)
    async with open_chat(scripted=False) as chat:
        await chat.pick("Connect a provider", "ollama")
        await chat.sees("Ollama offers no model")
        await chat.enter("hello")
        await chat.answer("Connect a provider", "escape")
        await chat.until(lambda: chat.app.prompt.text == "hello")
        await chat.press("enter")
        await chat.pick("Connect a provider", "studio")
        await chat.pick("LM Studio", "")
        await chat.sees("You said: hello")
    async with open_chat(scripted=False) as chat:
        assert chat.app.agent.model == "lm_studio/scripted"


async def test_providers_are_offered_despite_a_warning_and_backing_out_twice_says_so_once(open_chat, project):
    (project / "OPENDOT.md").write_text("allow: make\n")
    async with open_chat(scripted=False) as chat:
        await chat.answer("Connect a provider", "escape")
        await chat.sees("has no effect", "No model is connected.")
        await chat.enter("hello")
        await chat.answer("Connect a provider", "escape")
        await chat.until(lambda: chat.app.prompt.text == "hello")
        assert chat.transcript.count("No model is connected.") == 1
