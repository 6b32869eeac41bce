import codecs
import os
import pickle
import sqlite3
import zipfile
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opendot.errors import OpendotError
from opendot.tools.files.match import applied, plan


def edited(text, old, new, every=False):
    return applied(text, plan(text, old, new, every))


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        ("a\r\nb\r\nc\r\n", "a\nb\n", "a\nx\ny\n", "a\r\nx\r\ny\r\nc\r\n"),
        ("a\r\nb\r\nc\r\n", "b", "b\nx", "a\r\nb\r\nx\r\nc\r\n"),
        ("a\r\nb\r\nc\r\n", "\nb", "\nx", "a\r\nx\r\nc\r\n"),
        ("a\r\nb\r\nc\r\n", "b\n", "", "a\r\nc\r\n"),
        ("a\r\nb\r\nc\n", "b\n", "b\nx\n", "a\r\nb\r\nx\r\nc\n"),
        ("a\nb\r\nc\nd\r\n", "a\nb\nc\nd", "a\nB\nc\nD", "a\nB\r\nc\nD\r\n"),
        ("a\r\nb\nc\r\n", "b", "b\nx", "a\r\nb\nx\nc\r\n"),
        ("a\r\nb", "b", "b\nx", "a\r\nb\r\nx"),
        ("a\r\nb", "b\n", "x\ny\n", "a\r\nx\r\ny"),
        ("a\rb\r", "a\nb", "a\nx\nb", "a\rx\rb\r"),
        ("a\nb\n", "a\r\nb", "a\r\nx", "a\nx\n"),
        ("a\x0cb\u2028c\n", "b\u2028c", "b\u2028d", "a\x0cb\u2028d\n"),
        ("", "", "new\n", "new\n"),
    ],
)
def test_new_lines_end_as_their_neighbours_do(text, old, new, expected):
    assert edited(text, old, new) == expected


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        ("f:\n\tone\n", "    one", "    two", "f:\n\ttwo\n"),
        ("\tif a:\n\t\tb\n", "    if a:\n        b", "    if a:\n        if c:\n            b", None),
        ("\tif a:\n\t\tb\n", "  if a:\n    b", "  if a:\n    if c:\n      b", None),
        ("\tif a:\n\t\tb\n", "if a:\n        b", "if a:\n        if c:\n            b", None),
        ("\tf(a,\n\t     b)\n", "    f(a,\n         b)", "    f(a,\n         c)", "\tf(a,\n\t     c)\n"),
        ("    one\n", "\tone", "\tone\n\t\ttwo", "    one\n        two\n"),
        ("id\tname\n1\tAda\n", "1 Ada", "1 Bea\n2 Cy", "id\tname\n1\tBea\n2\tCy\n"),
        ("a  \n\t\nb\n", "a\n\nb", "a\n\nc", "a  \n\t\nc\n"),
        ("\tx\r\n\ty\r\n", "    x\n    y\n", "    x\n    z\n", "\tx\r\n\tz\r\n"),
        ("\tone\n    one\n", "    one", "    two", "\tone\n    two\n"),
    ],
)
def test_the_files_tabs_and_spaces_are_kept(text, old, new, expected):
    assert edited(text, old, new) == (expected or "\tif a:\n\t\tif c:\n\t\t\tb\n")


@pytest.mark.parametrize(
    ("text", "old", "shown"),
    [
        ("one\nx = 1\ntwo\nx = 1\n", "x = 1", ["2 times", "1\tone", "3\ttwo", "4\tx = 1"]),
        ("x\nx\nx\n", "x\nx", ["2 times"]),
        ("\tgo\nstop\n\tgo\n", "    go", ["2 times", "3\t\tgo"]),
        ("def f():\n\treturn total\n", "return totals + 1", ["not found", "2\t\treturn total"]),
        ("if a:\n    b\nc\n", "if a:\n    b\n    c", ["not found", "3\tc"]),
        ("  a\n  b\n", "    a\n      b", ["not found", "2\t  b"]),
        ("text", "", ["old is empty"]),
    ],
)
def test_an_unclear_edit_is_refused_with_the_real_lines(text, old, shown):
    with pytest.raises(OpendotError) as caught:
        edited(text, old, "new")
    assert all(part in str(caught.value) for part in shown), caught.value


