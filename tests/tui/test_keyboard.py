import pytest
from textual import events

from opendot.tui.terminal import Keyboard


def read(*chunks):
    keyboard = Keyboard()
    found = [event for chunk in chunks for event in keyboard.feed(chunk)]
    return [("paste", each.text) if isinstance(each, events.Paste) else each.character for each in found]


@pytest.mark.parametrize("size", [1, 2, 5, 1000])
def test_a_paste_with_escapes_arrives_whole_however_it_is_cut(size):
    text = "\x1b[31mrot\x1b[0m, grün\ra line that is longer than any sequence\x1b\rlast"
    sent = b"a\x1b[200~" + text.encode() + b"\x1b[201~b"
    chunks = [sent[at : at + size] for at in range(0, len(sent), size)]
    assert read(*chunks) == ["a", ("paste", text), "b"]


def test_a_byte_that_is_not_utf8_is_one_odd_character():
    assert read(b"a\xe9b\xc3", b"\xa9") == ["a", "\ufffd", "b", "é"]


@pytest.mark.parametrize("sequence", [b"\x1b[99999999u", b"\x1b[1:1~"])
def test_a_malformed_sequence_is_dropped(sequence):
    assert read(b"a" + sequence, b"b") == ["a", "b"]
