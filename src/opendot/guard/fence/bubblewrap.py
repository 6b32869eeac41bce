"""The fence as namespaces: a read-only view of the host, with its own /tmp, processes and network."""

import os
from pathlib import Path

from opendot.guard.fence.description import Description, Launch, Limits, Unavailable, find_program
from opendot.guard.fence.private_tmp import HOST_TMP, TMP, always_mounted, top_entry

_Mount = tuple[Path, tuple[str, ...]]


def render(fence: Description) -> Launch:
    program = find_program("bwrap", fence.root)
    if program is None:
        raise Unavailable("bwrap is not installed")

    mounts = [
        _bind("--ro-bind", Path("/")),
        (Path("/dev"), ("--dev",)),
        (Path("/proc"), ("--proc",)),
    ]
    hidden = list(fence.hidden)
    if not TMP.is_relative_to(fence.root):
        tmp_mounts, hidden = _private_tmp(fence)
        mounts += tmp_mounts
    mounts += [_bind("--bind", fence.scratch), _workspace(fence)]
    mounts += [_bind("--ro-bind", path) for path in fence.read_only]
    # A folder is covered by an empty one. A file is covered by a device that the mount forbids opening.
    folders = [path for path in hidden if _on_host(path).is_dir()]
    mounts += [(path, ("--tmpfs",) if path in folders else ("--ro-bind", os.devnull)) for path in hidden]

    wrapper = [program, "--unshare-pid", "--as-pid-1", "--unshare-ipc", "--unshare-net", "--chdir", "/"]
    for path, arguments in sorted(mounts, key=lambda mount: len(mount[0].parts)):
        wrapper += [*arguments, str(path)]
    # Root owns the kernel's settings under /proc, and needs no capability to write them.
    for path in (*folders, *([Path("/proc")] if os.geteuid() == 0 else [])):
        wrapper += ["--remount-ro", str(path)]
    return Launch(
        wrapper=(*wrapper, "--"),
        limits=Limits(
            writable=(str(fence.root), str(fence.scratch), "/dev", "/proc"), readable=None, loopback=True
        ),
        own_namespaces=True,
    )


def _bind(option: str, path: Path) -> _Mount:
    return path, (option, str(path))


def _private_tmp(fence: Description) -> tuple[list[_Mount], list[Path]]:
    """The mounts that put scratch at /tmp, and every place where a hidden path then shows."""
    shown = {*fence.from_tmp, *always_mounted(fence.root, fence.scratch)}
    mounts: list[_Mount] = [(TMP, ("--bind", str(fence.scratch))), (HOST_TMP, ("--ro-bind", str(TMP)))]
    mounts += [_bind("--ro-bind", entry) for entry in sorted(shown)]
    hidden = [path for path in fence.hidden if top_entry(path) in (None, *shown)]
    hidden += [HOST_TMP / path.relative_to(TMP) for path in fence.hidden if top_entry(path)]
    return mounts, hidden


def _on_host(path: Path) -> Path:
    return TMP / path.relative_to(HOST_TMP) if path.is_relative_to(HOST_TMP) else path


def _workspace(fence: Description) -> _Mount:
    """The workspace, in which no folder can be renamed with a hidden or read-only path in it.

    Linux refuses to rename a mount point, even one in a view that is covered. So the folders become mount
    points beneath the real workspace, where they put no boundary in the way of moving or linking a file.
    """
    guarded = (*fence.hidden, *fence.read_only)
    folders = {folder for path in guarded for folder in path.parents if fence.root in folder.parents}
    pins = [word for folder in sorted(folders, reverse=True) for word in ("--tmpfs", str(folder))]
    root = str(fence.root)
    return fence.root, (*(("--ro-bind", root, root, *pins) if pins else ()), "--bind", root)
