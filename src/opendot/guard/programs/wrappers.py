"""Programs that start other programs."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from opendot.guard.bash.builtins import assign
from opendot.guard.bash.state import State
from opendot.guard.findings import NO_SNAPSHOT, UNKNOWN, Word
from opendot.guard.programs.arguments import parse
from opendot.guard.programs.call import Call, split


@dataclass(frozen=True)
class Wrapper:
    valued: str = ""
    flags: str = ""
    """Its other harmless options. Any more make it opaque."""
    leading: int = 0
    """Operands of its own before the command."""
    opaque: bool = False
    escape: str = ""
    script: str = ""
    """Options whose value is shell text."""
    joins: bool = False
    """It joins its operands into shell text."""


_ROOT = "runs a command as another user"

WRAPPERS = {
    "busybox": Wrapper(opaque=True),
    "caffeinate": Wrapper("-t -w", "-d -i -m -s -u"),
    "chroot": Wrapper(leading=1, escape="changes the root folder"),
    "chrt": Wrapper(leading=1, opaque=True),
    "doas": Wrapper("-u -C", escape=_ROOT),
    "fakeroot": Wrapper(opaque=True),
    "flock": Wrapper("-w --timeout -E", leading=1, opaque=True, script="-c --command"),
    "ionice": Wrapper("-c -n", "-t"),
    "ltrace": Wrapper("-o -e", opaque=True),
    "nice": Wrapper("-n --adjustment", "-1 -2 -3 -4 -5 -6 -7 -8 -9 -0"),
    "nohup": Wrapper(),
    "nsenter": Wrapper("-t --target", escape="enters another process's namespaces"),
    "parallel": Wrapper("-j --jobs -n -N", opaque=True, joins=True),
    "pkexec": Wrapper("--user", escape=_ROOT),
    "runuser": Wrapper("-u --user", escape=_ROOT, script="-c --command"),
    "script": Wrapper(leading=1, opaque=True, script="-c --command"),
    "setsid": Wrapper(opaque=True),
    "stdbuf": Wrapper("-i -o -e --input --output --error"),
    "strace": Wrapper("-o -e -p -s", opaque=True),
    "su": Wrapper("-s --shell", leading=1, escape=_ROOT, script="-c --command"),
    "sudo": Wrapper("-u --user -g --group -C -D -h -p -R -T -U", escape=_ROOT),
    "taskset": Wrapper(flags="-c", leading=1),
    "time": Wrapper("-f --format", "-p -v -l --verbose"),
    "timeout": Wrapper(
        "-s --signal -k --kill-after", "-v --foreground --preserve-status --verbose", leading=1
    ),
    "unshare": Wrapper(opaque=True),
    "watch": Wrapper("-n --interval", opaque=True, joins=True),
    "xvfb-run": Wrapper("-s -n", opaque=True),
}
SHELLS = frozenset({"bash", "sh", "dash", "ash", "zsh", "ksh", "mksh", "fish", "csh", "tcsh"})

# What bash and a plain POSIX shell read differently.
_BASH_ONLY = re.compile(
    r"\$['\"\[]|&>|\[\[|\(\(|[<>]\(|\{[^ ]{0,200}(?:,|\.\.)|\+=|=\(|\b(?:function|time|pushd)\b"
)
_SHELL_FLAGS = re.compile(r"[-+][ceuxvns]*o?|--(?:norc|noprofile)?|pipefail|errexit|nounset")


def _wrap(call: Call) -> None:
    wrapper = WRAPPERS[call.name]
    arguments = parse(call.args, f"{wrapper.valued} {wrapper.script}", mixed=bool(wrapper.script))
    command = arguments.operands[wrapper.leading :]
    own = call.args[: len(call.args) - len(command)]
    if wrapper.escape:
        call.escape(wrapper.escape, words=2 if command and not own else 1)
    elif (
        wrapper.opaque
        or not arguments.only(f"{wrapper.valued} {wrapper.flags}")
        or not all(w.known for w in own)
    ):
        call.opaque()
        call.mention(own)
    else:
        call.part.inert = True
    for text in arguments.values(wrapper.script):
        call.script(text)
    if wrapper.script:
        command = parse(call.args, wrapper.valued, mixed=False).operands[wrapper.leading :]
    if wrapper.joins:
        call.script(Word(" ".join(word.text for word in command), all(word.known for word in command)))
    elif command and not command[0].text.startswith("-"):
        (_run_with_settings if call.name == "sudo" else Call.run)(call, command)


def _env(call: Call) -> None:
    call.part.inert = True
    valued = "-u --unset -C --chdir -S --split-string"
    arguments = parse(call.args, valued, mixed=False)
    if not arguments.only("-u --unset -C --chdir -0") or not all(v.known for v in arguments.values(valued)):
        call.opaque("changes the whole environment")
    for name in arguments.values("-u --unset"):
        call.state = assign(call, name.text, UNKNOWN)
    for folder in arguments.values("-C --chdir"):
        call.move_to(folder)
    words = [word for text in arguments.values("-S --split-string") for word in split(text.text)]
    _run_with_settings(
        call, [word for word in words + arguments.operands if word.text != "-" or not word.known]
    )


def _run_with_settings(call: Call, words: list[Word]) -> None:
    at = 0
    while at < len(words) and "=" in words[at].text:
        name, _, value = words[at].text.partition("=")
        if not words[at].known:
            call.require_known()
        call.state = assign(call, name, Word(value, words[at].known))
        call.part.assignments += (words[at].text,) if name != NO_SNAPSHOT else ()
        at += 1
    if words[at:]:
        call.run(words[at:])


def shell(call: Call) -> None:
    at, inline = 0, False
    while at < len(call.args):
        text = call.args[at].text
        if not text.startswith(("-", "+")) and not (
            at and re.fullmatch(r"[-+]\w*[oO]", call.args[at - 1].text)
        ):
            break
        inline |= "c" in text and not text.startswith("--")
        if not _SHELL_FLAGS.fullmatch(text) or not call.args[at].known:
            call.opaque("runs start-up files, or reads commands in another way")
        at += 1
    operands = call.args[at:]
    first = operands[0] if operands else Word("/dev/stdin")
    if inline:
        text_, parameters = first, operands[2:]
    elif first.text in ("/dev/stdin", "/dev/fd/63") or Word("-s") in call.args[:at]:
        text_ = call.state.get("<()") if first.text == "/dev/fd/63" else call.stdin
        parameters = (UNKNOWN,)
    else:
        call.opaque("runs a script", words=2 if not at else 1)
        call.mention(operands)
        return
    if call.name != "bash" and (call.name not in ("sh", "dash") or _BASH_ONLY.search(text_.text)):
        call.opaque("reads commands differently from bash")
    call.part.inert = True
    # Whether a variable was exported is not tracked, so the new shell may or may not see it.
    kept = (
        "HOME",
        "PWD",
        "TMPDIR",
        "VIRTUAL_ENV",
        *(text.partition("=")[0] for text in call.part.assignments),
    )
    variables = {
        name: values if name in kept else tuple(replace(value, known=False) for value in values)
        for name, values in call.state.variables.items()
    }
    state = State(call.state.cwd, variables).set("@", *parameters).set("IFS", Word(" \t\n"))
    call.script(text_, state.set("0", operands[1] if inline and operands[1:] else UNKNOWN))


HANDLERS: dict[str, Callable[[Call], None]] = {
    **dict.fromkeys(WRAPPERS, _wrap),
    **dict.fromkeys(SHELLS, shell),
    "env": _env,
}
