import os
import re
import tracemalloc

import pytest


@pytest.mark.parametrize("data", [b"a\nb\n", b"a\r\nb\r\n", b"\xef\xbb\xbfa\nb", b"a\rb\r", b"a\r\nb\n"])
def test_a_file_reads_the_same_however_it_was_saved(model, files, data):
    files({"f": data})
    assert model.ok("read", path="f") == "1\ta\n2\tb"


def test_following_the_offsets_gives_every_line_once(model_with, files):
    model = model_with(max_tool_output=1000)
    lines = [f"line {number} " + "é" * (number % 90) for number in range(300)]
    files({"f": "\n".join(lines)})
    got, offset = [], 1
    while offset:
        page = model.ok("read", path="f", offset=offset)
        assert len(page) <= 1000
        got += re.findall(r"^\d+\t(.*)", page, re.MULTILINE)
        more = re.search(r"offset=(\d+)", page)
        offset = more and int(more[1])
    assert got == lines


def test_the_ends_of_a_file_are_explained(model, files):
    files({"f": "a\nb\nc\n", "empty": ""})
    assert model.ok("read", path="f", offset=2, limit=1) == "2\tb\n[More follows. Continue with offset=3.]"
    assert "past the end, which is at 3" in model.fails("read", path="f", offset=4)
    assert "negative" in model.fails("read", path="f", offset=-1)
    assert model.ok("read", path="empty") == "[Empty file]"


def test_a_huge_line_is_cut_and_passed_in_bounded_memory(model, files):
    files({"f": b"x" * 50_000_000 + b"\nnext\n"})
    model.ok("read", path=".")
    tracemalloc.start()
    try:
        first, second = model.ok("read", path="f"), model.ok("read", path="f", offset=2)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "The line is cut" in first and "offset=2" in first
    assert second == "2\tnext"
    assert peak < 15_000_000


def test_terminal_escapes_do_not_make_a_log_binary(model, files):
    files({"log": "\x1b[31mred\x1b[0m\n" * 20, "blob": bytes(range(256))})
    assert "red" in model.ok("read", path="log")
    assert "binary file of 256 bytes" in model.fails("read", path="blob")
    files({"a.XLS": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600)})
    assert "Office 2003" in model.fails("read", path="a.XLS")


@pytest.mark.parametrize("name", ["pipe", "pipe.pdf"])
def test_a_fifo_is_refused_and_not_waited_for(model, project, name):
    os.mkfifo(project / name)
    assert "not an ordinary file" in model.fails("read", path=name)


def test_a_folder_lists_folders_first_and_leaves_out_what_is_denied(model_with, project, files):
    files({"b.txt": "12", "z/inner": "", "secret.env": "x", "two\nlines": "1"})
    (project / "link").symlink_to("b.txt")
    listing = model_with(deny=("*.env",)).ok("read", path=".")
    assert listing == 'z/\nb.txt (2 bytes)\nlink -> b.txt\n"two\\nlines" (1 byte)'


def test_a_missing_file_suggests_near_names_but_no_denied_one(model_with, files):
    files({"config.py": "", "config.pem": ""})
    error = model_with(deny=("*.pem",)).fails("read", path="config.p")
    assert "config.py" in error and "config.pem" not in error


def test_denied_and_hidden_files_are_not_read_even_through_a_link(model_with, project, home, files):
    files({"a.env": "hunter2"})
    (home / ".ssh").mkdir()
    (home / ".ssh/id_test").write_text("hunter2")
    (project / "to-env").symlink_to("a.env")
    (project / "to-key").symlink_to(home / ".ssh/id_test")
    model = model_with(deny=("*.env",))
    for path in ("a.env", "to-env", "to-key", "~/.ssh/id_test"):
        assert "hunter2" not in model.fails("read", path=path)


def test_a_registered_reader_takes_over_its_extension(model, files):
    files({"a.FOO": "x"})
    model.registry.add_reader("foo", lambda context, path, offset, limit: f"{path.name} {offset} {limit}")
    assert model.ok("read", path="a.FOO", offset=2) == "a.FOO 2 None"


@pytest.mark.parametrize("codec", ["utf-8", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_any_offset_lands_on_its_line(model, files, codec, ending):
    lines = [""] * 40 + ["é" * (number % 7) + str(number) for number in range(460)]
    files({"f": ending.join(lines).encode(codec)})
    for offset in (2, 40, 41, 42, 333, 500):
        assert model.ok("read", path="f", offset=offset).split("\n")[0] == f"{offset}\t{lines[offset - 1]}"
    for offset in (501, 502, 9999):
        assert "past the end, which is at 500" in model.fails("read", path="f", offset=offset)


def test_a_folder_is_paged_past_denied_names(model_with, files):
    files(dict.fromkeys(["a", "b.env", "c", "d"], ""))
    model = model_with(deny=("*.env",))
    assert model.ok("read", path=".", limit=2).endswith(
        "c (0 bytes)\n[More follows. Continue with offset=4.]"
    )
    assert model.ok("read", path=".", offset=4) == "d (0 bytes)"
    assert "past the end" in model.fails("read", path=".", offset=5)
