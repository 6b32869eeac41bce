"""Splits shell text into simple commands, and an outline of the control flow for tree-sitter to parse.

tree-sitter-bash is not given the words themselves. It reads several everyday spellings differently from
bash and reports no error: a line that starts with a backslash joins the line before, two backtick
substitutions merge into one, and backticks in a heredoc or in `${x:-...}` are taken for text. Each of
those would hide a command from the rules.
"""

import re
from dataclasses import dataclass, field

from opendot.guard.bash.syntax import Redirect, Script, Simple, Text, Token, bare
from opendot.guard.bash.tokens import ASSIGNMENT, BLANKS, GAPS, Tokenizer

MAX_SOURCE = 400

_OPERATOR = re.compile(r";;&|;;|;&|;|&&|\|\||\|&|\||&(?!>)|\n|\(|\)")
_REDIRECT = re.compile(r"(\d{1,9}|\{\w{1,99}\})?(<<<|<<-|<<|<>|<&|>>|>&|>\||[<>](?!\())|()(&>>|&>)", re.ASCII)
_SPLIT_OPERATOR = re.compile(r"(?:\\\n)++[<>&|;(-]")
_EMPTY_PARENTHESES = re.compile(r"[ \t]*\([ \t]*\)")
_TIME_OPTIONS = re.compile(r"(?:[ \t]+(?:-p|--)(?=\s))*")
_TEST_OPERATOR = re.compile(r"[&|()<>]")
_LINE = re.compile(r"[^\n]*")
_CONTINUED_LINE = re.compile(r"(?:[^\n\\]+|\\.?)*+", re.S)

_OPENERS = frozenset({"if", "then", "elif", "else", "while", "until", "do", "{", "!"})
_CLOSERS = frozenset({"fi", "done", "}", "esac"})
_NOTHING: Token = (Text(":", False),)


def scan(text: str) -> Script:
    """Raises `TooComplex` past the limits on words and nesting."""
    return _Scanner(text).script(nested=False)


@dataclass
class _Draft:
    script: Script = field(default_factory=Script)
    command: Simple | None = None
    start: int = 0
    complete: bool = False
    """A command has ended, so a newline separates and a redirect belongs to it."""
    open: list[str] = field(default_factory=list)
    heredocs: list[Redirect] = field(default_factory=list)

    def emit(self, text: str, *, complete: bool = False) -> None:
        self.script.outline += text
        self.command, self.complete = None, complete

    def add(self, command: Simple, before: str = "") -> Simple:
        self.script.commands[len(self.script.outline) + len(before)] = command
        self.emit(before + "c", complete=True)
        return command


