"""The builtins that change the shell itself: its folder, its variables, what it runs next."""

import os
import re
from collections.abc import Callable
from dataclasses import replace

from opendot.guard.bash.expansion import is_number
from opendot.guard.bash.state import Flow, State, either, merge
from opendot.guard.bash.tokens import unescape
from opendot.guard.findings import NUMBER, UNKNOWN, Word
from opendot.guard.programs.arguments import parse
from opendot.guard.programs.call import Call

# Variables that make the shell, or a program that is otherwise harmless, run or write something else.
_STEERING = re.compile(
    r"(?:LD|DYLD|GIT|XDG|SSH|GREP|RIPGREP|TAR|MALLOC|GLIBC|PATCH|GNUPG)_?[A-Z_0-9]*|BASH\w*|LESS\w*|PS[0-4]"
    r"|(?:CD|GCONV_|LOC|NLS|AWK|AWKLIB|F)?PATH|\w*(?:PAGER|EDITOR)|VISUAL|BROWSER|ENV|HOME|TMPDIR|SHELL|SHELLOPTS"
    r"|GLOBIGNORE|EXECIGNORE|PROMPT_COMMAND|POSIXLY_CORRECT|SIMPLE_BACKUP_SUFFIX|GZIP|BZIP2?|XZ_\w+|ZDOTDIR"
    r"|MAGIC|OPTIND|HISTCMD|S?RANDOM|SECONDS|LINENO|HISTFILE|CURL_HOME|WGETRC"
    r"|_|DIRSTACK|FUNCNAME|GROUPS|PIPESTATUS"
)
_HARMLESS_SETTING = re.compile(
    r"GIT_(?:AUTHOR|COMMITTER)_\w+=.*|GIT_(?:TERMINAL_PROMPT|OPTIONAL_LOCKS)=.*|\w*(?:PAGER|EDITOR)=(?:cat|true|:|)"
)
_PLAIN_OPTIONS = re.compile(r"[-+][euxvnC]*o?|errexit|nounset|pipefail|xtrace|verbose|noclobber")
_IDENTIFIER = re.compile(r"[A-Za-z_]\w*")
_FORMAT = re.compile(r"%[-+ #0-9.]*.", re.S)
_COMPARISONS = frozenset({"-eq", "-ne", "-lt", "-le", "-gt", "-ge"})


def assign(call: Call, name: str, *values: Word) -> State:
    """The state after `name=value`. The name may end in `+`, to append."""
    if name.endswith("+"):
        name = name[:-1]
        before = call.state.variables.get(name, (UNKNOWN,))
        values = (Word("".join(word.text for word in (*before[:1], *values)), known=False),)
    setting = f"{name}={values[0].text if values else ''}"
    harmless = _HARMLESS_SETTING.fullmatch(setting) and all(value.known for value in values)
    if not _IDENTIFIER.fullmatch(name):
        call.unresolved("assigns to a variable that is only known when it runs")
        return call.state.set(name.partition("[")[0], UNKNOWN)
    if _STEERING.fullmatch(name) and not harmless:
        call.unresolved(f"sets {name}, which changes what programs run or write", setting, f"{name}=*")
    return call.state.set(name, *values)


def _cd(call: Call) -> Flow:
    arguments, state = parse(call.args, mixed=False), call.state
    target = arguments.operands[0] if arguments.operands else state.get("HOME")
    if target.text == "-":
        target = state.get("OLDPWD")
    if call.name == "pushd":
        state = state.set(
            "pushd ", Word(state.cwd or "", bool(state.cwd)), *state.variables.get("pushd ", ())
        )
        if not arguments.operands or arguments.options or target.text.startswith("+"):
            return either([state.moved(None).set("pushd ")])
    elif call.name == "popd":
        target, *rest = (not call.args and state.variables.get("pushd ")) or (UNKNOWN,)
        state = state.set("pushd ", *rest)
    call.touch("name", target)
    real = call.locate(target)
    if not real or not target.known or target.beneath or arguments.operands[1:]:
        return Flow([state.moved(None)], [call.state])
    logical = os.path.normpath(os.path.join(state.cwd or "/", target.text))
    # `..` is taken off the path as it was spelled, unless that leads nowhere.
    folders = [real] if arguments.has("-P") else [logical] if os.path.isdir(logical) else [logical, real]
    certain = os.path.isdir(real) and os.access(real, os.X_OK) and not call.disk.removed
    certain &= arguments.only("-L -P")
    return Flow(merge(state.moved(folder) for folder in folders), [] if certain else [call.state])


