import codecs

import pytest

KEY = "sk-test-0123456789abcdefghijklmnop"


def test_a_new_file_is_written_exactly_with_its_folders_and_can_be_undone(model, project):
    model.ok("write", path="a/b/c.txt", content="é\r\nno final newline")
    assert (project / "a/b/c.txt").read_bytes() == "é\r\nno final newline".encode()
    model.workspace.undo()
    assert list(project.iterdir()) == []


@pytest.mark.parametrize("name", ["notes", "./notes", "link"])
def test_a_file_that_the_user_changed_since_it_was_read_is_not_replaced(model, project, name):
    (project / "notes").write_text("one\n")
    (project / "link").symlink_to("notes")
    model.ok("read", path="notes")
    (project / "notes").write_text("two\n")
    assert "Read it again" in model.fails("write", path=name, content="mine\n")
    assert (project / "notes").read_text() == "two\n"
    model.ok("read", path="notes")
    model.ok("write", path=name, content="mine\n")
    assert (project / "notes").read_text() == "mine\n"


@pytest.mark.parametrize(
    "between",
    [
        ("edit", {"path": "notes", "old": "one", "new": "1"}),
        ("write", {"path": "notes", "content": "more\n", "append": True}),
        ("shell", {"command": "echo more >> notes"}),
    ],
    ids=lambda between: between[0],
)
def test_the_models_own_changes_neither_block_a_write_nor_hide_the_users(model_with, project, between):
    model = model_with(yes=True)
    model.ok("write", path="notes", content="one\n")
    model.ok(between[0], **between[1])
    model.ok("write", path="notes", content="one\n")
    (project / "notes").write_text("one\nthe user's\n")
    model.ok(between[0], **between[1])
    model.fails("write", path="notes", content="mine\n")
    assert "the user's" in (project / "notes").read_text()


def test_a_large_file_that_changed_is_not_replaced_either(model, project):
    (project / "big").write_text("line\n" * 1_000_000)
    model.ok("read", path="big", limit=1)
    with open(project / "big", "a") as file:
        file.write("the user's\n")
    model.fails("write", path="big", content="")


def test_replacing_a_file_that_was_never_read_is_reported_and_undoable(model, project):
    (project / "notes").write_text("the user's\n")
    assert "11 bytes that you had not read" in model.ok("write", path="notes", content="mine\n")
    model.workspace.undo()
    assert (project / "notes").read_text() == "the user's\n"


@pytest.mark.parametrize(
    ("bom", "codec"), [(codecs.BOM_UTF8, "utf-8"), (b"", "cp1252"), (codecs.BOM_UTF16_BE, "utf-16-be")]
)
def test_replacing_and_appending_keep_encoding_and_line_endings(model, project, bom, codec):
    (project / "a").write_bytes(bom + "café\r\n".encode(codec))
    model.ok("write", path="a", content="thé\n")
    model.ok("write", path="a", content="süß\n", append=True)
    assert (project / "a").read_bytes() == bom + "thé\r\nsüß\r\n".encode(codec)


def test_a_mask_is_never_written_over_the_secret_that_it_hid(model_with, project):
    model = model_with(keys={"OPENAI_API_KEY": KEY})
    (project / "config").write_text(f"key={KEY}\nport=1\n")
    first_line = model.ok("read", path="config").splitlines()[0].partition("\t")[2]
    assert KEY not in first_line
    assert "masked" in model.fails("write", path="config", content=f"{first_line}\nport=2\n")
    model.ok("edit", path="config", old="port=1", new="port=2")
    assert (project / "config").read_text() == f"key={KEY}\nport=2\n"


def test_text_is_not_appended_to_a_binary_file(model, project):
    (project / "a").write_bytes(b"\x89\0\1\2")
    model.fails("write", path="a", content="x", append=True)
    assert (project / "a").read_bytes() == b"\x89\0\1\2"


def test_text_does_not_replace_a_document_that_read_only_describes(model, project):
    (project / "a.docx").write_bytes(data := b"PK\3\4\0\0\0\0\x08\x08\xff\xfe")
    assert "not a text file" in model.fails("write", path="a.docx", content="The new wording")
    assert (project / "a.docx").read_bytes() == data


def test_a_folders_name_does_not_become_a_file(model, project):
    assert "folder" in model.fails("write", path="new/", content="")
    assert not list(project.iterdir())


def test_replacing_a_file_keeps_bare_carriage_returns(model, project):
    (project / "a").write_bytes(b"one\rtwo\r")
    model.ok("write", path="a", content="three\nfour\n")
    assert (project / "a").read_bytes() == b"three\rfour\r"


def test_the_model_hears_what_read_could_not_show_it(model, project):
    (project / "a").write_text("line\n" * 2999 + "last")
    assert "continues its last line" in model.ok("write", path="a", content="more\n", append=True)
    assert "continues" not in model.ok("write", path="a", content="more\n", append=True)
    model.ok("read", path="a", limit=5)
    assert "It had 3,001 lines" in model.ok("write", path="a", content="line\n" * 5)


@pytest.mark.parametrize("part", [{"offset": 3}, {"limit": 1}])
def test_a_glance_at_other_lines_does_not_count_as_seeing_the_users_change(model, project, part):
    (project / "notes").write_text("one\ntwo\nthree\n")
    model.ok("read", path="notes")
    (project / "notes").write_text("one\nthe user's\nthree\n")
    model.ok("read", path="notes", **part)
    assert "no offset or limit" in model.fails("write", path="notes", content="1\ntwo\nthree\n")


def test_a_file_too_large_to_replace_can_still_be_appended_to(model, project, monkeypatch):
    monkeypatch.setattr("opendot.tools.files.write.TEXT_LIMIT", 3)
    (project / "log").write_text("one\n")
    assert "is over" in model.fails("write", path="log", content="two\n")
    model.ok("write", path="log", content="two\n", append=True)
    assert (project / "log").read_text() == "one\ntwo\n"
