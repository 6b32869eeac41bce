"""git: which subcommands read, write or use the network, and where the repository really is."""

import os
import re
from dataclasses import dataclass, replace

from opendot.guard.disk import GLOB, within
from opendot.guard.findings import EVERYTHING, UNKNOWN, Selection, Word
from opendot.guard.gitconfig import RUNS_UNBIDDEN, names_program
from opendot.guard.programs.archives import mention_patched
from opendot.guard.programs.arguments import Arguments, names, parse
from opendot.guard.programs.call import Call, split
from opendot.guard.repository import Repository, find_repository, open_repository, user_settings

_READS = names(
    "annotate blame cat-file check-attr check-ignore cherry count-objects describe diff "
    "diff-files diff-index diff-tree for-each-ref fsck grep help log ls-files ls-tree "
    "merge-base name-rev range-diff rev-list rev-parse shortlog show show-branch show-ref "
    "status var version whatchanged"
)
_COMMITS = names("am cherry-pick commit merge rebase revert")
_WRITES_TREE = names("am apply bisect checkout cherry-pick merge rebase reset restore revert stash switch")
_WRITES = (
    _COMMITS
    | _WRITES_TREE
    | names(
        "add branch clean config format-patch gc init mv notes pack-refs prune reflog remote "
        "repack rm submodule symbolic-ref tag update-index update-ref worktree"
    )
)
_NETWORK = {
    "push": "sends commits to a remote",
    "send-email": "sends mail",
    **dict.fromkeys(
        (
            *(
                "clone",
                "fetch",
                "pull",
                "ls-remote",
                "svn",
                "p4",
                "remote update",
                "remote show",
                "remote prune",
            ),
            *("submodule add", "submodule update", "lfs pull", "lfs push", "lfs fetch"),
        ),
        "contacts a remote",
    ),
}


@dataclass(frozen=True)
class _Listing:
    """When a subcommand that can write only lists."""

    verbs: str = ""
    bare: bool = True
    """With no operands."""
    options: str = ""
    unless: str = ""


_LISTINGS = {
    "apply": _Listing(bare=False, options="--check --stat --numstat", unless="--apply"),
    "branch": _Listing(
        options="-l --list --contains --merged --no-merged --points-at",
        unless="-d -D -m -M -c -C -u --delete --move --copy --set-upstream-to "
        "--unset-upstream --edit-description",
    ),
    "clean": _Listing(bare=False, options="-n --dry-run", unless="--no-dry-run"),
    "config": _Listing("get list", False, "--get --get-all --get-regexp -l --list"),
    "notes": _Listing("list show"),
    "reflog": _Listing("show"),
    "remote": _Listing("get-url"),
    "stash": _Listing("list show", False),
    "submodule": _Listing("status summary"),
    "tag": _Listing(options="-l --list --contains --points-at", unless="-d --delete"),
    "worktree": _Listing("list"),
}
_RUNNING_OPTIONS = {
    "apply": "--unsafe-paths --build-fake-ancestor",
    "config": "-e --edit",
    "grep": "-O --open-files-in-pager",
    "help": "-w --web -i --info",
    "init": "--template --separate-git-dir",
    "merge": "-s --strategy",
    "rebase": "-x --exec -s --strategy",
}
_VALUED = {
    "clean": "-e --exclude",
    "clone": "-b --branch --depth -o --origin -c --config",
    "commit": "-m --message -F --file --author --date",
    "config": "-f --file --type",
    "format-patch": "-o --output-directory",
    "grep": "-e -A -B -C",
    "init": "-b --initial-branch",
    "log": "-S -G -n",
    "merge": "-m",
    "rebase": "-x --exec",
    "stash": "-m --message",
    "tag": "-m --message",
    "worktree": "-b -B --reason",
}
_HARMLESS_SETTING = re.compile(
    r"(?:user\.(?:name|email)|(?:color|advice)\.[\w.]+|init\.defaultbranch|core\.(?:quotepath|autocrlf|filemode))=.*"
    r"|(?:core\.(?:pager|editor)|pager\.\w+|commit\.gpgsign)=(?:cat|true|false|)",
    re.I,
)
_HOOKS_OF_ANY_WRITE = ("reference-transaction", "post-index-change", "post-checkout", "pre-auto-gc")


