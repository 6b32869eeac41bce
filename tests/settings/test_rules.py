import os

import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st

from opendot.errors import OpendotError
from opendot.settings import load, rules
from opendot.settings.problems import Problems
from tests.saving import SAVED_AS, put

BOOK = """\
Écris en français.
```opendot
# a comment
skip: données, *.log
snapshot: vendor/node_modules
allow: pytest
deny: rm -rf, *.env
```
"""


def loaded(project, text, **flags):
    put(project / "OPENDOT.md", text)
    return load(project, **flags)


@pytest.mark.parametrize("how", SAVED_AS)
def test_prose_and_rules_are_the_same_however_the_file_is_saved(project, how):
    settings = loaded(project, SAVED_AS[how](BOOK), trust=True)
    assert settings.instructions == "Écris en français."
    assert (settings.skip, settings.snapshot) == (("données", "*.log"), ("vendor/node_modules",))
    assert (settings.allow, settings.deny, settings.notices) == (("pytest",), ("rm -rf", "*.env"), ())


@pytest.mark.parametrize(
    "text",
    [
        "~~~opendot\ndeny: rm\n~~~",
        "`````opendot\ndeny: rm\n`````",
        "``` OpenDot \nDENY : rm\n```",
        "```{.opendot}\ndeny:rm\n```",
        '```opendot title="rules"\ndeny: rm,\n````',
        "        ```opendot\n\t\tdeny: rm\n        ```",
        "> ```opendot\n> deny: rm\n> ```",
        "1. ```opendot\n   - deny: rm\n   ```",
        "```opendot\ndeny: rm",
        "```opendot\ndeny: rm  # never, ever\n```",
        "```opendot\ndeny: rm, # never, ever\n```",
        '```opendot\ndeny: "rm"\n```',
        "```opendot\ndeny: `rm`\n```",
        "```opendot\ndeny: “rm”\n```",
        "```opendot\n\u00a0deny：\u00a0rm\u200b\n```",
        "```opendot\ndeny:\n```\n```sh\nls\n```\n```opendot\ndeny: rm\n```",
        "```code``` in a line\n```opendot\ndeny: rm\n```",
    ],
)
def test_a_deny_rule_holds_in_any_style_of_block(project, text):
    assert loaded(project, text).deny == ("rm",)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("deny: rm", 1),
        ("# Rules\n- **Deny**: rm", 2),
        ("## deny: rm", 1),
        ("`deny: rm`", 1),
        ("| deny: rm |", 1),
        ("```\ndeny: rm\n```", 2),
        ("```yaml\ndeny:\n  - rm\n```", 2),
        ('```toml\ndeny = ["rm"]\n```', 2),
        ("```opendt\ndeny: rm\n```", 2),
        ("```opendot deny: rm```", 1),
        ("`opendot deny: rm`", 1),
        ("```\nallow: ls, deny: rm\n```", 2),
        ("```sh\nnever closed\n```opendot\ndeny: rm\n```", 4),
        ("```opendot\ndeny rm\n```", 2),
        ("```opendot\ndeny:\n  - rm\n```", 3),
        ("```opendot\ndeny: curl,\n  rm\n```", 3),
        ("```opendot\nallow: ls, deny: rm\n```", 2),
        ("```opendot\nskip: a deny:rm\n```", 2),
        ("```opendot\ndeny: [rm, curl]\n```", 2),
        ("```opendot\ndeny: rm –rf\n```", 2),
        ("```opendot\ndeny: rm; curl\n```", 2),
        ("```opendot\ndeny: *.{env,pem}\n```", 2),
        ('```opendot\ndeny: "rm" "curl"\n```', 2),
    ],
)
def test_a_deny_rule_that_would_not_hold_is_an_error_naming_its_line(project, text, line):
    with pytest.raises(OpendotError, match=f"OPENDOT.md, line {line}:"):
        loaded(project, text)


def test_a_misspelt_rule_suggests_the_right_one(project):
    with pytest.raises(OpendotError, match=r"line 3: `denny: rm`.*Did you mean `deny`"):
        loaded(project, "Hello\n```opendot\ndenny: rm\n```")


