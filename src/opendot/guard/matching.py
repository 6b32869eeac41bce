"""Matches rules against the parts of a command.

A deny rule is read generously, so that no other spelling of a command gets past it. An allow rule is read
strictly: it has to match from the program's name on.
"""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from opendot.guard.disk import MAX_PATH, within
from opendot.guard.findings import Part
from opendot.guard.rules import Rule, fold, rule
from opendot.guard.suggestions import program_name, unversioned

# Spellings that mean the same, by program. The first of each group stands for the rest.
_SYNONYMS = {
    "": ("-r --recursive", "-f --force"),
    **dict.fromkeys(("rm", "cp"), ("-r -R --recursive",)),
    **dict.fromkeys(("chmod", "chown", "chgrp"), ("-R --recursive",)),
    **dict.fromkeys(("npm", "pnpm", "bun"), ("install i in add", "uninstall remove rm un", "-g --global")),
    "curl": ("-X --request", "-d --data", "-k --insecure"),
    "git": ("-f --force --force-with-lease", "-d --delete", "-a --all", "--hard", "--amend", "--no-verify"),
    "sed": ("-i --in-place",),
}
_SINGLE_DASH_WORDS = frozenset({"find", "terraform", "tofu", "go", "java"})
_OPERATORS = re.compile(r"\s*(?:\|\|?|&&|;)\s*")
_URL_HOST = re.compile(r"(?:[a-z+]{1,20}://)?(?:[^/@\s]{0,200}@)?([\w.-]{1,253})(?:[:/?#]|$)", re.I)
_CODE_STATEMENT = re.compile(r"[^\n;|&]+")
_CODE_WORD = re.compile(r"[\w./~*+:@-]+")
_CODE_STRING = re.compile(r"""["']([\w./~-]{1,255})(?=["'])""")


def allows(allow: Rule, part: Part, home: str) -> bool:
    if not allow.words or allow.is_extension:
        return False
    wanted = allow.words if allow.is_glob else tuple(_from_home(word, home) for word in allow.words)
    for words in filter(None, (part.words, part.plain)):
        first, *rest = (word.text if word.known else "\0" for word in words)
        for name in {first, program_name(first)}:
            # A rule may spell out the wrappers or variables in front, if it goes on to name the program.
            for before in {(), part.outer, part.assignments}:
                if len(wanted) > len(before) and _begins(wanted, (*before, name, *rest), glob=allow.is_glob):
                    return True
    return False


def _begins(wanted: tuple[str, ...], texts: tuple[str, ...], *, glob: bool) -> bool:
    if not glob:
        return texts[: len(wanted)] == wanted
    if "/" in wanted[0] and (not fnmatchcase(texts[0], wanted[0]) or "/../" in texts[0]):
        return False
    text, pattern = " ".join(texts), " ".join(wanted).replace("[", "[[]")
    return any(fnmatchcase(text, each) for each in (pattern, pattern + " *", pattern.removesuffix(" *")))


def denied_part(deny: Rule, parts: Sequence[Part], home: str) -> Part | None:
    """The first part that the rule denies. A rule such as `curl | sh` needs a match for each of its sides."""
    if deny.is_about_tools or not deny.words:
        return None
    sides = [rule(side) for side in _OPERATORS.split(deny.text) if side]
    if len(sides) > 1 and all(found := [denied_part(side, parts, home) for side in sides]):
        return found[0]
    return next((part for part in parts if _denies(deny, part, home)), None)


def _denies(deny: Rule, part: Part, home: str) -> bool:
    if part.inert and deny.is_extension:
        return False
    aside = part.aside if deny.is_pathlike and len(deny.words) == 1 else ()
    texts = [word.text for at, word in enumerate(part.words) if not (at and _is_one_of(word.text, aside))]
    texts += [want for want in deny.words[1:] if _is_among_entries(_from_home(want, home), part)]
    if "." in deny.text and not part.inert:
        hosts = (match[1] for text in texts[1:] if (match := _URL_HOST.match(text)))
        if any(deny.names_host(host, subdomains=True) for host in hosts):
            return True
    if deny.is_glob and not aside:
        spellings = {" ".join(texts), " ".join([*map(os.path.basename, texts[:1]), *texts[1:]]), part.source}
        if any(fnmatchcase(text, deny.text) for text in spellings):
            return True
    if ">" in deny.text and "".join(deny.text.split()) in "".join(part.source.split()):
        return True
    first, *rest = deny.words
    if any(text.startswith(first + "=") or _is(first, text) for text in part.assignments):
        return not rest or _occurs(rest, texts, part, home)
    if first.startswith("-"):
        # `--force` is also spelled `-f`, but not by `tail -f`.
        spelled = not first.startswith("--") or any(text.startswith(first) for text in texts)
        tabled = bool(texts) and os.path.basename(texts[0]) in _SYNONYMS
        return bool(texts) and (spelled or tabled) and _given(deny.words, texts, part, home)
    if part.plain and _is_program(first, texts[0]):
        plain = [word.text for word in part.plain]
        options = texts[1 : 1 + len(texts) - len(plain)]
        subcommand = next((want for want in rest if not want.startswith("-")), "*")
        # git's subcommand is known exactly, so `git stash push` is not `git push`.
        other = first == "git" and not any(_is(subcommand, text) for text in (*plain[1:2], *options))
        return not other and (_given(rest, plain + options, part, home) or _given(rest, texts, part, home))
    if part.inert:
        return bool(texts) and _is_program(first, texts[0]) and _given(rest, texts, part, home)
    return _occurs(deny.words, texts, part, home) or any(
        _in_code(deny, code, part, home) for code in part.code
    )


