"""git: what a command changes or starts, given where its repository really is."""

import os
from dataclasses import replace

from opendot.guard.disk import GLOB, within
from opendot.guard.findings import EVERYTHING, UNKNOWN, Selection, Word, all_but
from opendot.guard.gitconfig import RUNS_UNBIDDEN, names_program
from opendot.guard.programs.archives import mention_patched
from opendot.guard.programs.arguments import Arguments, parse
from opendot.guard.programs.call import Call, split
from opendot.guard.programs.git_verbs import (
    COMMITS,
    HARMLESS_SETTING,
    HOOKS_OF_ANY_WRITE,
    LISTINGS,
    NETWORK,
    READS,
    RUNNING_OPTIONS,
    VALUED,
    WRITES,
    WRITES_TREE,
)
from opendot.guard.repository import Repository, find_repository, open_repository, user_settings


def git(call: Call) -> None:
    outer = parse(call.args, "-C -c --git-dir --work-tree --namespace --config-env", mixed=False)
    for folder in outer.values("-C"):
        call.move_to(folder)
    settings = outer.values("-c")
    if not outer.only(
        "-C -c -P --no-pager --no-optional-locks --version --help --git-dir --work-tree"
    ) or not all(setting.known and HARMLESS_SETTING.fullmatch(setting.text) for setting in settings):
        call.unresolved("gives git a setting that can make it run a program")
    if not outer.operands:
        return
    call.part.plain = (call.part.words[0], *outer.operands)
    verb = outer.operands[0].text
    arguments = parse(outer.operands[1:], VALUED.get(verb, "") + " --output")
    action = arguments.operands[0].text if arguments.operands else ""
    repository = _repository(call, outer)
    messages = set(arguments.values("-m --message"))
    if not all(word.known or word in messages for word in call.args):
        call.require_known()
    if verb in ("commit", "merge", "stash", "tag"):
        call.set_aside(arguments.values("-m --message"))
    call.mention([*arguments.operands, *arguments.values("-F --file --pathspec-from-file --contents")])
    for word in arguments.values("--output" if verb != "format-patch" else "-o --output --output-directory"):
        call.touch("write", word)

    doing = NETWORK.get(verb) or NETWORK.get(f"{verb} {action}")
    if doing or (verb == "remote" and arguments.has("-f --fetch -a --auto")):
        call.escape(
            doing or NETWORK["fetch"],
            words=2 if verb in NETWORK else 3,
            destructive=verb == "push" and _forces(arguments),
        )
        if verb == "clone" and arguments.operands[1:]:
            call.touch("append", arguments.operands[1])
        return
    if verb not in READS and verb not in WRITES:
        _unknown(call, verb, outer, repository)
        return
    writes = verb in WRITES and not _only_lists(verb, action, arguments)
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
    listing = LISTINGS.get(verb)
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
    if arguments.has(RUNNING_OPTIONS.get(verb, "")) or arguments.doubtful:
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
            name for name in hooks if name != "pre-push" and (verb in COMMITS or name in HOOKS_OF_ANY_WRITE)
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
        # With -X, an exclusion adds to the ignored files that it removes, and a `!` takes one back.
        patterns = call.set_aside(arguments.values("-e --exclude"))
        spares = not arguments.has("-X") and not any(word.text.startswith("!") for word in patterns)
        for word in operands or [Word(".")]:
            _remove(call, word, all_but(patterns if spares else ()))
    elif verb in ("rm", "mv") and not arguments.has("--cached"):
        for word in operands:
            _remove(call, word)
    elif verb == "stash" and arguments.has("-u --include-untracked -a --all"):
        call.touch("maybe", top)
        call.touch("git", top, EVERYTHING)
    elif verb == "worktree":
        if action not in ("add", "prune", "lock", "unlock"):
            call.opaque("changes a worktree that may be anywhere", words=3)
        for word in operands[1 : 2 if action == "add" else 3]:
            call.touch("append" if action == "add" else "remove", word)
    elif verb in WRITES_TREE:
        files = [word for word in operands if os.path.isfile(call.locate(word) or "")]
        if verb in ("checkout", "restore") and files:
            for word in files:
                call.touch("write", word, follow=False)
        if verb not in ("checkout", "restore") or len(files) < len(operands) or not files:
            # git refuses to overwrite uncommitted work, unless it is told to discard it.
            discards = (
                verb in ("restore", "stash")
                or arguments.has("--hard -f --force --discard-changes --abort --skip")
                or (verb == "checkout" and any(_is_pathspec(call, word) for word in operands))
            )
            call.touch(
                "git", top, Selection(tracked=repository.may_track) if repository and discards else None
            )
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


def _is_pathspec(call: Call, word: Word) -> bool:
    return (
        word.text.startswith(":") or bool(GLOB.search(word.text)) or os.path.exists(call.locate(word) or "")
    )


def _remove(call: Call, pathspec: Word, chosen: Selection = EVERYTHING) -> None:
    """git expands globs itself, at any depth."""
    if pathspec.text.startswith(":"):
        call.touch("remove", Word(call.walker.root, beneath=EVERYTHING), follow=False)
    elif GLOB.search(pathspec.text):
        call.touch("remove", Word("."), Selection((os.path.basename(pathspec.text) or "*",)))
    else:
        call.touch("remove", pathspec, chosen, follow=False)
