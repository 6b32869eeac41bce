"""Finds what is known about a program. Anything else is opaque."""

import os
import re
from collections.abc import Callable
from dataclasses import replace

from opendot.guard.bash.builtins import BUILTINS
from opendot.guard.bash.state import Flow, either
from opendot.guard.findings import Word
from opendot.guard.programs import archives, files, lists, outside, wrappers
from opendot.guard.programs.arguments import parse
from opendot.guard.programs.call import Call
from opendot.guard.programs.copying import rsync, transfer
from opendot.guard.programs.editors import awk, sed
from opendot.guard.programs.git import git
from opendot.guard.programs.packages import MANAGERS, manage
from opendot.guard.suggestions import program_name, unversioned

# Opaque programs that also visibly rewrite their operands, given one of these options.
_IN_PLACE = {"perl": ("-i", "-e -E -I -M"), "ruby": ("-i", "-e -I -r"), "yq": ("-i --inplace", "")}
_SUBCOMMAND_FIRST = frozenset(["make", "just", "npx", "bunx", "uvx", "deno", "rake", "tox", "nox"])
# Asked for their version, these load no plugin and download nothing.
_TELLS_VERSION = {
    **dict.fromkeys(("python", "pypy"), ("--version", "-V")),
    **dict.fromkeys(("node", "perl", "ruby"), ("--version", "-v")),
    **dict.fromkeys(("bash", "cc", "clang", "cmake", "g++", "gcc", "make", "sqlite3", "uv"), ("--version",)),
}


def examine(call: Call) -> Flow:
    """A program is its own process, so nothing that it does to its folder or variables lasts."""
    before, program = call.state, call.part.words[0]
    name = unversioned(call.name)
    version = len(call.args) == 1 and call.args[0] in map(Word, _TELLS_VERSION.get(name, ()))
    harmless = version and _is_the_systems(call, program.text)
    handler = _HANDLERS.get(call.name) or _HANDLERS.get(name) or _HANDLERS.get(name.casefold())
    if handler and call.name not in _HANDLERS:
        call.name = name.casefold()
    if not program.known or program.beneath:
        call.unresolved("runs a program that is only known when it runs")
    elif handler and handler not in (_python, _manager) and not _is_the_systems(call, program.text):
        call.opaque()
    if "/" in program.text:
        call.touch("name", program)
    if not harmless:
        (handler or _unknown)(call)
    aliases = {key: value for key, value in call.state.variables.items() if key.startswith("git ")}
    return either(
        [replace(before, variables={**before.variables, **aliases}) if aliases else before], call.output
    )


def _is_the_systems(call: Call, program: str) -> bool:
    """A program of the same name from anywhere else can do anything."""
    if program_name(program) != call.name:
        return False
    own = (call.locate(Word(os.path.join(folder, program))) or "" for folder in call.walker.own_bins)
    return "/" in program or not any(call.disk.exists(path) for path in own)


def _unknown(call: Call) -> None:
    first = call.args[0].text if call.args else ""
    call.opaque(words=2 if call.name in _SUBCOMMAND_FIRST and re.fullmatch(r"\w[\w:-]*", first) else 1)
    call.mention(call.args)
    # It may be a wrapper that is not in the tables.
    for at, word in enumerate(call.args[:-2]):
        if os.path.basename(word.text) in wrappers.SHELLS and re.fullmatch(r"-\w*c", call.args[at + 1].text):
            call.run(call.args[at:])
            break


def _python(call: Call) -> None:
    arguments = parse(call.args, "-c -m -W -X", mixed=False)
    module = next((at for at, word in enumerate(call.args[:4]) if word.text == "-m"), None)
    words = call.args[module + 1 :] if module is not None else ()
    if words and words[0].text in ("pip", "uv", "twine", "pipx", "poetry"):
        call.run(words)
        return
    if [word.text for word in arguments.operands[:2]] in (["setup.py", "install"], ["setup.py", "develop"]):
        call.escape("changes packages outside the workspace", words=3)
    else:
        call.opaque(words=3 if module == 0 else 1)
    call.mention(call.args)
    if words and words[0].text in ("venv", "virtualenv"):
        _make_environment(call, words[1:])


def _virtualenv(call: Call) -> None:
    call.opaque()
    _make_environment(call, call.args)


def _make_environment(call: Call, args: tuple[Word, ...]) -> None:
    for word in parse(args, "-p --python --prompt").operands:
        call.touch("maybe", word)


def _in_place(call: Call) -> None:
    option, valued = _IN_PLACE[call.name]
    arguments = parse(call.args, valued, attached="-i" if valued else "")
    _unknown(call)
    if arguments.has(option):
        for word in arguments.operands[0 if arguments.has("-e -E") else 1 :]:
            call.touch("write", word, follow=not word.beneath)
            call.overwrite(word, (suffix.text for suffix in arguments.values("-i")))


def _rimraf(call: Call) -> None:
    _unknown(call)
    call.run([Word("rm"), Word("-rf"), *parse(call.args).operands])


def _npx(call: Call) -> None:
    _unknown(call)
    if command := parse(call.args, "-p --package --from --with", mixed=False).operands:
        call.run(command)


def _program_twin_of_builtin(call: Call) -> None:
    BUILTINS[call.name](call)


def _manager(call: Call) -> None:
    manage(call, MANAGERS[call.name])


_HANDLERS: dict[str, Callable[[Call], None]] = {
    **files.HANDLERS,
    **archives.HANDLERS,
    **wrappers.HANDLERS,
    **lists.HANDLERS,
    **outside.HANDLERS,
    **dict.fromkeys(MANAGERS, _manager),
    **dict.fromkeys(_IN_PLACE, _in_place),
    **dict.fromkeys(("cp", "mv", "ln", "install"), transfer),
    **dict.fromkeys(("awk", "gawk", "mawk", "nawk"), awk),
    **dict.fromkeys(("sed", "gsed"), sed),
    **dict.fromkeys(("npx", "bunx", "uvx"), _npx),
    **dict.fromkeys(("python", "pypy"), _python),
    **dict.fromkeys(("echo", "printf", "pwd", "test", "true", "false", "which"), _program_twin_of_builtin),
    "git": git,
    "rimraf": _rimraf,
    "rsync": rsync,
    "virtualenv": _virtualenv,
}
