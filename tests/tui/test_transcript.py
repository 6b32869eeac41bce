import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from opendot.history.diff import FileDiff
from opendot.tui.blocks import diff, markdown
from opendot.tui.blocks.block import Note, Said
from opendot.tui.blocks.reply import Reply, Thought
from opendot.tui.text import plain, printed

PIECES = [
    *("# Title\n", "word ", "**bold** ", "`code` ", "\n", "\n\n", "\r\n", "- item\n", "1. one\n", "  - in\n"),
    *(
        "> quote\n",
        "```python\n",
        "```\n",
        "| a | b |\n",
        "|---|--:|\n",
        "---\n",
        "漢字",
        "\t",
        "\x0c",
        "    ",
    ),
    *("[link](https://example.com) ", "x" * 70),
]


def laid_out(*chunks, width=40):
    reply = Reply()
    for chunk in chunks:
        reply.append(chunk)
        reply.lines(width)
    return [line.plain.rstrip() for line in reply.lines(width)]


@settings(max_examples=60, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from(PIECES), max_size=25), st.integers(1, 9))
def test_a_reply_looks_the_same_however_it_was_cut_into_chunks_and_fits_its_width(pieces, size):
    text = "".join(pieces)
    whole = Reply()
    whole.append(text)
    assert all(line.cell_length <= 40 for line in whole.lines(40))
    assert laid_out(*(text[at : at + size] for at in range(0, len(text), size))) == laid_out(text)


LONG = {
    "list": ("", "- **item** {0}\n"),
    "numbers": ("", "1. item {0}\n\n"),
    "nested": ("1. one\n1. two\n", "   1. item {0}\n"),
    "table": ("| n | a |\n|--:|---|\n", "| {0:03} | **bold** |\n"),
    "code": ("```\n", "line {0}\n"),
    "code in a list": ("- one\n- two\n\n  ```\n", "  line {0}\r\n"),
    "quotation": ("", "> part {0}\n>\n"),
    "paragraph": ("", "line {0}\n"),
}


@pytest.mark.parametrize(("opening", "line"), LONG.values(), ids=LONG)
def test_only_the_end_of_a_long_block_is_read_again(opening, line, monkeypatch):
    text, read = opening + "".join(map(line.format, range(130))) + "\nThe end.", []
    whole = laid_out(text)
    monkeypatch.setattr(markdown, "plain", lambda text: read.append(text.count("\n")) or plain(text))
    assert laid_out(*(text[at : at + 23] for at in range(0, len(text), 23))) == whole
    assert 0 < max(read) < 75


def test_what_comes_late_still_changes_the_start_of_its_block():
    reply = Reply()
    for chunk in ("| a | b |\n|---|---|\n", *["| 1 | 2 |\n"] * 30, "| wider | 2 |"):
        reply.append(chunk)
        reply.lines(40)
    reply.finish()
    assert reply.lines(40)[0].plain == "● a      b"
    assert laid_out(*["line\n"] * 30, "===\n", "next")[-3:] == ["  line", "", "  next"]


def test_expanded_reasoning_keeps_every_line_as_it_arrives():
    thought = Thought()
    thought.expand(True)
    for letter in "\none two\n\nthree \nfour":
        thought.append(letter)
        thought.lines(40)
    assert [line.plain.rstrip() for line in thought.lines(40)] == ["∴ one two", "", "  three", "  four"]
    assert [line.plain.rstrip() for line in thought.lines(7)][:2] == ["∴ one", "  two"]


def test_markdown_is_laid_out_and_no_link_hides_its_address():
    text = (
        "# Plan\n\n3. see [docs](https://a.example)\n   - <b>deep</b>\n\n| n | cost |\n|---|--:|\n| tea | 2 |"
    )
    assert laid_out(text) == [
        "● Plan",
        "",
        "  3. see docs (https://a.example)",
        "     • <b>deep</b>",
        "",
        "  n    cost",
        "  ───  ────",
        "  tea     2",
    ]


@pytest.mark.parametrize("language", ["", "python", "no-such-language"])
def test_code_keeps_every_line_and_its_indent(language):
    assert laid_out(f"```{language}\n\nif a:\n\n    b()\n\n```") == ["●", "   if a:", "", "       b()", ""]


def test_output_is_shown_as_a_terminal_would_leave_it():
    assert printed("\x1b[31mred\x1b[0m\r\n10%\r100%\nbell\x07\n") == ["red", "100%", "bell␇"]


def test_a_diff_numbers_its_lines_and_does_not_mistake_content_for_a_header():
    text = "diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -9,2 +9,2 @@\n same\r\n--- gone\n+++ come\n"
    lines = [line.plain.rstrip() for line in diff.full([FileDiff("f", "modified", text, 1, 1)], 40)]
    assert lines == ["~ f  +1  -1", "   9   same", "  10 - -- gone", "  10 + ++ come"]


def test_a_large_file_does_not_hide_the_other_changes():
    large = FileDiff("large", "added", "diff\n@@ -0,0 +1,9999 @@\n" + "+x\n" * 9999, 9999)
    small = FileDiff("small", "added", "diff\n@@ -0,0 +1,1 @@\n+y\n", 1)
    lines = [line.plain.rstrip() for line in diff.full([large, small], 80)]
    assert len(lines) < 2000 and lines[-2:] == ["+ small  +1", "   1 + y"]


@pytest.mark.parametrize("text", ["row\n" * 100_000, "word " * 100_000], ids=["lines", "words"])
def test_a_huge_message_is_shown_in_part_and_says_so(text):
    said = Said(text)
    assert "(ctrl+o)" in said.lines(80)[-1].plain
    said.expand(True)
    assert len(said.lines(80)) < 2000 and "/export has it all" in said.lines(80)[-1].plain


class Counted(Note):
    drawn = 0

    def draw(self, width):
        Counted.drawn += 1
        return super().draw(width)


async def test_a_long_transcript_lays_out_only_its_end_and_scrolls_back_to_its_start(open_chat):
    async with open_chat(size=(80, 60)) as chat:
        pager, Counted.drawn = chat.app.transcript, 0
        pager.show(Counted(f"line {number}.") for number in range(500))
        await chat.sees("line 499.")
        assert Counted.drawn < 200
        await chat.press("pageup")
        await chat.until(lambda: "line 499." not in chat.screen)
        before = chat.screen.split(".")[0]
        chat.app.note("Something new")
        await chat.pilot.pause(0.1)
        assert chat.screen.split(".")[0] == before
        await chat.until(lambda: pager.page(-1) or "line 0." in chat.screen)
        await chat.enter("/version")
        await chat.sees("Something new")


async def test_ctrl_c_copies_what_the_mouse_has_selected(open_chat):
    async with open_chat() as chat:
        chat.app.transcript.show([Note("first words"), Note("second words")])
        await chat.sees("second words")
        await chat.pilot.mouse_down(offset=(9, 0))
        await chat.pilot.hover(offset=(8, 1))
        await chat.pilot.mouse_up(offset=(8, 1))
        await chat.press("ctrl+c")
        assert chat.app.clipboard == "words\n· second"
