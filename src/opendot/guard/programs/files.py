"""Programs whose whole effect is on the files that their arguments name."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from opendot.guard.findings import EVERYTHING, OWN_JOB, How, Selection, Word, all_but
from opendot.guard.programs.arguments import Arguments, names, parse
from opendot.guard.programs.call import Call


@dataclass(frozen=True)
class Usage:
    operands: How | None = "read"
    """What it does to each operand. None if they are not paths."""
    valued: str = ""
    """Options that take a value which is not a path."""
    paths: dict[str, How] = field(default_factory=dict)
    """Options that take a path, and what is done to it."""
    opaque: str = ""
    """Options that make it run a program or use paths that cannot be seen."""
    recursive: str = ""
    leading: str | None = None
    """The first operand is a pattern or a mode, unless one of these options gives that."""
    second: How | None = None
    """What it does to the operands after the first, if that differs."""
    follow: bool = True


_GREP = Usage(
    valued="-e --regexp -m --max-count -A -B -C --after-context --before-context --context -d --directories "
    "-D --devices --label --include --exclude --exclude-dir",
    paths={"-f --file --exclude-from": "read"},
    recursive="-r -R --recursive --dereference-recursive -d --directories",
    leading="-e --regexp -f --file",
)
_OWNER = Usage(
    "adjust",
    "--from",
    {"--reference": "list"},
    opaque="-L",
    recursive="-R --recursive",
    leading="--reference",
)
_LISTED = "--files0-from"

USAGE: dict[str, Usage] = {
    **dict.fromkeys(
        names(
            "arch cal df expr factor free getconf groups id printenv locale logname "
            "lscpu nproc pgrep pidof ps seq sleep tr tty ulimit umask uname uptime whereis who whoami "
            "yes"
        ),
        Usage(None),
    ),
    **dict.fromkeys(
        names("cat cmp colrm column comm expand fmt fold hexdump join nl od paste pr rev"), Usage()
    ),
    **dict.fromkeys(names("base32 readelf size strings tac tsort unexpand zcat bzcat xzcat"), Usage()),
    **dict.fromkeys(names("b2sum cksum md5sum sha1sum sha224sum sha256sum sha384sum sha512sum sum"), Usage()),
    **dict.fromkeys(("ls", "dir", "stat", "readlink", "realpath", "du"), Usage("list")),
    **dict.fromkeys(("grep", "egrep", "fgrep"), _GREP),
    **dict.fromkeys(("head", "tail"), Usage(valued="-n --lines -c --bytes")),
    **dict.fromkeys(("chown", "chgrp"), _OWNER),
    "base64": Usage(paths={"-o --output": "write"}),
    "chmod": _OWNER,
    "cut": Usage(valued="-d --delimiter -f --fields -c --characters -b --bytes"),
    "diff": Usage(
        valued="-U -C -I -x --exclude --label",
        paths={"--from-file --to-file -X": "read"},
    ),
    "file": Usage(paths={"-f --files-from -m --magic-file": "read"}, opaque="-C --compile"),
    "jobs": Usage("list", opaque="-x"),
    "jq": Usage(valued="--indent", paths={"-f --from-file": "read"}, leading="-f --from-file"),
    "mkdir": Usage("append", "-m --mode"),
    "mkfifo": Usage("append", "-m --mode"),
    "rg": Usage(
        valued="-e --regexp -g --glob --iglob -t --type -T --type-not -m --max-count -A -B -C "
        "--after-context --before-context --context -r --replace -j --threads "
        "-M --max-columns --max-depth --color --sort",
        paths={"-f --file --ignore-file": "read"},
        opaque="--pre --hostname-bin",
        leading="-e --regexp -f --file --files",
    ),
    "rm": Usage("remove", recursive="-r -R --recursive", follow=False),
    "rmdir": Usage("remove", follow=False),
    "shred": Usage("write", "-n --iterations -s --size", {"--random-source": "read"}),
    "shuf": Usage(valued="-n --head-count -i --input-range", paths={"-o --output": "write"}),
    "sort": Usage(
        valued="-k --key -t --field-separator -S --buffer-size",
        paths={"-o --output": "write", "-T --temporary-directory": "maybe"},
        opaque=f"--compress-program {_LISTED}",
    ),
    "tee": Usage("write"),
    "touch": Usage("adjust", "-d --date -t", {"-r --reference": "list"}),
    "tree": Usage("list", opaque="-R -o"),
    "truncate": Usage("write", "-s --size", {"-r --reference": "list"}),
    "uniq": Usage(valued="-f --skip-fields -s --skip-chars -w --check-chars", second="write"),
    "unlink": Usage("remove", follow=False),
    "wait": Usage("list", opaque="-p"),
    "wc": Usage(opaque=_LISTED),
    "xxd": Usage(second="write"),
}
# Given lines on their input and no options but these, they print some of those lines unchanged.
_FILTERS = {"cat": "", "grep": "-v -i -E -F -e", "head": "-n", "sort": "-u -r", "tail": "-n", "uniq": ""}


def use_files(call: Call) -> None:
    """Judges a program of the `USAGE` table."""
    usage, name = USAGE[call.name], call.name
    call.part.inert = True
    if usage.operands is None:
        return
    arguments = parse(call.args, " ".join([usage.valued, *usage.paths]))
    writes = usage.second or set(usage.paths.values()) - {"read", "list"}
    if arguments.doubtful or ((usage.opaque or writes) and name != "wc" and call.args != (OWN_JOB,)):
        call.require_known(arguments)
    if arguments.has(usage.opaque):
        call.opaque("is given an option whose effect cannot be seen")
    for options, how in usage.paths.items():
        for value in arguments.values(options):
            call.touch(how, value)

    # xxd's options are words, so their numbers arrive as operands.
    operands = [word for word in arguments.operands if name != "xxd" or not word.text.isdigit()]
    # In `chmod -x file` the mode looks like an option.
    mode_given = name == "chmod" and not arguments.only("-R -v -c -f --recursive --verbose --changes --quiet")
    if usage.leading is not None and not arguments.has(usage.leading) and not mode_given:
        if operands and not operands[0].known and usage.operands != "read":
            call.require_known()
        operands = operands[1:]
    beneath = (
        _selection(name, arguments) if name in ("rg", "diff") or arguments.has(usage.recursive) else None
    )
    if beneath and not operands and usage.operands == "read" and not (name == "rg" and call.stdin.text):
        operands = [Word(".")]
    how = "append" if name == "tee" and arguments.has("-a --append") else usage.operands
    how = "remove" if name == "shred" and arguments.has("-u --remove") else how
    how = "list" if name == "rg" and arguments.has("--files") else how
    for at, word in enumerate(operands):
        if (
            name == "mkdir"
            and word.known
            and not call.disk.removed
            and os.path.isdir(call.locate(word) or "")
        ):
            continue
        call.touch((at and usage.second) or how, word, beneath, follow=usage.follow)
        if how == "remove":
            check_root(call, word)
    if (
        name == "rmdir"
        and arguments.has("-p --parents")
        and any(w.text.startswith(("/", "..")) for w in operands)
    ):
        call.opaque("also removes the folders above")
    _pass_on(call, arguments, operands, beneath)


def _selection(name: str, arguments: Arguments) -> Selection:
    if name == "rg":
        return _ripgrep_selection(arguments)
    if name == "diff":
        return all_but(arguments.values("-x --exclude"))
    # For grep the last glob that matches decides, and where none does, whether the first one excludes.
    globs = [(option, value) for option, value in arguments.options if option in ("--include", "--exclude")]
    last = max((at for at, (option, _) in enumerate(globs) if option == "--include"), default=-1)
    narrowed = bool(globs) and globs[0][0] == "--include"
    return Selection(
        tuple(map(_wanted, arguments.values("--include"))) if narrowed else (),
        all_but(value for _, value in globs[last + 1 :] if value).not_files,
        all_but(arguments.values("--exclude-dir")).not_folders,
    )


def _ripgrep_selection(arguments: Arguments) -> Selection:
    if arguments.has("--iglob --glob-case-insensitive --type-add"):
        return EVERYTHING
    only: list[str] = []
    without: list[Word] = []
    for glob in arguments.values("-g --glob"):
        if glob.text.startswith("!"):
            without.append(Word(glob.text[1:].removeprefix("**/"), glob.known))
        else:  # The last glob that matches decides.
            only, without = [*only, _wanted(glob)], []
    # A file that a glob or a type names is searched even if it is hidden, and `sh` names `.env`.
    typed = any(kind.text in ("sh", "all") for kind in arguments.values("-t --type"))
    if not (only or typed or arguments.has("--hidden -. -u --unrestricted")):
        without.append(Word(".*"))
    return replace(all_but(without), only=tuple(only))


def _wanted(glob: Word) -> str:
    """A glob on names that takes at least what the program's own would."""
    name = os.path.basename(glob.text)
    return name if glob.known and name and not re.search(r"[{\\]|\[[\^\[]", name) else "*"


