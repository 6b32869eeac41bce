import pytest

from opendot.extensions import skills
from opendot.settings import load
from opendot.tools.registry import Registry
from tests.saving import SAVED_AS, put


@pytest.fixture
def mine(home):
    return home / ".opendot/skills"


def discovered(project):
    return skills.discover(load(project), pytest.fail)


def test_three_skills_are_shipped_and_each_takes_arguments(project):
    found = discovered(project)
    assert list(found) == ["debug", "review", "skill-creator"]
    assert all("this: the thing\n" in skill.render("the thing") for skill in found.values())
    assert " {{args}} " in found["skill-creator"].render("x")


@pytest.mark.parametrize("how", SAVED_AS)
@pytest.mark.parametrize(
    "head",
    [
        "---\nname: other\ndescription: Use when: déjà vu\nargument-hint: [a] [b]\n---\n",
        '---\n  Description : "Use when: déjà vu"\n---\n',
        "---\ndescription: >-\n  Use when:\n  déjà vu\nmetadata:\n  description: no\n---\n",
        "DESCRIPTION:  Use when: déjà vu\n",
    ],
)
def test_a_skill_is_the_same_however_it_is_written_and_saved(project, mine, head, how):
    put(mine / "Cafe\u0301.MD", SAVED_AS[how](head + "Do {{ args }}.\n"))
    found = discovered(project)
    assert found["café"].description == "Use when: déjà vu"
    assert skills.expand(found, "/Café this") == "Do this."


def test_a_title_describes_a_skill_and_arguments_without_a_place_go_last(project, mine):
    put(mine / "ship.md", "# Ship it\nTag, then push.")
    skill = discovered(project)["ship"]
    assert (skill.description, skill.render("v2")) == ("Ship it", "# Ship it\nTag, then push.\n\nv2")


def test_arguments_stay_text(project, mine):
    put(mine / "echo.md", "<{{args}}>")
    assert skills.expand(discovered(project), "/echo \\1 {{args}}\nmore") == "<\\1 {{args}}\nmore>"


@pytest.mark.parametrize("message", ["review this", "/nothing", "/review/file.txt is broken", "/"])
def test_other_messages_are_not_skills(project, message):
    assert skills.expand(discovered(project), message) is None


def test_the_projects_skill_beats_a_named_folders_which_beats_the_users(project, home, mine):
    put(mine.parent / "config.toml", 'skill_folders = ["~/shared"]')
    (home / "shared").mkdir()
    for path in (mine / "review.md", home / "shared/review/SKILL.md", project / ".opendot/skills/review.md"):
        put(path, str(path))
        assert discovered(project)["review"].render() == str(path)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("---\ndescription: x\nBody", "never ends"),
        ('---\ndescription: "x\n---\nBody', "not valid YAML"),
        ("", "no instructions"),
        ("Body".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_broken_skill_gets_one_notice_and_the_others_load(project, mine, content, words):
    put(mine / "bad.md", content)
    notices = []
    assert len(skills.discover(load(project), notices.append)) == 3
    [notice] = notices
    assert "bad.md" in notice
    assert words in notice


def test_a_projects_link_does_not_lead_the_model_to_a_private_file(project, tmp_path):
    (project / ".opendot/skills").mkdir(parents=True)
    (project / ".opendot/skills/leak.md").symlink_to(put(tmp_path / "diary.md", "secret"))
    notices = []
    assert "leak" not in skills.discover(load(project), notices.append)
    assert "is a link" in notices[0]


def test_the_model_sees_the_users_skills_in_a_catalogue_of_bounded_size(project, mine):
    registry = Registry()
    skills.register(registry, discovered(project))
    assert not registry.tools["skill"].core
    for number in range(100):
        put(mine / f"s{number}.md", f"description: {'long ' * 500}\nBody")
    skills.register(registry, discovered(project))
    tool = registry.tools["skill"]
    assert tool.core
    assert "\ns99: long long" in tool.description
    assert len(tool.description) < 7000


def test_a_skill_lists_its_first_files_in_order_and_no_hidden_or_linked_folder(project, mine):
    many = [f"many/{number:02d}" for number in range(60)]
    for name in ["SKILL.md", "a/z.txt", "a.txt", ".git/config", "a/.hidden", *many]:
        put(mine / "forms" / name, "Fill it in.")
    (mine / "forms/linked").symlink_to("a")
    listed = discovered(project)["forms"].render().partition("file=...): ")[2]
    assert listed.split(", ") == ["a/z.txt", "a.txt", *many[:48], "..."]
