"""cp, mv, ln, install and rsync: where each source lands, and the symlinks that go with it."""

import os
import re
from dataclasses import replace
from itertools import islice

from opendot.guard.disk import entries, within
from opendot.guard.findings import EVERYTHING, Selection, Word, all_but
from opendot.guard.programs.arguments import Arguments, parse
from opendot.guard.programs.call import Call
from opendot.guard.programs.files import check_root

MAX_COPIED = 50_000

_REMOTE = re.compile(r"[^/]*:")


def transfer(call: Call) -> None:
    name = call.name
    call.part.inert = True
    valued = "-t --target-directory -S --suffix" + " -m --mode -o --owner -g --group" * (name == "install")
    arguments = parse(call.args, valued + " --no-preserve --sparse" * (name == "cp"))
    call.require_known(arguments)
    if arguments.has("--parents --strip --strip-program --exchange") or any(
        "/" in suffix.text for suffix in arguments.values("-S --suffix")
    ):
        call.opaque("is given an option whose effect cannot be seen")
    sources, folders = arguments.operands, arguments.values("-t --target-directory")
    if name == "install" and arguments.has("-d --directory"):
        for word in sources:
            call.touch("append", word)
        return
    if name == "ln" and len(sources) == 1 and not folders:
        folders = [Word(".")]
    if not folders and len(sources) < 2:
        for word in sources:
            call.touch("remove" if name == "mv" else "name", word)
        return
    destination, sources = (folders[-1], sources) if folders else (sources[-1], sources[:-1])
    real = call.locate(destination)
    whole = arguments.has("-T --no-target-directory") or (
        name == "ln"
        and arguments.has("-n --no-dereference")
        and real != call.locate(destination, follow=False)
    )
    into = bool(
        folders or len(sources) > 1 or destination.text.endswith("/") or call.disk.is_folder(real or "")
    )
    for source in sources:
        inside = replace(
            destination, text=os.path.join(destination.text, os.path.basename(source.text.rstrip("/")))
        )
        if whole or not into or not source.known or source.beneath:
            _place(call, arguments, source, destination)
        else:
            _place(call, arguments, source, inside)
            if not folders and not os.path.isdir(real or "") and len(sources) == 1:
                _place(call, arguments, source, destination)


def _place(call: Call, arguments: Arguments, source: Word, destination: Word) -> None:
    name = call.name
    linking = name == "ln" or (name == "cp" and arguments.has("-s --symbolic-link -l --link"))
    symbolic = linking and arguments.has("-s --symbolic --symbolic-link")
    deep = name == "mv" or (name == "cp" and arguments.has("-r -R --recursive -a --archive"))
    keeps_links = deep or linking or arguments.has("-P -d --no-dereference")
    origin = call.locate(source, follow=False)
    if name == "mv":
        call.touch("remove", source, EVERYTHING, follow=False)
        check_root(call, source)
    elif linking and not symbolic and not within(call.locate(source) or "/", call.walker.root):
        call.escape("makes a hard link, through which a file outside the workspace can be changed")
    else:
        call.touch("name" if symbolic else "read", source, EVERYTHING if deep else None)
    if name == "cp" and (linking or arguments.has("--remove-destination -b --backup")):
        call.touch("write", destination, follow=False)
    if arguments.has("-b --backup -S --suffix"):
        call.overwrite(destination, [suffix.text for suffix in arguments.values("-S --suffix")] or ["~"])
    merges = os.path.isdir(call.locate(destination) or "")
    path = call.touch(
        "maybe" if merges else "write",
        destination,
        follow=name == "cp" or merges or bool(destination.beneath),
    )
    if not path:
        return
    if not source.known or source.beneath or not origin:
        if linking or (merges and name == "cp"):
            call.unresolved("copies to names that are only known when it runs", None)
    elif symbolic:
        if not within(
            call.disk.resolve(os.path.join(os.path.dirname(path), source.text)) or "/", call.walker.root
        ):
            call.opaque("makes a link that leads out of the workspace")
        call.disk.note_link(path, origin if arguments.has("-r --relative") else source.text or None)
    elif keeps_links:
        if merges and name == "cp":
            _overwrite(call, origin, path)
        call.disk.note_copy(origin, path)


def rsync(call: Call) -> None:
    filters = "--include -f --filter --files-from"
    arguments = parse(call.args, f"-e --rsh --exclude --exclude-from {filters}")
    *sources, destination = arguments.operands or [Word("")]
    deletes = any(name.startswith("--del") for name, _ in arguments.options)
    sends = bool(_REMOTE.match(destination.text))
    if any(_REMOTE.match(word.text) for word in arguments.operands):
        call.escape("copies to or from another machine", destructive=deletes and sends)
    else:
        call.opaque("copies paths that cannot all be seen")
    copied = EVERYTHING if arguments.has(filters) else all_but(call.set_aside(arguments.values("--exclude")))
    local = [word for word in sources if not _REMOTE.match(word.text)]
    for word in local:
        call.touch("remove" if arguments.has("--remove-source-files") else "read", word, copied)
    if not sources or sends:
        return
    folder = call.touch("remove" if deletes else "maybe", destination, EVERYTHING if deletes else None)
    if folder and os.path.isfile(folder):
        call.touch("write", destination)
    for word in local if folder and os.path.isdir(folder) else ():
        # With a slash at its end, a source stands for what is in it.
        twin, origin = os.path.normpath(f"{folder}/{os.path.basename(word.text)}"), call.locate(word)
        if os.path.isfile(twin):
            call.touch("write", Word(twin), follow=False)
        elif origin and word.known and os.path.isdir(twin):
            _overwrite(call, origin, twin, copied)


def _overwrite(call: Call, source: str, destination: str, chosen: Selection = EVERYTHING) -> None:
    """A folder copied onto another overwrites the entries that both have, through any symlinks."""
    copied = list(islice(entries(source, chosen), MAX_COPIED))
    call.walker.spend(len(copied) // 10)
    if len(copied) == MAX_COPIED or source in call.disk.written:
        call.unresolved("copies to names that are only known when it runs", None)
    for entry in copied:
        twin = destination + entry[len(source) :]
        if os.path.islink(twin) or os.path.isfile(twin):
            call.touch("write", Word(twin))