def test_all_replaces_each_match_with_its_own_line_ending():
    assert edited("x\r\nx\n", "x", "y\nz", every=True) == "y\r\nz\r\ny\nz\n"


@given(st.text("ab \t\n", max_size=30), st.text("ab \t\n", max_size=12), st.data())
def test_a_unique_exact_match_is_a_plain_replacement_under_either_line_ending(text, new, data):
    start = data.draw(st.integers(0, len(text)))
    old = text[start : data.draw(st.integers(start, len(text)))]
    if old and old != new and text.find(old) == text.rfind(old):
        expected = text.replace(old, new)
        assert edited(text, old, new) == expected
        if "\n" in text:
            assert edited(text.replace("\n", "\r\n"), old, new) == expected.replace("\n", "\r\n")


@given(*[st.text("ab \t\r\n", max_size=size) for size in (30, 6, 6)], st.booleans())
def test_any_edit_changes_only_what_old_names_or_is_refused(text, old, new, every):
    try:
        splices = plan(text, old, new, every)
    except OpendotError:
        return
    for splice in splices:
        assert text[splice.start : splice.end].split() == old.split()
        assert splice.text.split() == new.split()


@pytest.mark.parametrize(
    ("bom", "codec", "word", "other"),
    [
        (codecs.BOM_UTF8, "utf-8", "café", "thé"),
        (b"", "latin-1", "naïve", "señor"),
        (b"", "cp1252", "£5", "€6"),
        (b"", "shift_jis", "表示する", "こんにちは"),
        (b"", "cp1251", "привет, как дела", "пока"),
        (codecs.BOM_UTF16_LE, "utf-16-le", "café 🙂", "thé"),
        (codecs.BOM_UTF16_BE, "utf-16-be", "café", "thé"),
        (b"", "utf-16-le", "cafe", "thé"),
        (codecs.BOM_UTF32_LE, "utf-32-le", "café", "thé"),
    ],
)
def test_a_file_keeps_its_encoding(model, project, bom, codec, word, other):
    path = project / "a.txt"
    path.write_bytes(bom + f"first\r\nname = {word}\r\nlast".encode(codec))
    assert f"1\tfirst\n2\tname = {word}\n3\tlast" in model.ok("read", path="a.txt")
    model.ok("edit", path="a.txt", old=f"first\nname = {word}", new=f"First\nname = {word}\n{other}")
    assert path.read_bytes() == bom + f"First\r\nname = {word}\r\n{other}\r\nlast".encode(codec)


@pytest.mark.parametrize(
    "rest",
    ["日本語の文章です".encode("cp932") + b"\x87\x90\xee\xf9", "déjà — vu".encode() + b"\xff", b"\x81\xe9"],
    ids=["second spellings in Shift-JIS", "a stray byte in UTF-8", "a byte that cp1252 lacks"],
)
def test_odd_bytes_outside_the_edit_stay(model, project, rest):
    (project / "a").write_bytes(rest + b"\nold\n" + rest)
    model.ok("edit", path="a", old="old", new="new")
    assert (project / "a").read_bytes() == rest + b"\nnew\n" + rest


def test_a_character_that_the_encoding_lacks_is_refused(model, project):
    (project / "a").write_bytes(b"caf\xe9 old\n")
    assert "'✓'" in model.fails("edit", path="a", old="old", new="✓")
    assert (project / "a").read_bytes() == b"caf\xe9 old\n"


def test_an_edit_through_a_link_changes_the_target_and_keeps_link_and_mode(model, project):
    target = project / "run.sh"
    target.write_text("echo old\n")
    target.chmod(0o750)
    (project / "CLAUDE.md").symlink_to("run.sh")
    model.ok("edit", path="CLAUDE.md", old="old", new="new")
    assert os.readlink(project / "CLAUDE.md") == "run.sh"
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("echo new\n", 0o750)
    model.workspace.undo()
    assert target.read_text() == "echo old\n"


