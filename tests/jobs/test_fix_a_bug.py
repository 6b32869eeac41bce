import sys

from tests.scripted import call
from tests.trees import make, numbered, sh, walk

NOTES = "".join(f"# {line}\n" for line in numbered(8).splitlines())
TEST = "from shop import total\n\nassert total([2, 3]) == 5\nprint('passed')\n"
RUN_TESTS = f"{sys.executable} check.py"


def test_a_bug_is_fixed_and_committed_around_the_users_own_edit(person, project):
    source = project / "shop.py"
    make(
        project,
        {"shop.py": f"def total(prices):\n    return sum(prices[1:])\n{NOTES}", ".gitignore": "*.pyc"},
    )
    sh(project, "git init -q && git add . && git commit -qm Start")
    first_commit = sh(project, "git rev-parse HEAD")

    said = person.interrupts(
        "total() is too low. Fix it, with a test.",
        call("grep", pattern="def total"),
        call("read", path="shop.py"),
        call("write", path="check.py", content=TEST),
        call("shell", command=f"{RUN_TESTS}; echo waiting; sleep 600"),
        once_it_prints="waiting",
    )
    assert "opendot undo 1" in said and "--session" in said
    source.write_text(source.read_text() + "# mine\n")

    overwritten, _, tested, _ = person.asks(
        "Go on, and commit.",
        call("write", path="shop.py", content="def total(prices):\n    return sum(prices)\n"),
        call("edit", path="shop.py", old="prices[1:]", new="prices"),
        call("shell", command=RUN_TESTS),
        call("shell", command="git add -A && git commit -qm 'Count the first price'"),
        "Fixed and committed.",
    )
    assert "changed since you last read it" in overwritten and "passed" in tested
    assert "AssertionError" in person.model_was_told
    assert sh(project, "git status --short") == "" and "# mine" in sh(project, "git show")
    done, commit = walk(project, without={".git", "__pycache__"}), sh(project, "git rev-parse HEAD")

    person.types("log")
    person.types("undo", "1")
    assert sh(project, "git rev-parse HEAD") == first_commit
    assert sh(project, "git status --short") == " M shop.py\n"
    assert "prices[1:]" in source.read_text() and source.read_text().endswith("# mine\n")
    person.asks("Where are we?", "You took it back.")
    assert "An undo or redo changed" in person.model_was_told

    person.types("redo")
    assert walk(project, without={".git", "__pycache__"}) == done
    assert sh(project, "git fsck --no-dangling && git rev-parse HEAD") == commit
