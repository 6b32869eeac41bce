from hypothesis import given, settings
from hypothesis import strategies as st

from opendot.workspace.shell.output import Capped, cap


def test_text_that_fits_is_left_alone(tmp_path):
    assert cap("x" * 10, 10, tmp_path) == "x" * 10
    assert not list(tmp_path.iterdir())


def test_longer_text_is_cut_between_lines_and_saved_whole(tmp_path):
    text = "".join(f"line {n}\n" for n in range(1000))
    lines = cap(text, 200, tmp_path).splitlines()
    (saved,) = tmp_path.iterdir()
    (note,) = (line for line in lines if line not in text.splitlines())
    assert (lines[0], lines[-1]) == ("line 0", "line 999")
    assert str(saved) in note
    assert saved.read_text() == text


def test_no_file_is_named_when_none_could_be_written(tmp_path):
    assert cap("a" * 50 + "z" * 50, 10, tmp_path / "gone") == "aaaaa\n[90 characters left out]\nzzzzz"


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("ab\né", max_size=12)), st.integers(1, 30))
def test_the_result_does_not_depend_on_how_the_text_arrived(tmp_path_factory, pieces, limit):
    nowhere = tmp_path_factory.getbasetemp() / "nowhere"
    capped = Capped(limit, nowhere)
    for piece in pieces:
        capped.add(piece)
    assert capped.finish() == cap("".join(pieces), limit, nowhere)
