import os

import pytest

from opendot.tools.search import grep, lines

pytestmark = pytest.mark.usefixtures("either_way")
KEY = "sk-test-0123456789abcdefghijklmnop"


@pytest.mark.parametrize(
    ("pattern", "numbers"),
    [
        ("alpha", [1, 3]),
        ("(?i)alpha", [1, 2, 3]),
        (r"^alpha$", [1]),
        (r"\Aalpha", [1, 3]),
        (r"alpha(?!\s)", [1]),
        (r"(?<=alpha )beta", [3]),
        (r"alpha\sAlpha", []),
        (r"^\p{Lu}", [2]),
        ("[[:digit:]]{2}", [4]),
        ("-v", [4]),
        ("{e}", [5]),
        ("call(", [5]),
        (r"\<b\>", [6]),
        ("café", [7]),
        ("^$", [8]),
    ],
)
@pytest.mark.parametrize(
    ("codec", "ending"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\n")]
)
def test_a_pattern_finds_the_same_lines_however_the_file_was_saved(
    model, files, pattern, numbers, codec, ending
):
    text = ["alpha", "Alpha", "alpha beta", "-v 42", "call({e})", "<b>", "café", "", "last"]
    files({"f": ending.join(text).encode(codec)})
    found = [line for line in model.ok("grep", pattern=pattern).splitlines() if line.startswith("f:")]
    assert found == [f"f:{number}:{text[number - 1]}" for number in numbers]


def test_dot_files_are_searched_but_not_ignored_or_binary_ones(model, files):
    files({".gitignore": "out/\n", ".ci/run": "hit", "out/a": "hit", "blob": b"hit\0", ".git/x": "hit"})
    assert model.ok("grep", pattern="hit") == ".ci/run:1:hit"
    assert model.ok("grep", pattern="hit", path="out") == "out/a:1:hit"
    assert model.ok("grep", pattern="hit", path="out/a") == "out/a:1:hit"
    assert "binary data" in model.ok("grep", pattern="hit", path="blob")


def test_denied_and_hidden_files_leave_no_trace(model_with, home, files):
    files({"a.env": "hunter2", "b.txt": "hunter2"})
    (home / ".ssh").mkdir()
    (home / ".ssh/id_test").write_text("hunter2")
    (home / "note").write_text("hunter2")
    model = model_with(deny=("*.env",), yes=True)
    assert model.ok("grep", pattern="hunter") == "b.txt:1:hunter2"
    assert model.ok("grep", pattern="hunter", path="~") == f"{home.resolve()}/note:1:hunter2"
    model.fails("grep", pattern="hunter", path="a.env")


def test_many_matches_are_cut_and_one_file_cannot_crowd_out_the_rest(model, files):
    files({f"f{number:02}": "hit\n" * 50 for number in range(20)})
    found = model.ok("grep", pattern="hit").splitlines()
    assert len(found) == grep.MOST_LINES + 1 and "Narrow" in found[-1]
    assert "More in this file" in found[grep.MOST_LINES_OF_A_FILE] and "f05:1:hit" in found
    assert len(model.ok("grep", pattern="hit", path="f00").splitlines()) == 50


def test_line_numbers_hold_across_a_large_file_and_a_long_line_shows_the_match(model, files):
    files({"f": "é filler\n" * 300_000 + "x " * 900_000 + "needle " + "y " * 500})
    found = model.ok("grep", pattern="needle")
    assert found.startswith("f:300001:…") and "needle" in found and len(found) < 300


def test_a_cut_line_never_shows_part_of_a_key(model_with, files):
    files({f"f{pad:03}": "hit " + "." * pad + KEY + " ." * 200 for pad in range(195, 245)})
    assert "sk-test" not in model_with(keys={"OPENAI_API_KEY": KEY}).ok("grep", pattern="hit")


def test_odd_names_stay_on_one_line(model, project):
    (project / "-a\nb").write_text("hit")
    assert model.ok("grep", pattern="hit") == '"-a\\nb":1:hit'


def test_a_pattern_that_backtracks_for_ever_is_stopped(model, files, monkeypatch):
    monkeypatch.setattr(lines, "_LINE_SECONDS", 0.1)
    files({"f": "a" * 60 + "b"})
    assert "backtracks" in model.fails("grep", pattern=r"^(a|aa)+(?=c)")


def test_bad_paths_and_patterns_are_errors(model, project):
    os.mkfifo(project / "pipe")
    assert "not an ordinary file" in model.fails("grep", pattern="a", path="pipe")
    assert "does not exist" in model.fails("grep", pattern="a", path="*.py")
    assert "one line" in model.fails("grep", pattern="a\nb")
