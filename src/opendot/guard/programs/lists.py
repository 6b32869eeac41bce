"""find and xargs, which put a command to a list of paths."""

import os
import re
from collections.abc import Callable
from dataclasses import replace

from opendot.guard.findings import EVERYTHING, UNKNOWN, Selection, Word
from opendot.guard.programs.arguments import parse
from opendot.guard.programs.call import Call, split
from opendot.guard.programs.files import names_root

_FIND_VALUED = re.compile(
    r"-(?:i?name|i?path|i?wholename|i?regex|i?lname|x?type|m(?:ax|in)depth|[acm](?:time|min)|[ac]?newer\w*|size"
    r"|perm|user|group|[ug]id|links|inum|samefile|fstype|used|regextype|printf)"
)
_FIND_OUTPUTS = frozenset({"-fprint", "-fprint0", "-fprintf", "-fls"})
_FIND_RUNS = frozenset({"-exec", "-execdir", "-ok", "-okdir"})


def _xargs(call: Call) -> None:
    valued = "-I -n --max-args -P --max-procs -L -s --max-chars -d --delimiter -a --arg-file -E"
    arguments = parse(call.args, valued, attached="-i -l -e", mixed=False)
    plain = "-I -i --replace -n --max-args -P --max-procs -L -0 --null -r --no-run-if-empty -t --verbose"
    source = call.stdin
    if not arguments.only(plain):
        call.opaque("has options whose effect cannot be seen")
        call.mention(arguments.values("-a --arg-file"))
    else:
        call.part.inert = True
    if source.beneath:
        # Without -0, a name with a space in it becomes two.
        items = [replace(source, known=source.known and arguments.has("-0 --null"))]
    else:
        whole = arguments.has("-I -i --replace -0 --null")
        items = (
            [Word(line) for line in re.split("[\n\0]", source.text) if line] if whole else split(source.text)
        )
        exact = source.known and not (whole and re.search(r"['\"\\]|^\s|\n\s", source.text))
        exact = exact and not arguments.has("-0 --null")
        items = items if exact else [*items, UNKNOWN]
    call.walker.spend(len(items))
    command = arguments.operands or [Word("echo")]
    if arguments.has("-I -i --replace"):
        marker = next((value.text for value in arguments.values("-I -i --replace")), "") or "{}"
        for item in items or [UNKNOWN]:
            call.run([_fill(word, marker, item) for word in command], UNKNOWN)
    else:
        if len(items) > 1 and arguments.has("-n --max-args -L"):
            call.opaque("splits its input among several commands")
            for item in items:
                call.run([*command, item], UNKNOWN)
        call.run([*command, *items], UNKNOWN)
    call.output = replace(call.output, known=False)


def _fill(word: Word, marker: str, item: Word) -> Word:
    if word.text == marker:
        return item
    if marker not in word.text:
        return word
    if len(item.text) * word.text.count(marker) > 2**16:
        return UNKNOWN
    return Word(word.text.replace(marker, item.text), word.known and item.known and not item.beneath)


def _find(call: Call) -> None:
    call.part.inert = True
    call.require_known()
    args = list(call.args)
    follows = False
    while args and (args[0].text in ("-H", "-L", "-P", "-E", "-x", "--") or args[0].text.startswith("-O")):
        follows |= args.pop(0).text == "-L"
    count = next((at for at, word in enumerate(args) if word.text[:1] in ("-", "(", "!")), len(args))
    starts, expression = args[:count] or [Word(".")], args[count:]

    names: list[str] = []
    spared: list[str] = []
    actions: list[tuple[str, list[Word], Selection]] = []
    narrowed, links, negated, paths_only = True, True, False, True
    at = 0
    while at < len(expression):
        test, at = expression[at].text, at + 1
        value = expression[at] if at < len(expression) else UNKNOWN
        selection = Selection(tuple(names[:1]), tuple(spared), links=links) if narrowed else EVERYTHING
        if test in _FIND_RUNS:
            end = at
            while end < len(expression) and not _ends_command(expression, end):
                end += 1
            actions.append((test, expression[at:end], selection))
            at, paths_only = end + 1, False
        elif test == "-delete":
            actions.append((test, [], selection))
        elif test in _FIND_OUTPUTS:
            call.touch("write", value)
            at += 1 + (test == "-fprintf")
        elif _FIND_VALUED.fullmatch(test):
            if test == "-name" and value.known and not re.search(r"\\|\[[\^\[]", value.text):
                (spared if negated else names).append(value.text)
            links &= negated or test != "-type" or value.text not in ("f", "d")
            paths_only &= test != "-printf"
            at += 1
        elif test in ("-files0-from", "-f", "-D"):
            call.opaque("takes its starting points from elsewhere")
        narrowed &= test not in ("-o", "-or", ",", "(", "-print", "-print0")
        follows |= test == "-follow"
        paths_only &= test != "-ls"
        negated = test in ("!", "-not") and not negated

    if follows and actions:
        call.opaque("follows symlinks wherever they lead")
    for start in starts:
        call.touch("list", start)
        if start.beneath:
            call.opaque("starts from paths that are only known when it runs")
        for action, command, selection in actions:
            removes = not command or os.path.basename(command[0].text) in ("rm", "mv")
            if (
                removes
                and selection == EVERYTHING
                and Word("-mindepth") not in expression
                and names_root(call, start)
            ):
                call.opaque("may remove the workspace folder itself")
            _find_action(call, action, command, Word(start.text, start.known, selection))
    call.output = UNKNOWN
    if len(starts) == 1 and starts[0].known and paths_only and not starts[0].beneath:
        tests = [word.text for word in expression]
        simple = narrowed or (tests[-1] == "-print0" and not {"-o", "-or", ",", "(", "-print"} & set(tests))
        chosen = Selection(tuple(names[:1]), tuple(spared), links=links) if simple else EVERYTHING
        call.output = Word(
            starts[0].text, "-print0" in tests and "-print" not in tests and not follows, chosen
        )


def _ends_command(expression: list[Word], at: int) -> bool:
    return expression[at].text == ";" or (expression[at].text == "+" and expression[at - 1].text == "{}")


def _find_action(call: Call, action: str, command: list[Word], found: Word) -> None:
    if action == "-delete":
        call.touch("remove", found, follow=False)
    elif command:
        if action.endswith("dir"):
            call.opaque("runs a command in each folder it visits")
        call.run([_fill(word, "{}", found) for word in command], UNKNOWN)


HANDLERS: dict[str, Callable[[Call], None]] = {"find": _find, "xargs": _xargs}
