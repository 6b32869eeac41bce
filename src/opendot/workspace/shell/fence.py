"""Chooses a back end by probing, and provides a keeper inside the fence that a command needs."""

import os
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from opendot.errors import OpendotError
from opendot.guard.fence import bubblewrap, landlock, seatbelt
from opendot.guard.fence.description import Description, Launch, Unavailable
from opendot.guard.fence.private_tmp import TMP, PrivateTmp
from opendot.guard.fence.probe import Probe, conclude
from opendot.guard.request import Holds
from opendot.workspace.shell.link import Keeper

BACK_ENDS: dict[str, tuple[str, Callable[[Description], Launch]]] = {
    "bubblewrap": ("linux", bubblewrap.render),
    "landlock": ("linux", landlock.render),
    "seatbelt": ("darwin", seatbelt.render),
}
"""Each back end's platform and renderer, the strongest first."""

# A false match costs little: the job is then watched like any process that a command leaves behind.
_DEALS_WITH_PROCESSES = (
    r"(?i)\b(?:p?kill(?:all)?|pgrep|pidof|pid(?:file)?|ps|pstree|top|lsof|fuser|ss|netstat|stop|restart|reload"
    r"|sock(?:et)?|psql|pg_\w+|mysql\w*|mariadb|redis-cli|tmux|screen)\b|(?<![&<>|])&(?![&>])"
)