def test_a_link_cannot_lead_an_edit_out_of_the_workspace(model, project):
    outside = project.parent / "outside.txt"
    outside.write_text("old")
    (project / "link").symlink_to(outside)
    model.fails("edit", path="link", old="old", new="new")
    assert outside.read_text() == "old"


def test_what_cannot_be_edited_is_refused_and_is_no_action(model, project, files):
    files({"binary": b"\x89\0\1\2old\0", "big": "old"})
    os.truncate(project / "big", 2**31)
    os.link(project / "big", project / "big.docx")
    assert "is over" in model.fails("replace_text", path="big.docx", old="old", new="new")
    os.mkfifo(project / "pipe")
    for name in ("binary", "big", "pipe", "missing", "."):
        model.fails("edit", path=name, old="old", new="new")
    assert "is over" in model.fails("write", path="big", content="more", append=True)
    assert not any(record.changes for record in model.workspace.log())


def test_a_nul_does_not_make_a_utf8_file_a_legacy_one(model, project):
    rest = "const mark = '\0'; // déjà\n".encode() + b"// filler\n" * 30
    (project / "a.js").write_bytes(rest + b"old\n")
    assert "déjà" in model.ok("read", path="a.js")
    model.ok("edit", path="a.js", old="old", new="né")
    assert (project / "a.js").read_bytes() == rest + "né\n".encode()


def test_a_database_or_an_archive_that_is_nearly_all_text_is_not_edited_as_text(model, project):
    text = "old " + "déjà vu, and so on\n" * 50_000
    with closing(sqlite3.connect(project / "a.db")) as database, database:
        database.execute("CREATE TABLE notes AS SELECT ? AS text", (text,))
    with zipfile.ZipFile(project / "a.zip", "w") as archive:
        archive.writestr("a.txt", text)
    (project / "a.pickle").write_bytes(pickle.dumps(text))
    for name in ("a.db", "a.zip", "a.pickle"):
        assert "not a text file" in model.fails("edit", path=name, old="old", new="longer")
        assert "not a text file" in model.fails("write", path=name, content="more", append=True)
    assert "not a text file" in model.fails("write", path="a.db", content="notes")


def test_utf16_that_is_cut_short_is_named_and_left(model, project):
    (project / "a").write_bytes(data := "old text".encode("utf-16")[:-1])
    assert "damaged at byte 16" in model.fails("edit", path="a", old="old", new="new")
    assert (project / "a").read_bytes() == data


def test_a_pdf_made_of_plain_letters_is_still_no_text_file(model, project):
    (project / "a.pdf").write_bytes(data := b"%PDF-1.4\nBT (old) Tj ET\nstartxref\n9\n%%EOF")
    assert "not a text file" in model.fails("edit", path="a.pdf", old="old", new="newer")
    assert "not a text file" in model.fails("write", path="a.pdf", content="The new wording")
    assert "not a text file" in model.fails("write", path="a.pdf", content="More", append=True)
    assert (project / "a.pdf").read_bytes() == data


def test_errors_count_lines_as_read_does(model, files):
    files({"log": "10%\r50%\r100%\nx = 1\nend\nx = 1\n"})
    assert "2\tx = 1\n3\tend" in model.fails("edit", path="log", old="x = 1", new="x = 2")


@pytest.mark.parametrize("half", ["\udce9", "\ud83d"])
def test_half_of_a_character_is_never_written(model, project, half):
    (project / "a").write_text("old")
    assert "half of a character" in model.fails("edit", path="a", old="old", new=half)
    assert "half of a character" in model.fails("write", path="a", content=half, append=True)
    assert (project / "a").read_text() == "old"


def test_equal_matches_each_take_the_ending_of_their_own_line(model, project, files):
    files({"a": b"a;b;c\r\nd;e\nf;g\r\nh;i;j"})
    model.ok("edit", path="a", old=";", new="\n", all=True)
    assert (project / "a").read_bytes() == b"a\r\nb\r\nc\r\nd\ne\nf\r\ng\r\nh\r\ni\r\nj"