def git(call: Call) -> None:
    outer = parse(call.args, "-C -c --git-dir --work-tree --namespace --config-env", mixed=False)
    for folder in outer.values("-C"):
        call.move_to(folder)
    settings = outer.values("-c")
    if not outer.only(
        "-C -c -P --no-pager --no-optional-locks --version --help --git-dir --work-tree"
    ) or not all(setting.known and _HARMLESS_SETTING.fullmatch(setting.text) for setting in settings):
        call.unresolved("gives git a setting that can make it run a program")
    if not outer.operands:
        return
    call.part.plain = (call.part.words[0], *outer.operands)
    verb = outer.operands[0].text
    arguments = parse(outer.operands[1:], _VALUED.get(verb, "") + " --output")
    action = arguments.operands[0].text if arguments.operands else ""
    repository = _repository(call, outer)
    if not all(word.known for word in call.args if word not in arguments.values("-m --message")):
        call.require_known()
    call.mention([*arguments.operands, *arguments.values("-F --file --pathspec-from-file --contents")])
    for word in arguments.values("--output" if verb != "format-patch" else "-o --output --output-directory"):
        call.touch("write", word)

    doing = _NETWORK.get(verb) or _NETWORK.get(f"{verb} {action}")
    if doing or (verb == "remote" and arguments.has("-f --fetch -a --auto")):
        call.escape(
            doing or _NETWORK["fetch"],
            words=2 if verb in _NETWORK else 3,
            destructive=verb == "push" and _forces(arguments),
        )
        if verb == "clone" and arguments.operands[1:]:
            call.touch("append", arguments.operands[1])
        return
    if verb not in _READS and verb not in _WRITES:
        _unknown(call, verb, outer, repository)
        return
    writes = verb in _WRITES and not _only_lists(verb, action, arguments)
    _check_programs(call, verb, action, arguments, repository, writes)
    if writes:
        _write(call, verb, action, arguments, repository)
    elif verb in ("diff", "grep"):
        for word in arguments.operands:
            if arguments.has("--no-index --untracked") or not within(
                call.locate(word) or "/", call.walker.root
            ):
                call.touch("read", word, EVERYTHING)
    elif verb == "rev-parse" and outer.operands[1:] == [Word("--show-toplevel")] and repository:
        call.output = Word(repository.tree + "\n")


def _repository(call: Call, outer: Arguments) -> Repository | None:
    cwd = call.locate(Word("."))
    own = [*outer.values("--git-dir"), call.state.get("GIT_DIR")][0]
    tree = [*outer.values("--work-tree"), call.state.get("GIT_WORK_TREE")][0]
    if not cwd:
        call.unresolved("runs in a folder that is only known when it runs", None)
        return None
    if outer.has("--git-dir"):
        call.unresolved("points git at another repository", None)
    found = open_repository(call.locate(own) or "/", cwd) if own.known else find_repository(cwd)
    return replace(found, tree=call.locate(tree) or "/") if found and tree.known else found


def _forces(arguments: Arguments) -> bool:
    rewrites = any(word.text.startswith(("+", ":")) for word in arguments.operands)
    return rewrites or arguments.has("-f --force --force-with-lease -d --delete --mirror --prune")


def _only_lists(verb: str, action: str, arguments: Arguments) -> bool:
    listing = _LISTINGS.get(verb)
    if not listing or arguments.has(listing.unless):
        return False
    if verb == "config" and len(arguments.operands) == 1 and "." in action:
        return arguments.only("--global --local --system -f --file --show-origin")
    return action in listing.verbs.split() or (listing.bare and not action) or arguments.has(listing.options)


def _unknown(call: Call, verb: str, outer: Arguments, repository: Repository | None) -> None:
    """An alias is judged as what it stands for."""
    given = [
        (key.lower(), value) for key, _, value in (word.text.partition("=") for word in outer.values("-c"))
    ]
    known = dict([*user_settings(call.walker.home), *(repository.local if repository else ()), *given])
    stored = call.state.get(f"git alias.{verb}").text
    meaning = stored or known.get(f"alias.{verb}".lower(), "")
    call.opaque(words=2)
    if meaning.startswith("!"):
        call.script(Word(meaning[1:] + ' "$@"'), call.state.set("@", *outer.operands[1:]))
    elif meaning and meaning.split()[:1] != [verb]:
        call.run([call.part.words[0], *split(meaning), *outer.operands[1:]])