def test_quotes_keep_commas_and_hashes_in_a_pattern(project):
    settings = loaded(project, '```opendot\ndeny: "a, b", "#c", d#e, it\'s\nskip: [Bb]in, *.py[co]\n```')
    assert (settings.deny, settings.skip) == (("a, b", "#c", "d#e", "it's"), ("[Bb]in", "*.py[co]"))


def test_prose_about_rules_is_prose(project):
    text = "`deny:` rules always apply.\nWe deny: nothing.\nSkip: the introduction.\n```sh\nmake\n```"
    settings = loaded(project, text)
    assert (settings.instructions, settings.notices) == (text, ())


def test_an_example_inside_another_block_grants_nothing(project):
    settings = loaded(project, "````markdown\n```opendot\nallow: *\n```\n````", trust=True)
    assert settings.allow == ()
    assert "line 3" in settings.notices[0]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-32", "latin-1"])
def test_another_encoding_is_refused_by_name(project, encoding):
    with pytest.raises(OpendotError, match="UTF-8"):
        loaded(project, BOOK.encode(encoding))


@pytest.mark.parametrize(
    "make",
    [os.mkfifo, os.mkdir, lambda path: path.symlink_to("gone"), lambda path: put(path, "x" * (2**20 + 1))],
)
def test_a_rule_file_that_cannot_be_read_is_an_error_unless_lenient(project, make):
    make(project / "OPENDOT.md")
    with pytest.raises(OpendotError, match=r"OPENDOT\.md"):
        load(project)
    assert "OPENDOT.md" in load(project, lenient=True).notices[0]


def test_lenient_loading_keeps_the_lines_that_parsed(project):
    settings = loaded(project, "```opendot\nskip: a\nnonsense\nskip: b\n```", lenient=True)
    assert settings.skip == ("a", "b")
    assert "line 3" in settings.notices[0]


def test_a_rule_file_under_a_near_name_is_pointed_out(project):
    put(project / "OPENDOT.md.txt", BOOK)
    assert "OPENDOT.md.txt is not read" in load(project).notices[0]


def test_the_prose_of_agents_md_comes_before_ours(project):
    put(project / "AGENTS.md", "Common.\n")
    assert loaded(project, "Ours.\n").instructions == "Common.\n\nOurs."


def test_agents_md_as_a_link_to_ours_is_read_once(project):
    (project / "AGENTS.md").symlink_to("OPENDOT.md")
    assert loaded(project, BOOK).instructions == "Écris en français."


def test_rules_in_agents_md_are_an_error(project):
    put(project / "AGENTS.md", BOOK)
    with pytest.raises(OpendotError, match=r"AGENTS\.md, line 2.*OPENDOT\.md"):
        load(project)


@pytest.mark.parametrize("unit", [" ", "-", "- ", "`", "1.", '"', "“", "“,", "a ", "deny ", "]  ", "#", "*"])
@pytest.mark.parametrize("start", ["", "```opendot ", "```opendot\ndeny: a", "```opendot\ndeny: ["])
def test_a_very_long_line_costs_one_pass(start, unit):
    text = f"```opendot\ndeny: first\n```\n{start}{unit * 60_000}x"
    assert rules.parse(text, "OPENDOT.md", Problems(lenient=True)).rules["deny"][0] == "first"


LINES = [
    "```",
    "~~~",
    "````",
    "```opendot",
    "~~~opendot",
    "```sh",
    "> ```opendot",
    "",
    "# x",
    "skip: a",
    "hi",
]


@examples(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(st.sampled_from(LINES)), st.text(" \t>", max_size=6), st.lists(st.sampled_from(LINES)))
def test_a_deny_line_is_obeyed_or_reported_wherever_it_stands(before, margin, after):
    problems = Problems(lenient=True)
    book = rules.parse("\n".join([*before, f"{margin}Deny: rm", *after]), "OPENDOT.md", problems)
    reported = any(f"line {len(before) + 1}:" in notice for notice in problems.notices)
    assert (book.rules["deny"] == ("rm",)) != reported