class Fence:
    """The keepers of one shell. Not thread-safe: the shell holds a lock around it."""

    def __init__(self, choice: str, root: Path, scratch: Path, hidden: Sequence[Path]) -> None:
        self._choice = choice
        self._root = root
        self._scratch = scratch
        self._hidden = hidden
        self._probe = Probe(scratch.parent, scratch)
        self._tmp = None if TMP.is_relative_to(root) else PrivateTmp(root, scratch)
        self._keepers: list[Keeper] = []
        self._lingering: dict[Keeper, Sequence[Path]] = {}
        """The keepers whose processes may have run since the last command, and what those cannot write."""
        self._apart: dict[Keeper, tuple[Launch, tuple[Path, ...]]] = {}
        """The keepers started for jobs: the launch that commands get, and what is read-only on top of it."""
        self._network: int | None = None
        self.passed_over: dict[str, str] = {}
        """Why each stronger back end is not the one in force."""
        self.holds: Holds | None = None

    def choose(self) -> None:
        """Sets `holds` from the first back end that passes the probe, whose keeper then stays."""
        if self._choice == "off":
            return
        automatic = self._choice == "auto"
        names = [name for name, (platform, _) in BACK_ENDS.items() if platform == sys.platform]
        for name in names if automatic else [self._choice]:
            try:
                if name not in names:
                    raise Unavailable("this system has no such back end")
                if (
                    automatic
                    and name == "landlock"
                    and (why := landlock.hindrance(self._root, self._secrets()))
                ):
                    raise Unavailable(why)
                self.holds = self._start(name, self._render(name, (), ()))
                return
            except Unavailable as why:
                self.passed_over[name] = str(why)
        if not automatic:
            raise OpendotError(
                f"The {self._choice} fence does not work here: {self.passed_over[self._choice]}.",
                "Nothing ran. Set OPENDOT_FENCE to auto, or run `opendot doctor` to see what works.",
            )

    def keeper(
        self, *, fenced: bool, command: str = "", read_only: Sequence[Path] = (), kept: Sequence[Path] = ()
    ) -> Keeper:
        """A keeper for this command. If its fence cannot be put up, that is an error and never no fence.

        `kept` is read-only too, for as long as that cuts the command off from no other.
        """
        name, launch, apart = None, Launch(), None
        try:
            if fenced and self.holds:
                from_tmp = self._tmp.refresh(command) if self._tmp and self.holds.private else ()
                name = self.holds.name
                launch = shared = self._render(name, read_only, from_tmp)
                if (kept := self._separable(kept, read_only)) and not self._occupied(shared):
                    read_only, apart = (*read_only, *kept), (shared, kept)
                    launch = self._render(name, read_only, from_tmp)
                if self._apart and self._let_in(shared, launch, command.replace(str(self._root), "")):
                    launch, apart = shared, None
            keeper = next((each for each in self._keepers if each.launch == launch and each.intact()), None)
            if keeper is None:
                self._retire()
                self._start(name, launch)
                keeper = self._keepers[-1]
        except Unavailable as why:
            raise OpendotError(
                f"The command did not run, because {f'the {name} fence' if name else 'its keeper'} "
                f"did not start: {why}.",
                "Try again, or run `opendot doctor`.",
            ) from why
        self._lingering[keeper] = read_only if launch.own_namespaces else ()
        if apart and launch.own_namespaces:
            self._apart[keeper] = apart
        return keeper

    def _separable(self, kept: Sequence[Path], read_only: Sequence[Path]) -> tuple[Path, ...]:
        """Those whose mounts can be taken off later without uncovering anything else."""
        if not kept:
            return ()
        hidden = [path for path in self._secrets() if path not in self._root.parents]
        others = [*hidden, *map(Path, map(os.path.realpath, read_only))]
        return _outermost(
            [
                path
                for path in map(Path, map(os.path.realpath, kept))
                if self._root in path.parents
                and os.path.exists(path)
                and not any(path.is_relative_to(other) or other.is_relative_to(path) for other in others)
            ]
        )

    def _occupied(self, launch: Launch) -> bool:
        return any(keeper.launch == launch and keeper.busy() for keeper in self._keepers)

    def _let_in(self, shared: Launch, wanted: Launch, command: str) -> bool:
        """Makes a job's fence the one for commands, if this one may have to reach the job.

        No signal or Unix socket gets from one fence into another.
        """
        for keeper, (theirs, kept) in list(self._apart.items()):
            if not keeper.busy():
                self._close(keeper)
            elif (
                theirs == shared
                and keeper.launch not in (shared, wanted)
                and (re.search(_DEALS_WITH_PROCESSES, command) or keeper.listening())
                and not self._occupied(shared)
                and keeper.intact()
                and keeper.make_writable(kept)
            ):
                keeper.launch = shared
                self._keepers.sort(key=lambda each: each not in self._apart)
                return True
        return False

    def take_stock(self) -> None:
        """Call it when a command has started as a job, or has ended. A snapshot has to follow."""
        self._lingering = {keeper: paths for keeper, paths in self._lingering.items() if keeper.busy()}

    def out_of_reach(self) -> set[Path]:
        """The paths that no process has been able to write since stock was taken."""
        kept = [
            set(keeper.read_only(paths) if keeper in self._keepers else paths)
            for keeper, paths in self._lingering.items()
        ]
        return set.intersection(*kept) if kept else set()

    def locate(self, path: Path) -> Path:
        return self._tmp.locate(path) if self._tmp and self.holds and self.holds.private else path

    def busy(self) -> bool:
        return any(keeper.busy() for keeper in self._keepers)

    def stop_all(self) -> None:
        while self._keepers:
            self._close(self._keepers[-1])
        if self._network is not None:
            os.close(self._network)
            self._network = None

    def _retire(self) -> None:
        """Closes the keepers that are gone, and the fenced ones that have nothing left to keep."""
        for keeper in list(self._keepers):
            busy = keeper.busy()
            if busy is None or (not busy and keeper.launch != Launch()):
                self._close(keeper)
        if not any(keeper.launch.own_namespaces for keeper in self._keepers) and self._network is not None:
            os.close(self._network)
            self._network = None

    def _close(self, keeper: Keeper) -> None:
        if paths := self._lingering.get(keeper):
            self._lingering[keeper] = keeper.read_only(paths)
        self._keepers.remove(keeper)
        self._apart.pop(keeper, None)
        keeper.close()

    def _secrets(self) -> tuple[Path, ...]:
        return _outermost([path for path in self._hidden if os.path.exists(path)], self._root)

    def _render(self, name: str, read_only: Sequence[Path], from_tmp: tuple[Path, ...]) -> Launch:
        hidden = self._secrets()
        # A symlink must not bring anything from outside, or from under a hidden path, into view.
        inside = [
            path
            for path in map(Path, map(os.path.realpath, read_only))
            if path.is_relative_to(self._root)
            and os.path.exists(path)
            and not any(path.is_relative_to(h) for h in hidden if h not in self._root.parents)
        ]
        with suppress(FileExistsError):
            self._probe.read_only.mkdir()
        if self._probe.read_only.is_symlink():
            raise Unavailable("its scratch space was tampered with")
        description = Description(
            root=self._root,
            scratch=self._scratch,
            hidden=(*hidden, *([self._probe.hidden] if _probes_hiding(name) else [])),
            read_only=(*_outermost(inside), self._probe.read_only),
            from_tmp=from_tmp,
        )
        return BACK_ENDS[name][1](description)

    def _start(self, name: str | None, launch: Launch) -> Holds | None:
        keeper = Keeper(launch, self._network if launch.own_namespaces else None)
        holds = None
        try:
            if name is None:
                keeper.enter({})
            else:
                with self._probe.targets(hidden=_probes_hiding(name)) as targets:
                    holds = conclude(name, keeper.enter(targets))
        except BaseException as error:
            keeper.close()
            if keeper.network is not None:
                os.close(keeper.network)
            if isinstance(error, OSError):
                raise Unavailable(f"the probe could not be set up ({error})") from error
            raise
        if keeper.network is not None:
            self._network = keeper.network
        self._keepers.append(keeper)
        return holds


def _probes_hiding(name: str) -> bool:
    # To hide a file in /tmp, Landlock would need new rules whenever any program added another there.
    return name != "landlock"


def _outermost(paths: Sequence[Path], spared: Path | None = None) -> tuple[Path, ...]:
    """`paths` without those inside another, unless that other is above `spared`, which shows through it."""
    covering = set(paths) - set(spared.parents if spared else ())
    above = set(paths) - covering
    return tuple(
        path
        for path in sorted(set(paths))
        if covering.isdisjoint(path.parents)
        and (above.isdisjoint(path.parents) or (spared is not None and path.is_relative_to(spared)))
    )
