import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from opendot.errors import OpendotError
from opendot.settings import load
from opendot.tools import memory

KEY = "sk-test-0123456789abcdefghijklmnop"


def test_a_fact_is_saved_found_recalled_and_deleted(model, project):
    assert memory.recall(load(project)) == ""
    assert model.ok("save_memory", fact="Tests run\nwith tox") == "Saved as p1."
    model.ok("save_memory", fact="Deploys are on Friday")
    assert model.ok("search_memory", query="testing").startswith("[p1] Tests run with tox (project")
    assert "[p1] Tests run with tox\n[p2]" in memory.recall(load(project))
    model.ok("delete_memory", id="p1")
    assert model.ok("search_memory", query="tox") == "No memories match."
    assert model.notices[-1] == "Forgot [p1] Tests run with tox"
    assert list(project.iterdir()) == []


def test_the_users_memory_asks_first_and_reaches_other_projects(model, tmp_path):
    model.ok("save_memory", fact="only here")
    model.fails("save_memory", fact="unasked", scope="user")
    model.answers.append("once")
    model.ok("save_memory", fact="everywhere", scope="user")
    model.fails("delete_memory", id="u1")
    (tmp_path / "other").mkdir()
    assert [each.text for each in memory.memories(load(tmp_path / "other"))] == ["everywhere"]


def test_a_key_is_never_saved(model_with):
    model = model_with(keys={"OPENAI_API_KEY": KEY})
    model.ok("save_memory", fact=f"The key is {KEY}")
    assert KEY not in (model.workspace.settings.data / "memory.json").read_text()


def test_a_repeated_fact_is_kept_once_and_an_id_is_never_used_again(project):
    settings = load(project)
    assert memory.add(settings, "a") == memory.add(settings, "a")
    memory.remove(settings, "p1")
    assert memory.add(settings, "b").id == "p2"
    with pytest.raises(OpendotError, match="no memory p1"):
        memory.remove(settings, "p1")


def test_sessions_that_save_at_once_lose_nothing(project):
    settings = load(project)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: memory.add(settings, f"fact {number}"), range(24)))
    assert len({each.id for each in memory.memories(settings)}) == 24


def test_recall_keeps_the_newest_within_its_budget(project):
    settings = load(project)
    for number in range(10):
        memory.add(settings, f"fact{number} " + "x" * 500)
    recalled = memory.recall(settings)
    assert "fact9" in recalled and "fact6" not in recalled and "7 older ones" in recalled


@pytest.mark.parametrize(("text", "cause"), [('{"version": 2, "memories": {}}', "newer"), ("{", "damaged")])
def test_a_newer_or_damaged_file_is_named_and_left_untouched(project, text, cause):
    settings = load(project)
    memory.add(settings, "a")
    (settings.data / "memory.json").write_text(text)
    with pytest.raises(OpendotError, match=cause):
        memory.add(settings, "b")
    assert cause in memory.recall(settings)
    assert (settings.data / "memory.json").read_text() == text


def test_memories_stored_in_format_1_open_whole_and_can_be_added_to(project):
    """The files were written by the release that introduced the format. Never write them again."""
    settings = load(project)
    for scope, folder in (("user", settings.home), ("project", settings.data)):
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(Path(__file__).with_name("memory_format1") / f"{scope}.json", folder / "memory.json")
    stored = memory.memories(settings)
    assert [(each.id, each.scope, each.text, str(each.saved)) for each in stored] == [
        ("u1", "user", "Répondre en français 🙂", "2027-01-02"),
        ("p1", "project", 'Tests run with "tox -e py" in C:\\src', "2027-01-02"),
        ("p3", "project", "Deploys are on Friday", "2027-01-02"),
    ]
    added = memory.add(settings, "new")
    assert added.id == "p5"
    assert memory.memories(settings) == [*stored, added]