def _is_among_entries(name: str, part: Part) -> bool:
    """Whether a word that stands for many files stands for this one."""
    path = os.path.normpath(os.path.join(part.cwd or "/", name))
    return any(
        within(path, os.path.normpath(os.path.join(part.cwd or "/", word.text)))
        and word.beneath.takes(os.path.basename(path))
        and os.path.lexists(path)
        for word in part.words
        if word.beneath
    )


def _is_one_of(text: str, values: Sequence[str]) -> bool:
    return text in values or (text.startswith("--") and text.partition("=")[2] in values)


def _occurs(wanted: Sequence[str], texts: Sequence[str], part: Part, home: str) -> bool:
    """Any word may be the program, as in `docker exec db rm`."""
    start = next((at for at, text in enumerate(texts) if _is_program(wanted[0], text)), None)
    return start is not None and _given(wanted[1:], texts[start:], part, home)


def _in_code(deny: Rule, code: str, part: Part, home: str) -> bool:
    """For text in another language, such as `psql -c 'DROP TABLE x'` and `python -c "open('.env')"`."""
    if deny.is_pathlike:
        return _occurs(deny.words, _CODE_STRING.findall(code), part, home)
    hint = unversioned(fold(re.split(r"[*?\[]", deny.words[0])[0]))
    statements = (each for each in _CODE_STATEMENT.findall(code) if hint in fold(each))
    return any(_occurs(deny.words, _CODE_WORD.findall(each), part, home) for each in statements)


def may_deny(deny: Rule, part: Part, home: str) -> bool:
    """Whether words that are only known when the command runs could make the rule match."""
    words = part.plain or part.words
    if deny.is_pathlike or deny.is_about_tools or deny.text.startswith("host:") or not (words and deny.words):
        return False
    first, *rest = deny.words
    if not words[0].known and "/" not in words[0].text:
        given = [first, *(word.text for word in words[1:])]
        return not any(word.known for word in words) or _given(rest, given, part, home)
    if len(words) < 2 or not rest or not _is_program(first, words[0].text):
        return False
    # In `rm $file` the word is surely a file; in `rm $flags build` it need not be.
    unknown = not words[1].known and not words[1].beneath and "/" not in words[1].text
    return unknown and (len(words) > 2 or not rest[0].startswith("-"))


def _is(pattern: str, text: str) -> bool:
    return text == pattern or (("*" in pattern or "?" in pattern) and fnmatchcase(text, pattern))


def _is_program(pattern: str, text: str) -> bool:
    name, wanted = fold(os.path.basename(text[-MAX_PATH:])), fold(program_name(pattern))
    if "/" in wanted:
        return _is(wanted, fold(text))
    return _is(wanted, name) or unversioned(wanted) == unversioned(name)


def _given(wanted: Sequence[str], texts: Sequence[str], part: Part, home: str) -> bool:
    """Whether the program `texts[0]` gets the wanted options in any order, and the operands in theirs."""
    program, given = fold(os.path.basename(texts[0])), texts[1:]
    options = {each for text in given if text.startswith("-") for each in _options(program, text)}
    if program == "git" and any(text.startswith("+") for text in given):
        options.add("-f")
    if program == "git" and "commit" in given and "-n" in options:
        options.add("--no-verify")
    # An option's value counts as an operand, however it is attached.
    operands = ((text.partition("=")[2] or text[2:]) if text.startswith("-") else text for text in given)
    for want in wanted:
        if want.startswith("-") and want.strip("-"):
            name, _, value = want.rstrip("*").partition("=")
            spelled = any(_is(want, text) for text in given)
            if not spelled and not (_options(program, name) <= options and (not value or value in given)):
                return False
        elif want not in ("*", "--") and not any(_same(program, want, text, part, home) for text in operands):
            return False
    return True


def _options(program: str, text: str) -> set[str]:
    """The options in one word, as they are usually spelled."""
    if text.startswith("--") or program in _SINGLE_DASH_WORDS:
        return {_usual(program, text.partition("=")[0])}
    return {_usual(program, "-" + letter) for letter in set(text[1:])}


def _usual(program: str, word: str) -> str:
    abbreviated = word.startswith("--") and word != "--"
    for group in (*_SYNONYMS.get(program, ()), *_SYNONYMS[""]):
        spellings = group.split()
        if word in spellings or (abbreviated and any(each.startswith(word) for each in spellings)):
            return spellings[0]
    return word


def _same(program: str, want: str, text: str, part: Part, home: str) -> bool:
    if _is(fold(want), fold(text)) or _usual(program, want) == _usual(program, text):
        return True
    if program == "git" and re.split("[+:]|refs/heads/", text)[-1] == want:
        return True
    wanted, given = (os.path.join(part.cwd or "/", each) for each in (_from_home(want, home), text))
    given = os.path.normpath(given)
    return bool(text) and (
        _is(os.path.normpath(wanted), given) or ("/" in text and given.endswith("/" + want))
    )


def _from_home(word: str, home: str) -> str:
    head, slash, rest = word.partition("/")
    return home + slash + rest if head in ("~", "$HOME") else word
