"""A sandbox from start to end: copy, work in a container, apply the difference."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from opendot.errors import OpendotError, UsageError
from opendot.guard.request import WritePath
from opendot.guard.secrets import hidden_paths
from opendot.history.records import Record
from opendot.history.states import parent
from opendot.settings import Settings, private_folder
from opendot.workspace import Workspace
from opendot.workspace.caller import Caller
from opendot.workspace.sandbox.apply import Application
from opendot.workspace.sandbox.copy import Copy
from opendot.workspace.sandbox.engine import find_engine
from opendot.workspace.sandbox.removal import empty
from opendot.workspace.sandbox.shell import ContainerShell
from opendot.workspace.shell.scratch import TemporaryFolder

DEFAULT_IMAGE = "python:3.12-slim"


class Sandbox:
    def __init__(self, settings: Settings, copy: Copy, workspace: Workspace) -> None:
        self._settings = settings
        self._copy = copy
        self.workspace = workspace
        """The copy. Its commands run in the container, and its history ends with the sandbox."""

    def apply(self, caller: Caller) -> Record | None:
        """Stops the container, and brings what changed into the real workspace as one action.

        Where the user changed the same thing meanwhile, their version stays and `caller` gets a notice.
        Returns None if nothing changed.
        """
        settings = self._settings
        self.workspace.shell.stop_all()
        try:
            changes = self._copy.changes()
        except OSError as error:
            raise OpendotError(
                f"The sandbox's work could not be read: {error}.", "Nothing was applied."
            ) from error
        if not changes:
            return None
        records: list[Record] = []

        def note(record: Record) -> None:
            records.append(record)
            caller.on_action(record)

        # A folder that came or went stands for all that is in it.
        whole = {change.path for change in changes if change.before.kind is not change.after.kind}
        targets = [change.path for change in changes if parent(change.path) not in whole]
        applying = replace(caller, on_action=note, tool=None)
        with (
            Workspace(settings.root, settings) as real,
            real.action("apply the sandbox's changes", kind="sandbox", targets=targets, caller=applying),
        ):
            ground = real.gate.ground(WritePath(settings.root))
            uncaptured = {str(path.relative_to(settings.root)) for path in ground.uncaptured}
            try:
                Application(self._copy, real.scope, caller.on_notice, uncaptured).run(changes)
            except OSError as error:
                raise OpendotError(
                    f"The sandbox's changes were applied only in part: {error}.",
                    "`opendot undo` takes that part back.",
                ) from error
        return records[-1] if records else None


@contextmanager
def sandboxed(settings: Settings, image: str | None = None, network: bool = False) -> Iterator[Sandbox]:
    """Leaving the block removes the container and the copy. Only `apply` changes the real workspace."""
    root = settings.root
    if Path.home().resolve().is_relative_to(root) or Path("/tmp").resolve().is_relative_to(root):
        raise UsageError(f"--sandbox copies the workspace, and {root} is too much.", "Start in a project.")
    engine = find_engine(root)
    with ExitStack() as stack:
        folder = TemporaryFolder(root)
        stack.callback(folder.remove)
        stack.callback(empty, folder.path)
        try:
            copy = Copy(root, folder.path, hidden_paths(settings.home))
        except OSError as error:
            raise OpendotError(
                f"The workspace could not be copied to {folder.path.parent}: {error.strerror}. Nothing ran.",
                "Set TMPDIR to a folder with room for it.",
            ) from error
        inner = replace(settings, root=copy.root, data=_own_data(settings, folder.path / "data"))
        shell = ContainerShell(inner, root, engine, image or DEFAULT_IMAGE, network=network)
        stack.callback(shell.close)
        shell.start_container()
        yield Sandbox(settings, copy, stack.enter_context(Workspace(copy.root, inner, shell=shell)))


def _own_data(settings: Settings, data: Path) -> Path:
    """The copy has its own history and index. It reads the project's memory, and saves sessions with it."""
    data.mkdir()
    (data / "sessions").symlink_to(private_folder(settings.data / "sessions"))
    with suppress(FileNotFoundError):
        shutil.copy(settings.data / "memory.json", data)
    return data