class _Scanner(Tokenizer):
    def script(self, *, nested: bool) -> Script:
        draft = _Draft()
        while self.skip(BLANKS) and self.at < len(self.text):
            self.spend()
            start = self.at
            if redirect := self.skip(_REDIRECT):
                self._check_unsplit()
                self._redirect(draft, self._command(draft, start, " >" if draft.complete else ""), redirect)
            elif not draft.command and (arithmetic := self.arithmetic()):
                draft.add(Simple([_NOTHING, (arithmetic,)], source=self._since(start)))
            elif operator := self.skip(_OPERATOR):
                if operator[0] == ")" and nested and not draft.open:
                    nested = False
                    break
                self._operator(draft, operator[0], nested)
            elif (token := self.token()) and (
                draft.command or not self._keyword(draft, bare(token), start, nested)
            ):
                self._word(draft, token, start)
            if draft.command:
                draft.command.source = self._since(draft.start)
        self.broken |= nested or bool(draft.heredocs)
        draft.script.broken = self.broken
        return draft.script

    def _since(self, start: int) -> str:
        return (
            self.text[start : self.at]
            if self.at - start <= MAX_SOURCE
            else self.text[start : start + MAX_SOURCE] + "…"
        )

    def _command(self, draft: _Draft, start: int, before: str = "") -> Simple:
        if not draft.command:
            draft.command, draft.start = draft.add(Simple(), before), start
        return draft.command

    def _word(self, draft: _Draft, token: Token, start: int) -> None:
        if not draft.command and self.skip(_EMPTY_PARENTHESES):
            draft.add(Simple([token]))
            draft.emit("() ")
            return
        command = self._command(draft, start, " " if draft.complete else "")
        first = token[0]
        assigns = isinstance(first, Text) and not first.quoted and ASSIGNMENT.match(first.value)
        (command.assignments if assigns and not command.words else command.words).append(token)

    def _check_unsplit(self) -> None:
        self.broken |= bool(_SPLIT_OPERATOR.match(self.text, self.at))

    def _operator(self, draft: _Draft, operator: str, nested: bool) -> None:
        if operator == "\n":
            draft.emit(";" if draft.complete else "")
            self._heredocs(draft, nested)
            return
        self._check_unsplit()
        if operator == "(":
            draft.open.append("(")
            draft.emit(" ( ")
        elif operator == ")":
            self._close(draft, "(", " )")
        elif operator in (";;", ";&", ";;&"):
            draft.script.outline = draft.script.outline.removesuffix(";")
            draft.emit(" ;; ")
            self._patterns(draft, nested)
        else:
            draft.emit(" | " if operator == "|&" else f" {operator} " if operator != ";" else ";")

    def _close(self, draft: _Draft, opener: str, text: str) -> None:
        self.broken |= not draft.open or draft.open.pop() != opener
        draft.emit(text, complete=True)

    def _keyword(self, draft: _Draft, word: str, start: int, nested: bool) -> bool:
        if word == "esac":
            self._close(draft, "case", " esac")
        elif word in _OPENERS or word in _CLOSERS:
            draft.emit(f"{';' if draft.complete else ''} {word} ", complete=word in _CLOSERS)
        elif word == "time":
            self.skip(_TIME_OPTIONS)
        elif word in ("for", "select"):
            self._loop(draft, start, nested)
            self.broken |= word == "select"
        elif word == "case":
            draft.add(Simple([_NOTHING, self._next()]), "case ")
            self._lines(draft, nested)
            self.broken |= bare(self.token()) != "in"
            draft.emit(" in ")
            draft.open.append("case")
            self._patterns(draft, nested)
        elif word == "function":
            draft.add(Simple([self._next()]))
            self.skip(_EMPTY_PARENTHESES)
            draft.emit("() ")
        elif word == "[[":
            self._test(draft, start)
        else:
            return False
        return True

    def _next(self) -> Token:
        self.skip(BLANKS)
        return self.token()

    def _lines(self, draft: _Draft, nested: bool) -> None:
        while self.skip(BLANKS) and self.take("\n"):
            self.spend()
            self._heredocs(draft, nested)

    def _loop(self, draft: _Draft, start: int, nested: bool) -> None:
        """The header's words are the variable and then its values."""
        self.skip(BLANKS)
        if arithmetic := self.arithmetic():
            draft.add(Simple([_NOTHING, (arithmetic,)], source=self._since(start)), "while ")
            return
        header = draft.add(Simple([self.token()]), "for ")
        self._lines(draft, nested)
        before = self.at
        if bare(self.token()) == "in":
            while value := self._next():
                header.words.append(value)
        else:
            self.at = before
            header.words.append(self.inner('"$@"').token())
        header.source = self._since(start)

    def _patterns(self, draft: _Draft, nested: bool) -> None:
        self._lines(draft, nested)
        parenthesised = self.take("(")
        patterns = [self._next()]
        if bare(patterns[0]) == "esac" and not parenthesised:
            self._close(draft, "case", " esac")
            return
        while self.skip(BLANKS) and self.take("|"):
            patterns.append(self._next())
        self.broken |= not self.take(")")
        draft.add(Simple([_NOTHING, *patterns]))
        draft.emit(") ")

    def _test(self, draft: _Draft, start: int) -> None:
        words: list[Token] = [(Text("[[", True),)]
        while self.skip(GAPS) and bare(token := self.token()) != "]]":
            if token:
                words.append(token)
            elif not self.skip(_TEST_OPERATOR):
                self.broken = True
                break
        draft.add(Simple(words, source=self._since(start)))

    def _redirect(self, draft: _Draft, command: Simple, match: re.Match[str]) -> None:
        redirect = Redirect(match[1] or "", match[2] or match[4], self._next())
        self.broken |= not redirect.target
        command.redirects.append(redirect)
        if redirect.operator in ("<<", "<<-"):
            draft.heredocs.append(redirect)

    def _heredocs(self, draft: _Draft, nested: bool) -> None:
        for redirect in draft.heredocs:
            texts = [piece for piece in redirect.target if isinstance(piece, Text)]
            self.broken |= len(texts) < len(redirect.target)
            literal = any(text.quoted for text in texts)
            delimiter = "".join(text.value for text in texts)
            body = self._body(delimiter, redirect.operator == "<<-", literal, nested)
            if literal:
                redirect.target = (Text(body, True),)
            else:
                other = self.inner(body)
                redirect.target = other.quoted("")
                self.absorb(other)
        draft.heredocs.clear()

    def _body(self, delimiter: str, indented: bool, literal: bool, nested: bool) -> str:
        lines = []
        while self.at < len(self.text) and (match := self.skip(_LINE if literal else _CONTINUED_LINE)):
            line = match[0] if literal else match[0].replace("\\\n", "")
            line = line.lstrip("\t") if indented else line
            if nested and line.startswith(delimiter) and ")" in line[len(delimiter) :]:
                # Inside `$(...)`, bash also ends a heredoc at `EOF)`.
                self.at -= len(line) - len(delimiter)
                self.broken |= not line.startswith(")", len(delimiter))
                break
            self.take("\n")
            if line == delimiter:
                break
            lines.append(line + "\n")
        return "".join(lines)
