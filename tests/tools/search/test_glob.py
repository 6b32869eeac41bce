import pytest

from opendot.tools.search import glob

pytestmark = pytest.mark.usefixtures("either_way")
NAMES = ["a.py", ".b.py", "src/c.py", "src/d.js", "src/deep/e.py", "app/[id]/f.ts", "out/g.py", ".env"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.py", ".b.py a.py src/c.py src/deep/e.py"),
        ("**/*.py", ".b.py a.py src/c.py src/deep/e.py"),
        ("./*.py", ".b.py a.py"),
        ("src/*", "src/c.py src/d.js"),
        ("src/", "src/c.py src/d.js src/deep/e.py"),
        ("src/**/*.{js,py}", "src/c.py src/d.js src/deep/e.py"),
        ("{src/deep,app}/**", "app/[id]/f.ts src/deep/e.py"),
        ("*/?.py", "src/c.py"),
        ("[!a-c].py", "src/deep/e.py"),
        ("e.py", "src/deep/e.py"),
        (r"app/\[id\]/*", "app/[id]/f.ts"),
        ("app/[id]/*.ts", "app/[id]/f.ts"),
        ("app/[id]/f.ts", "app/[id]/f.ts"),
        ("out/*", "out/g.py"),
        (".env", ".env"),
    ],
)
def test_a_pattern_lists_its_files_in_order(model, files, pattern, expected):
    files(dict.fromkeys(NAMES, "") | {".gitignore": "out\n.env\n"})
    assert model.ok("glob", pattern=pattern).split("\n") == expected.split()


def test_an_absolute_pattern_gives_paths_relative_to_the_workspace(model, project, files):
    files({"src/a.py": ""})
    assert model.ok("glob", pattern=f"{project}/**/*.py") == "src/a.py"


def test_denied_and_hidden_paths_are_never_listed(model_with, home, files):
    files({"a.env": "", "b.txt": ""})
    (home / ".ssh").mkdir()
    (home / ".ssh/id_test").touch()
    model = model_with(deny=("*.env",), yes=True)
    assert model.ok("glob", pattern="**") == "b.txt"
    assert model.ok("glob", pattern="a.env").startswith("No files match")
    assert "id_test" not in model.ok("glob", pattern="~/**")


def test_a_long_list_is_cut(model, files):
    files({f"f{number}": "" for number in range(glob.MOST_FILES + 5)})
    listed = model.ok("glob", pattern="f*").splitlines()
    assert len(listed) == glob.MOST_FILES + 1 and "Narrow" in listed[-1]


def test_hostile_patterns_end_quickly(model, files):
    files({"a" * 200: ""})
    assert model.ok("glob", pattern="*a" * 40 + "*b").startswith("No files match")
    assert "alternatives" in model.fails("glob", pattern="{a,b}" * 40)