def _declare(call: Call) -> Flow:
    before = call.state
    for word in call.args:
        name, equals, value = word.text.partition("=")
        if name.startswith(("-", "+")):
            if set(name[1:]) - set("xprag-"):
                call.opaque("gives a variable an attribute that can evaluate code")
        elif equals and _IDENTIFIER.fullmatch(name.removesuffix("+")) and not value.startswith("("):
            call.state = assign(call, name, replace(word, text=value))
        elif not word.known or not _IDENTIFIER.fullmatch(name):
            call.unresolved("assigns to a variable that is only known when it runs")
        elif call.name not in ("export", "readonly"):
            call.state = assign(call, name, UNKNOWN)
    if call.name == "readonly" or any(word.text.startswith("-") and "r" in word.text for word in call.args):
        call.opaque("makes later assignments fail")
    # Inside a function the old value comes back on return.
    return either([call.state] if call.name == "export" else merge([before, call.state]))


def _read(call: Call) -> None:
    arguments = parse(call.args, "-d -n -N -p -t -u -i -a" if call.name == "read" else "-d -n -O -s -u -C -c")
    call.require_known()
    if arguments.has("-C"):
        call.opaque()
    names = [*arguments.values("-a"), *arguments.operands] or [Word("REPLY"), Word("MAPFILE")]
    line = Word(call.stdin.text.partition("\n")[0], False, call.stdin.beneath)
    for name in names:
        call.state = assign(call, name.text, line)


def _unset(call: Call) -> None:
    call.require_known()
    for word in parse(call.args).operands:
        call.state = assign(call, word.text, UNKNOWN).set(f"function {word.text}")


def _set(call: Call) -> None:
    for at, word in enumerate(call.args):
        if word.text == "--" or not (
            word.text.startswith(("-", "+")) or (at and call.args[at - 1].text[-1:] == "o")
        ):
            call.state = call.state.set("@", *call.args[at + (word.text == "--") :])
            return
        if not word.known or not _PLAIN_OPTIONS.fullmatch(word.text):
            call.opaque("changes how the shell reads commands")


def _shopt(call: Call) -> None:
    call.opaque("changes how the shell reads commands")
    if Word("dotglob") in call.args:
        call.state = call.state.set("shopt dotglob")


def _shift(call: Call) -> None:
    values = call.state.variables.get("@", (UNKNOWN,))
    sure = not call.args and all(value.known for value in values)
    call.state = call.state.set("@", *(values[1:] if sure else (UNKNOWN,)))


def _jump(call: Call) -> None:
    call.walker.jumps.append(call.state)


def _exit(call: Call) -> Flow:
    return Flow([], [])


def _eval(call: Call) -> Flow:
    call.part.inert = True
    known = all(word.known and not word.beneath for word in call.args)
    return call.script(Word(" ".join(word.text for word in call.args), known))


def _source(call: Call) -> Flow | None:
    path = call.args[0] if call.args else UNKNOWN
    if path.text in ("/dev/stdin", "/dev/fd/63"):
        return call.script(call.stdin if path.text == "/dev/stdin" else call.state.get("<()"))
    call.opaque("runs a script", words=2)
    call.mention(call.args)
    if path.known and path.text.endswith("bin/activate") and (script := call.locate(path)):
        call.state = call.state.set("VIRTUAL_ENV", Word(os.path.dirname(os.path.dirname(script))))
    return None


def _trap(call: Call) -> None:
    operands = parse(call.args, mixed=False).operands
    if len(operands) > 1 and operands[0].text not in ("", "-"):
        call.opaque("runs commands later")
        call.script(operands[0])


