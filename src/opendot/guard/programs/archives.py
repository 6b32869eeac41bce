"""Archives, compressors and patches. What they unpack is named inside the data, so it cannot be seen."""

import os
from collections.abc import Callable
from dataclasses import replace
from itertools import islice

from opendot.guard.findings import EVERYTHING, Word, all_but
from opendot.guard.programs.arguments import parse
from opendot.guard.programs.call import Call

_COMPRESSORS = {"gzip": ".gz", "bzip2": ".bz2", "xz": ".xz"}
_TAR_VALUED = "-f --file -C --directory --exclude --strip-components"


def _compress(call: Call) -> None:
    arguments = parse(call.args, "-S --suffix -T --threads")
    call.require_known(arguments)
    if arguments.has("-S --suffix -N --name --files --files0"):
        call.opaque("is given an option whose effect cannot be seen")
    reads = arguments.has("-c --stdout --to-stdout -l --list -t --test")
    for word in arguments.operands:
        call.touch(
            "read" if reads else "remove", word, EVERYTHING if arguments.has("-r --recursive") else None
        )
        if reads or not arguments.has("-f --force"):  # Without that, it refuses to replace a file.
            continue
        if "un" in call.name or arguments.has("-d --decompress --uncompress"):
            stem, extension = os.path.splitext(word.text)
            call.touch("write", replace(word, text=stem + ".tar" * extension.startswith(".t")), follow=False)
        else:
            call.overwrite(word, [_COMPRESSORS[call.name]])


def _tar(call: Call) -> None:
    first = call.args[0] if call.args else Word("--help")
    args = (
        call.args if first.text.startswith("-") else (replace(first, text="-" + first.text), *call.args[1:])
    )
    arguments = parse(args, _TAR_VALUED)
    call.require_known(arguments)
    plain = "-c -t -x -z -j -J -v -f -C -p --create --list --gzip"
    plain += " --xz --bzip2 --verbose --file --directory --exclude"
    extracts, lists = arguments.has("-x --extract --get"), arguments.has("-t --list")
    folders = arguments.values("-C --directory")
    # In the old style, `tar cfz a b`, letters after the f are options and not its value.
    old_style = args is not call.args and "f" in first.text[:-1]
    if extracts or old_style or len(folders) > 1 or not arguments.only(plain):
        call.opaque(
            "unpacks paths that cannot be seen" if extracts else "has options whose effect cannot be seen"
        )
    for archive in call.args[1:2] if old_style else arguments.values("-f --file"):
        if ":" in archive.text.partition("/")[0]:
            call.escape("uses the network")
        elif archive.text != "-":
            call.touch("read" if extracts or lists else "write", archive)
    for folder in folders:
        call.move_to(folder)
    if extracts and folders:
        call.touch("maybe", Word("."))
    elif not extracts and not lists:
        # An exclusion applies only to the paths that follow it.
        paths = {id(word) for word in arguments.operands[old_style:]}
        end = next((at for at, word in enumerate(args) if id(word) in paths), len(args))
        packed = all_but(call.set_aside(parse(args[:end], _TAR_VALUED).values("--exclude")))
        for word in arguments.operands[old_style:]:
            call.touch("remove" if arguments.has("--remove-files") else "read", word, packed)


def _unzip(call: Call) -> None:
    arguments = parse(call.args, "-d -P")
    call.mention(arguments.operands)
    if not (arguments.options and arguments.only("-l -p -t -v")):
        call.opaque("unpacks paths that cannot be seen")
    call.require_known()
    for folder in arguments.values("-d"):
        call.touch("maybe", folder)


def _zip(call: Call) -> None:
    arguments = parse(call.args)
    call.require_known()
    if not arguments.only("-r -q -j -v -9 -0"):
        call.opaque("has options whose effect cannot be seen")
    for at, word in enumerate(arguments.operands):
        word = word if at or "." in word.text or word.text == "-" else replace(word, text=word.text + ".zip")
        call.touch("read" if at else "write", word, EVERYTHING if at and arguments.has("-r") else None)


def _patch(call: Call) -> None:
    arguments = parse(call.args, "-p --strip -i --input -o --output -d --directory -r --reject-file -F")
    call.opaque("changes the files that the patch names")
    for folder in arguments.values("-d --directory"):
        call.move_to(folder)
        call.touch("maybe", Word("."))
    for word in [*arguments.operands[:1], *arguments.values("-o --output -r --reject-file")]:
        call.touch("write", word)
    mention_patched(call)


def mention_patched(call: Call) -> None:
    """The files named by a patch that is given as input."""
    headers = (
        line[4:].partition("\t")[0] for line in call.stdin.text.split("\n") if line[:4] in ("+++ ", "--- ")
    )
    call.mention(Word(name[2:] if name[:2] in ("a/", "b/") else name) for name in islice(headers, 1000))


HANDLERS: dict[str, Callable[[Call], None]] = {
    **dict.fromkeys((*_COMPRESSORS, "gunzip", "bunzip2", "unxz"), _compress),
    "patch": _patch,
    "tar": _tar,
    "unzip": _unzip,
    "zip": _zip,
}
