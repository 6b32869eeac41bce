"""Package managers: which subcommands use the network, and which dependency folder they rewrite."""

import os
import shutil
from dataclasses import dataclass, replace

from opendot.guard.disk import within
from opendot.guard.findings import Word
from opendot.guard.programs.arguments import Arguments, parse
from opendot.guard.programs.call import Call


@dataclass(frozen=True)
class Manager:
    installs: str = ""
    """Subcommands that download packages into the folder."""
    removes: str = ""
    """Subcommands that change the folder without the network."""
    fetches: str = ""
    """Other subcommands that use the network."""
    publishes: str = "publish"
    runs: str = ""
    """Subcommands that start the program named next."""
    folder: str = ""
    """The dependency folder, beside the nearest `manifest`."""
    manifest: str = ""
    chdir: str = ""
    valued: str = ""


_NODE = Manager(
    installs="install i in ci add update up upgrade dedupe install-test it clean-install",
    removes="uninstall remove rm un r prune rebuild link unlink",
    fetches="view info show search outdated audit login logout whoami create dlx",
    publishes="publish unpublish deprecate dist-tag owner",
    runs="exec x dlx",
    folder="node_modules",
    manifest="package.json",
    chdir="--prefix -C --dir --cwd",
    valued="-w --workspace --filter --registry --loglevel",
)
_PYTHON = Manager(
    installs="install add update sync",
    removes="remove uninstall",
    fetches="lock search",
    runs="run",
    folder=".venv",
    manifest="pyproject.toml",
    chdir="-C --directory --project",
    valued="--with --python -p --extra --group --package --env-file",
)
PIP = Manager(
    installs="install sync",
    removes="uninstall",
    fetches="download wheel index search compile",
    valued="-r --requirement -c -e --editable -i --index-url -f --find-links "
    "-t --target --prefix --root --python -p",
)

MANAGERS = {
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), _NODE),
    **dict.fromkeys(("poetry", "pdm", "pipenv", "hatch", "rye"), _PYTHON),
    "uv": replace(_PYTHON, removes="remove venv", fetches="lock tool self"),
    "pip": PIP,
    "bundle": Manager("install update add", runs="exec"),
    "cargo": Manager(
        "install", "clean", "add update fetch search login", "publish yank owner", "", "target", "Cargo.toml"
    ),
    "composer": Manager("install update require", "remove", folder="vendor", manifest="composer.json"),
    "dotnet": Manager(fetches="restore nuget tool"),
    "gem": Manager("install update uninstall", fetches="fetch search", publishes="push yank"),
    "go": Manager("install get"),
    "gradle": Manager(),
    "mvn": Manager(publishes="deploy"),
}
_OFFLINE = "--offline --no-index"
_GLOBAL = "-g --global --system --user --break-system-packages"


def manage(call: Call, manager: Manager) -> None:
    valued = f"{manager.valued} {manager.chdir}"
    operands = parse(call.args, valued, mixed=False).operands
    verb = operands[0].text if operands else ""
    if call.name == "yarn" and not verb and not parse(call.args).has("--version -v --help"):
        verb = "install"
    if verb == "audit" and Word("fix") in operands:
        verb = "update"
    call.part.plain = (call.part.words[0], *operands)
    words = 2 if operands else 1
    if call.name == "uv" and verb == "pip":
        manager, operands, words = PIP, operands[1:], 3
        verb, valued = operands[0].text if operands else "", PIP.valued
    rest = parse(operands[1:], valued, mixed=False).operands
    runs = verb in manager.runs.split() and rest
    arguments = parse(call.args[: -len(rest)] if runs else call.args, valued)
    call.mention(call.args)
    for folder in arguments.values(manager.chdir):
        call.move_to(folder)

    installs, removes = verb in manager.installs.split(), verb in manager.removes.split()
    fetches = verb in manager.fetches.split() or (
        call.name == "go" and verb == "mod" and Word("download") in rest
    )
    folders = _folders(call, manager, arguments, verb, rest) if installs or removes else []
    if verb in manager.publishes.split():
        call.escape("changes a package registry", words=words, destructive=verb in ("unpublish", "yank"))
    elif (installs or removes) and (arguments.has(_GLOBAL) or (manager is PIP and not folders)):
        call.escape("changes packages outside the workspace", words=words)
    elif installs and not arguments.has(_OFFLINE):
        call.escape("downloads packages and runs their scripts", words=words)
    elif (
        fetches
        and not (verb == "lock" and arguments.has(_OFFLINE))
        and (verb, rest) != ("tool", [Word("list")])
    ):
        call.escape("uses the network", words=words)
    else:
        named = verb in ("run", "exec") and rest and rest == operands[1:]
        call.opaque(words=words + bool(named))
    for path in folders:
        call.touch("maybe", Word(path))
    if runs:
        call.run(rest)


def _folders(call: Call, manager: Manager, arguments: Arguments, verb: str, rest: list[Word]) -> list[str]:
    """The folders in the workspace that an install or a removal rewrites."""
    root, cwd = call.walker.root, call.locate(Word("."))
    if not cwd or arguments.has(_GLOBAL):
        return []
    if manager is PIP:
        return [path for path in _environments(call, arguments, cwd) if path and within(path, root)]
    if verb == "venv" and rest:
        return [call.locate(rest[0]) or cwd]
    if not manager.folder or (call.name, verb) == ("cargo", "install"):
        return []
    # A member of a monorepo installs into the folders above it too.
    projects = [above for above in _upwards(cwd, root) if os.path.exists(f"{above}/{manager.manifest}")]
    return [f"{project}/{manager.folder}" for project in projects or [cwd]]


def _environments(call: Call, arguments: Arguments, cwd: str) -> list[str | None]:
    if chosen := arguments.values("-t --target --prefix --root"):
        return [call.locate(word) for word in chosen]
    program = (arguments.values("--python -p") or [Word(next(iter(call.part.outer[-2:]), ""))])[0].text
    program = program if "/" in program else call.part.words[0].text
    active = call.state.get("VIRTUAL_ENV")
    if ("/" in program and call.name != "uv") or (arguments.has("--python -p") and "/" in program):
        named = call.locate(Word(program), follow=False) or "/"
        return [os.path.dirname(os.path.dirname(named)) if "/bin/" in named else named]
    if active.known:
        return [call.locate(active)]
    on_path = shutil.which("python" if call.name == "uv" else "pip") or shutil.which("python")
    found = [os.path.dirname(os.path.dirname(on_path or "/"))]
    if call.name == "uv" or "run" in call.part.outer:
        found += [f"{above}/.venv" for above in _upwards(cwd, call.walker.root)]
    return [path for path in found if os.path.exists(f"{path}/pyvenv.cfg")]


def _upwards(folder: str, root: str) -> list[str]:
    folders = []
    while within(folder, root) and folder not in folders:
        folders.append(folder)
        folder = os.path.dirname(folder)
    return folders
