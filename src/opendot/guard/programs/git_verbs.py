"""Which of git's subcommands read, write, use the network or start a program."""

import re
from dataclasses import dataclass

from opendot.guard.programs.arguments import names

READS = names(
    "annotate blame cat-file check-attr check-ignore cherry count-objects describe diff "
    "diff-files diff-index diff-tree for-each-ref fsck grep help log ls-files ls-tree "
    "merge-base name-rev range-diff rev-list rev-parse shortlog show show-branch show-ref "
    "status var version whatchanged"
)
COMMITS = names("am cherry-pick commit merge rebase revert")
WRITES_TREE = names("am apply bisect checkout cherry-pick merge rebase reset restore revert stash switch")
WRITES = (
    COMMITS
    | WRITES_TREE
    | names(
        "add branch clean config format-patch gc init mv notes pack-refs prune reflog remote "
        "repack rm submodule symbolic-ref tag update-index update-ref worktree"
    )
)
NETWORK = {
    "push": "sends commits to a remote",
    "send-email": "sends mail",
    **dict.fromkeys(names("clone fetch pull ls-remote svn p4"), "contacts a remote"),
    **dict.fromkeys(("remote update", "remote show", "remote prune"), "contacts a remote"),
    **dict.fromkeys(("submodule add", "submodule update"), "contacts a remote"),
    **dict.fromkeys(("lfs pull", "lfs push", "lfs fetch"), "contacts a remote"),
}


@dataclass(frozen=True)
class _Listing:
    """When a subcommand that can write only lists."""

    verbs: str = ""
    bare: bool = True
    """With no operands."""
    options: str = ""
    unless: str = ""


LISTINGS = {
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
RUNNING_OPTIONS = {
    "apply": "--unsafe-paths --build-fake-ancestor",
    "config": "-e --edit",
    "grep": "-O --open-files-in-pager",
    "help": "-w --web -i --info",
    "init": "--template --separate-git-dir",
    "merge": "-s --strategy",
    "rebase": "-x --exec -s --strategy",
}
VALUED = {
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
HARMLESS_SETTING = re.compile(
    r"(?:user\.(?:name|email)|(?:color|advice)\.[\w.]+|init\.defaultbranch|core\.(?:quotepath|autocrlf|filemode))=.*"
    r"|(?:core\.(?:pager|editor)|pager\.\w+|commit\.gpgsign)=(?:cat|true|false|)",
    re.I,
)
HOOKS_OF_ANY_WRITE = ("reference-transaction", "post-index-change", "post-checkout", "pre-auto-gc")
