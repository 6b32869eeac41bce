"""The `shell` and `job` tools."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from opendot.errors import OpendotError, UsageError
from opendot.phrases import count
from opendot.tools.files import seen
from opendot.tools.threads import POLL_SECONDS
from opendot.tools.tool import Context, Result, tool
from opendot.tools.wording import shown_path

if TYPE_CHECKING:
    from opendot.history.states import Change
    from opendot.workspace.shell import Job

_NAMED_PATHS = 15
_START_WAIT_SECONDS = 0.5
_READ_WAIT_SECONDS = 5.0
_FENCE_NOTE = (
    "[This looks like the fence, which stops the network and writes outside the workspace."
    " If the command needs those, send it again with unfenced=true, and the user is asked.]"
)


@tool(effect="change", through_workspace=True, core=True)
def shell(
    context: Context,
    command: str,
    timeout: Annotated[float | None, "Seconds"] = None,
    background: Annotated[bool, "Start a job and return at once"] = False,
    unfenced: Annotated[bool, "Ask the user to allow network or writes outside"] = False,
) -> Result:
    """Run bash in the workspace root. No stdin, and no cd or variable carries over."""
    workspace, caller = context.workspace, context.caller
    if not command.strip():
        raise UsageError("The command is empty.")
    if timeout is not None and timeout < 0:
        raise UsageError("timeout cannot be negative.")
    if background:
        started = workspace.start_job(command, unfenced=unfenced, caller=caller)
        report = _job_report(context, started, _START_WAIT_SECONDS)
        return Result(f"Started job {started.id}. Read or stop it with job(id, stop?).\n{report}")

    timeout = timeout or workspace.settings.shell_timeout
    known = [path for path in list(context.seen) if seen.is_current(context, path)]
    ran = workspace.run(
        command, unfenced=unfenced, timeout=timeout, on_output=context.on_output, caller=caller
    )
    # What the model's own command did to a file that it knew is no reason to make it read the file again.
    for path in {workspace.root / change.path for change in ran.action.changes}.intersection(known):
        seen.note(context, path)

    notes = []
    if ran.cancelled:
        notes.append("[Interrupted by the user.]")
    elif ran.timed_out:
        notes.append(f"[Timed out after {timeout:g} s. Give a longer timeout, or set background.]")
    elif ran.status:
        notes.append(f"[Exit status {ran.status}]")
    if ran.hit_fence:
        notes.append(_FENCE_NOTE)
    notes.append(_changes(context, ran.action.changes))
    text = "\n".join([ran.output.rstrip("\n") or "[No output]", *notes])
    return Result(text, error=bool(ran.status or ran.timed_out or ran.cancelled), capped=True)


@tool(effect="change", through_workspace=True, relevant=r"Started job \d")
def job(context: Context, id: int, stop: bool = False) -> str:
    """Get a background job's new output and status, waiting a few seconds if there is none; or stop it."""
    context.workspace.permit(f"{'stop' if stop else 'read'} job {id}", "read", caller=context.caller)
    jobs = context.workspace.shell.jobs
    if id not in jobs:
        listed = "; ".join(f"{each.id}: {each.command}" for each in jobs.values())
        raise OpendotError(
            f"There is no job {id}.", f"The jobs are {listed}" if jobs else "None was started."
        )
    found = jobs[id]
    if stop and found.status is None:
        found.stop()
        return f"{found.read().rstrip()}\n[Job {id} was stopped.]".lstrip("\n")
    return _job_report(context, found, _READ_WAIT_SECONDS)


def _job_report(context: Context, job: "Job", wait: float) -> str:
    """Wait for output or the end, so that a model which polls does not spend a request a second."""
    deadline = time.monotonic() + wait
    while True:
        status = job.status  # before the output, so that none is missed when the job ends in between
        output = job.read()
        if output or status is not None or time.monotonic() > deadline or context.caller.cancel.is_set():
            break
        job.wait(POLL_SECONDS)
    state = "is running" if status is None else f"ended with exit status {status}"
    return f"{output.rstrip() or '[No new output]'}\n[Job {job.id} {state}.]"


def _changes(context: Context, changes: Sequence["Change"]) -> str:
    """The files that a command changed. A repository's own files count as one."""
    if not changes:
        return "[No files changed]"
    workspace = context.workspace
    named: dict[str, str] = {}
    others = 0
    # Shallowest first, or a dependency folder's files would crowd out the manifest.
    for change in sorted(changes, key=lambda change: change.path.count("/")):
        above, repository, within = f"/{change.path}/".partition("/.git/")
        if repository:
            named.setdefault(f"{above}/.git/".lstrip("/"), "modified" if within else change.change)
        elif len(named) < _NAMED_PATHS and workspace.may_read(
            workspace.root / change.path, caller=context.caller
        ):
            named[change.path] = change.change
        else:
            others += 1
    parts = [
        f"{kind} {', '.join(paths)}"
        for kind in ("added", "modified", "deleted")
        if (paths := [shown_path(path) for path, change in named.items() if change == kind])
    ]
    if others:
        parts.append(count(others, "other path"))
    return f"[Files changed: {'; '.join(parts)}]"