def _pass_on(call: Call, arguments: Arguments, operands: list[Word], beneath: Selection | None) -> None:
    """What it prints, where a later part may run that or take file names from it."""
    if call.name in ("cat", "tee") and not arguments.options and (call.name == "tee" or not operands):
        call.output = call.stdin
    elif not operands and call.name in _FILTERS and arguments.only(_FILTERS[call.name]):
        call.output = replace(call.stdin, known=False)
    elif beneath and len(operands) == 1 and operands[0].known and arguments.has("-l --files-with-matches"):
        call.output = Word(operands[0].text, False, beneath)


def names_root(call: Call, word: Word) -> bool:
    """Whether removing this path removes the workspace folder. No program removes one that it calls `.`."""
    named = not word.beneath and os.path.basename(word.text.rstrip("/")) not in ("", ".", "..")
    return named and call.locate(word, follow=False) == call.walker.root


def check_root(call: Call, word: Word) -> None:
    if names_root(call, word):
        call.escape("removes the workspace folder itself", words=len(call.part.words), destructive=True)


def _name_part(call: Call) -> None:
    """basename and dirname, which scripts use to build paths."""
    call.part.inert = True
    if not all(
        word.known and not word.beneath and re.fullmatch(r"[^-].*[^/]", word.text) for word in call.args
    ):
        return
    texts = [word.text for word in call.args]
    if call.name == "dirname" and len(texts) == 1:
        call.output = Word((os.path.dirname(texts[0]) or ".") + "\n")
    elif call.name == "basename" and len(texts) in (1, 2):
        name = os.path.basename(texts[0])
        call.output = Word((name.removesuffix("".join(texts[1:])) or name) + "\n")


def _dd(call: Call) -> None:
    call.require_known()
    for word in call.args:
        key, _, value = word.text.partition("=")
        if key in ("if", "of"):
            call.touch("read" if key == "if" else "write", Word(value, word.known))


def _mktemp(call: Call) -> None:
    arguments = parse(call.args, "-p --suffix")
    call.require_known(arguments)
    folders = arguments.values("-p --tmpdir")
    default = not arguments.operands or arguments.has("-t --tmpdir")
    folder = folders[-1] if folders else call.state.get("TMPDIR") if default else Word("")
    template = arguments.operands[0].text if arguments.operands else "tmp.XXXXXXXXXX"
    made = Word(os.path.join(folder.text, template), folder.known)
    call.touch("append", made)
    # If it fails it prints nothing, and `rm -r $made/*` then means `/*`. Only its plainest use cannot fail.
    certain = arguments.only("-d --directory") and not arguments.operands
    call.output = replace(made, known=made.known and certain)


HANDLERS: dict[str, Callable[[Call], None]] = {
    **dict.fromkeys(USAGE, use_files),
    **dict.fromkeys(("basename", "dirname"), _name_part),
    "dd": _dd,
    "mktemp": _mktemp,
}