def _alias(call: Call) -> None:
    for word in call.args:
        if "=" in word.text or not word.known:
            call.opaque("changes what a name runs")
            call.script(Word(word.text.partition("=")[2] + ' "$_" "$_"', word.known))


def _command(call: Call) -> Flow | None:
    arguments = parse(call.args, "-a", mixed=False)
    if arguments.has("-v -V"):
        which(call)
        return None
    if call.name == "coproc":
        call.opaque()
    call.part.inert = True
    return call.run(arguments.operands) if arguments.operands else None


def which(call: Call) -> None:
    call.part.inert = True
    call.output = Word(call.args[-1].text if call.args else "", known=False)


def _test(call: Call) -> None:
    """`-v` takes a variable's name and `[[ -eq` an expression. A subscript in either can run commands."""
    call.part.inert = True
    args = call.args
    for at, word in enumerate(args):
        follows = args[at - 1].text if at else ""
        compared = call.name == "[[" and _COMPARISONS & {each.text for each in args[max(at - 1, 0) : at + 2]}
        if (compared and word.text not in _COMPARISONS and not is_number(word)) or (
            follows in ("-v", "-R") and (not word.known or "[" in word.text)
        ):
            call.unresolved("evaluates a value that is not known to be a number")
        elif call.name != "[[" and not word.known and word is not NUMBER:
            call.unresolved("has an argument that is only known when it runs", None)


def echo(call: Call) -> None:
    call.part.inert = True
    words = list(call.args)
    flags = ""
    while words and re.fullmatch("-[neE]+", words[0].text):
        flags += words.pop(0).text
    text = " ".join(word.text for word in words)
    known = all(word.known and not word.beneath for word in words) and "\\" not in text
    call.output = Word((unescape(text) if "e" in flags else text) + ("" if "n" in flags else "\n"), known)


def printf(call: Call) -> None:
    call.part.inert = True
    arguments = parse(call.args, "-v", mixed=False)
    form, *values = arguments.operands or [Word("")]
    directives = set(_FORMAT.findall(form.text))
    if not form.known or any(each.endswith("n") for each in directives):
        call.unresolved("has a format that could assign to a variable")
    pending, text = [value.text for value in reversed(values)], ""
    while True:
        left = len(pending)
        text += _FORMAT.sub(
            lambda m: "%" if m[0] == "%%" else pending.pop() if pending else "", unescape(form.text)
        )
        call.walker.spend(0, len(form.text))
        if len(pending) in (0, left):
            break
    exact = directives <= {"%s", "%%"} and not re.search(r"\\[^nt]", form.text)
    call.output = Word(text, exact and all(word.known and not word.beneath for word in call.args))
    for name in arguments.values("-v"):
        call.state = assign(call, name.text if name.known else "", call.output)


def _pwd(call: Call) -> None:
    folder = call.locate(Word(".")) if Word("-P") in call.args else call.state.cwd
    call.output = Word(folder + "\n") if folder else UNKNOWN


def _nothing(call: Call) -> None:
    call.output = Word("")


BUILTINS: dict[str, Callable[[Call], Flow | None]] = {
    **dict.fromkeys(("cd", "pushd", "popd"), _cd),
    **dict.fromkeys(("export", "declare", "typeset", "local", "readonly"), _declare),
    **dict.fromkeys(("read", "mapfile", "readarray"), _read),
    **dict.fromkeys(("break", "continue", "return"), _jump),
    **dict.fromkeys(("command", "builtin", "exec", "coproc"), _command),
    **dict.fromkeys(("test", "[", "[["), _test),
    **dict.fromkeys(("source", "."), _source),
    **dict.fromkeys((":", "true", "false"), _nothing),
    **dict.fromkeys(("which", "type"), which),
    "alias": _alias,
    "echo": echo,
    "eval": _eval,
    "exit": _exit,
    "printf": printf,
    "pwd": _pwd,
    "set": _set,
    "shift": _shift,
    "shopt": _shopt,
    "trap": _trap,
    "unset": _unset,
}