def _check_programs(
    call: Call, verb: str, action: str, arguments: Arguments, repository: Repository | None, writes: bool
) -> None:
    """git is only as harmless as the hooks and programs that it starts."""
    if arguments.has(_RUNNING_OPTIONS.get(verb, "")) or arguments.doubtful:
        call.opaque("is given an option that can run a program", words=2)
        for text in arguments.values("-x --exec"):
            call.script(text)
    elif (verb, action) in (("bisect", "run"), ("submodule", "foreach")):
        call.opaque(words=3)
        call.script(
            Word(" ".join(word.text for word in call.args[call.args.index(arguments.operands[0]) + 1 :]))
        )
    elif call.disk.steers_git or call.disk.is_copy(call.locate(Word(".")) or "/"):
        call.opaque("may run programs that this command has just set up", words=2)
    elif repository:
        keys = [
            key
            for key, value in repository.local
            if RUNS_UNBIDDEN.fullmatch(key) and names_program(key, value)
        ]
        hooks = [os.path.basename(path) for path in repository.hooks(call.walker.home)] if writes else []
        hooks = [
            name for name in hooks if name != "pre-push" and (verb in _COMMITS or name in _HOOKS_OF_ANY_WRITE)
        ]
        if hooks:
            call.opaque(f"runs the repository's {hooks[0]} hook", words=2)
        elif keys:
            call.opaque(f"may run the program in the repository's {keys[0]} setting", words=2)


def _write(call: Call, verb: str, action: str, arguments: Arguments, repository: Repository | None) -> None:
    root, operands = call.walker.root, arguments.operands
    if verb == "init":
        call.touch("git", replace(operands[0], text=operands[0].text + "/.git") if operands else Word(".git"))
        return
    if verb == "config":
        _configure(call, arguments)
    if verb == "config" and arguments.has("--global --system"):
        call.escape("changes settings outside the workspace", words=2)
    elif repository and not all(
        within(path, root) for path in (repository.tree, repository.own, repository.common)
    ):
        discards = (
            verb in ("clean", "restore")
            or arguments.has("--hard -f --force -D")
            or action in ("drop", "clear")
        )
        call.escape("changes a repository that reaches outside the workspace", words=2, destructive=discards)
    else:
        call.touch("git", Word(repository.own if repository else ".git"))

    top = Word(repository.tree if repository else ".")
    if verb == "clean":
        for word in operands or [Word(".")]:
            _remove(call, word)
    elif verb in ("rm", "mv") and not arguments.has("--cached"):
        for word in operands:
            _remove(call, word)
    elif verb == "stash" and arguments.has("-u --include-untracked -a --all"):
        call.touch("maybe", top)
    elif verb == "worktree":
        if action not in ("add", "prune", "lock", "unlock"):
            call.opaque("changes a worktree that may be anywhere", words=3)
        for word in operands[1 : 2 if action == "add" else 3]:
            call.touch("append" if action == "add" else "remove", word)
    elif verb in _WRITES_TREE:
        files = [word for word in operands if os.path.isfile(call.locate(word) or "")]
        if verb in ("checkout", "restore") and files:
            for word in files:
                call.touch("write", word, follow=False)
        if verb not in ("checkout", "restore") or len(files) < len(operands) or not files:
            call.touch("git", top)
        mention_patched(call)


def _configure(call: Call, arguments: Arguments) -> None:
    for word in arguments.values("-f --file"):
        call.touch("write", word)
    operands = [word for word in arguments.operands if word.text != "set"]
    key, value = (*operands, UNKNOWN, UNKNOWN)[:2]
    if key.text.startswith("alias."):
        call.state = call.state.set(f"git {key.text}", value)
    if (
        arguments.has("--rename-section")
        or key.text == "rename-section"
        or names_program(key.text.lower(), value.text)
    ):
        call.disk.steers_git = True


def _remove(call: Call, pathspec: Word) -> None:
    """git expands globs itself, at any depth."""
    if pathspec.text.startswith(":"):
        call.touch("remove", Word(call.walker.root, beneath=EVERYTHING), follow=False)
    elif GLOB.search(pathspec.text):
        call.touch("remove", Word("."), Selection((os.path.basename(pathspec.text) or "*",)))
    else:
        call.touch("remove", pathspec, EVERYTHING, follow=False)
