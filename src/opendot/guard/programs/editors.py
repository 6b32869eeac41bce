"""sed and awk, whose scripts can write files and run commands."""

import re

from opendot.guard.findings import Word
from opendot.guard.programs.arguments import parse
from opendot.guard.programs.call import Call

_SEPARATORS = re.compile(r"[\s;]*+")
_BLANKS = re.compile(r"[ \t]*+")
_LINE_NUMBER = re.compile(r"[+~]?\d+(?:~\d+)?|\$")
_REST_OF_LINE = re.compile(r"[^\n]*")
_TEXT = re.compile(r"(?:[^\\\n]+|\\.?)*+", re.S)
_LABEL = re.compile(r"[ \t]*+[^\s;}]*")
_COUNT = re.compile(r"[ \t]*+\d*")
_FLAGS = re.compile(r"[gpiImMe\d \t]*")
_ADDRESS_FLAGS = re.compile(r"[IM \t]*")
_NEGATION = re.compile(r"[ \t!]*")
_BRACKETS = re.compile(r"\[\^?\]?(?:\[:\w+:\]|\[\.[^\n]\.\]|\[=[^\n]=\]|[^\]\n])*+\]")

_AWK_CALLS = re.compile(r"system|getline|ARGV|ENVIRON|SYMTAB|extension|@")
_AWK_PIPE = re.compile(r"(?<!\|)\|(?!\|)")
_AWK_LITERAL = re.compile(
    r'"(?:[^"\\\n]|\\.)*+"|(?:^|(?<=[~({,;!&|]))\s{0,9}/(?:[^/\\\n\[]|\\.|\[\^?+[^/\\\n\[\]]+\])++/'
)


class _Unreadable(Exception):
    pass


class _SedScript:
    """Reads a script far enough to find its `e`, `r` and `w` commands and flags."""

    def __init__(self, call: Call, text: str) -> None:
        self.call, self.text, self.at = call, text, 0

    def read(self) -> None:
        while self._skip(_SEPARATORS) or self.at < len(self.text):
            if self.at < len(self.text):
                self.call.walker.spend(0, 200)
                self._address()
                if self._take(","):
                    self._address()
                self._skip(_NEGATION)
                self._command(self._next())

    def _skip(self, pattern: re.Pattern[str]) -> str:
        match = pattern.match(self.text, self.at)
        self.at = match.end() if match else self.at
        return match[0] if match else ""

    def _take(self, mark: str) -> bool:
        self._skip(_BLANKS)
        found = self.text.startswith(mark, self.at)
        self.at += found
        return found

    def _next(self) -> str:
        if self.at >= len(self.text):
            raise _Unreadable
        self.at += 1
        return self.text[self.at - 1]

    def _address(self) -> None:
        if self._take("/"):
            self._until("/", regex=True)
        elif self._take("\\"):
            self._until(self._next(), regex=True)
        else:
            self._skip(_LINE_NUMBER)
        self._skip(_ADDRESS_FLAGS)

    def _until(self, delimiter: str, *, regex: bool) -> None:
        plain = re.compile(rf"(?:[^\\\[{re.escape(delimiter)}]+|\\.)*+", re.S)
        while True:
            self.call.walker.spend(0, 50)
            self._skip(plain)
            if regex and delimiter != "[" and self.text.startswith("[", self.at):
                if not self._skip(_BRACKETS):
                    raise _Unreadable
            elif self._next() == delimiter:
                return

    def _command(self, letter: str) -> None:
        if letter in "sy":
            delimiter = self._next()
            self._until(delimiter, regex=letter == "s")
            self._until(delimiter, regex=False)
            if "e" in self._skip(_FLAGS):
                self.call.opaque("runs commands with its `e` flag")
        elif letter in "aic":
            self._skip(_TEXT)
        elif letter in "rRwW":
            self.call.touch("read" if letter in "rR" else "write", Word(self._skip(_REST_OF_LINE).lstrip()))
        elif letter == "e":
            self.call.opaque("runs commands with its `e` command")
            self.call.script(Word(self._skip(_REST_OF_LINE)))
        elif letter == "#":
            self._skip(_REST_OF_LINE)
        elif letter in ":btT":
            self._skip(_LABEL)
        elif letter in "lqQ":
            self._skip(_COUNT)
        elif letter not in "{}=dDFgGhHnNpPxz":
            raise _Unreadable


def sed(call: Call) -> None:
    call.part.inert = True
    args = list(call.args)
    # BSD's sed wants `-i ''`.
    if Word("-i") in args[:-1] and args[(at := args.index(Word("-i")) + 1)] == Word(""):
        del args[at]
    arguments = parse(args, "-e --expression -f --file -l --line-length", attached="-i -I")
    call.require_known(arguments)
    scripts, files = arguments.values("-e --expression"), arguments.operands
    if arguments.has("-f --file"):
        call.opaque("runs a script file")
        call.mention(arguments.values("-f --file"))
    elif not scripts:
        scripts, files = files[:1], files[1:]
    try:
        _SedScript(call, "\n".join(script.text for script in scripts)).read()
    except _Unreadable:
        call.opaque("has a script that could not be followed")
    if any(mark in suffix.text for suffix in arguments.values("-i -I --in-place") for mark in "/*"):
        call.opaque("puts its backups in another place")
    in_place = arguments.has("-i -I --in-place")
    for word in files:
        # It replaces a symlink with a file, so one among find's results leads nowhere else.
        follow = not word.beneath or arguments.has("--follow-symlinks")
        call.touch("write" if in_place else "read", word, follow=follow)
        call.overwrite(word, (suffix.text for suffix in arguments.values("-i -I --in-place")))


def awk(call: Call) -> None:
    call.part.inert = True
    arguments = parse(call.args, "-F -v -f -i -e", mixed=False)
    call.require_known(arguments)
    program, *files = arguments.operands or [Word("")]
    if not arguments.only("-F -v"):
        call.opaque()
        call.mention(call.args)
    elif not _awk_only_prints(program.text):
        call.part.inert = False
        call.opaque("has a program that can write files or run commands")
    for word in files:
        call.touch("write" if Word("inplace") in arguments.values("-i") else "read", word)


def _awk_only_prints(program: str) -> bool:
    if len(program) > 2**14 or _AWK_CALLS.search(program.replace("\\\n", "")):
        return False
    code = _AWK_LITERAL.sub(" ", program)
    # A `/` or `#` that is left may have started something else, and then the quotes were paired wrongly.
    code = program if "/" in code or "#" in code else code
    return not _AWK_PIPE.search(code) and ">" not in code.partition("print")[2].replace(">=", "")
