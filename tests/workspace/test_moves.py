import pytest

from opendot.errors import UsageError
from opendot.workspace import moves


@pytest.mark.parametrize(
    ("verb", "line", "given"),
    [
        ("undo", "", {}),
        ("undo", "--path 'a b' 000004 --path=c --only", {"id": 4, "only": True, "paths": ["a b", "c"]}),
        ("diff", "--redo", {"redo": True}),
        ("log", "--all -n 3", {"all": True, "last": 3}),
    ],
)
def test_only_what_was_typed_is_given(verb, line, given):
    assert moves.parse(verb, line) == given


@pytest.mark.parametrize("line", ["1 2", "that", "it's", "--f", "--path", "--redo", "-h"])
def test_anything_else_is_answered_with_the_usage(line):
    with pytest.raises(UsageError) as raised:
        moves.parse("undo", line)
    assert raised.value.hint.startswith("Usage: /undo [ID]")
