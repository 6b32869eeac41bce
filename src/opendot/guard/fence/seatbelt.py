"""The fence as a Seatbelt profile, for macOS."""

import os

from opendot.guard.fence.description import Description, Launch, Unavailable

PROGRAM = "/usr/bin/sandbox-exec"

# No rule allows IP sockets, Apple events or launch services. A later rule overrides an earlier one.
_BASE = """\
(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal process-info* (target same-sandbox))
(allow file-read* sysctl-read user-preference-read ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.bsd.dirhelper"))
(allow file-write-data file-ioctl
  (literal "/dev/null" "/dev/zero" "/dev/tty" "/dev/ptmx" "/dev/dtracehelper")
  (subpath "/dev/fd")
  (regex #"^/dev/ttys[0-9]+$"))
(allow system-socket (socket-domain AF_UNIX))
"""


def render(fence: Description) -> Launch:
    if not os.access(PROGRAM, os.X_OK):
        raise Unavailable(f"{PROGRAM} is missing")
    above = [path for path in fence.hidden if path in fence.root.parents]
    rules = [
        *(("deny file-read-data file-write*", "subpath", path) for path in above),
        *(("allow file-read* file-write*", "subpath", path) for path in (fence.root, fence.scratch)),
        ("allow network-bind network-inbound network-outbound", "subpath", fence.scratch),
        *(("deny file-write*", "subpath", path) for path in fence.read_only),
        *(("deny file-read* file-write*", "subpath", path) for path in fence.hidden if path not in above),
        # Rules follow names, so the folders above a guarded path have to keep theirs.
        *(
            ("deny file-write-unlink", "literal", folder)
            for folder in sorted({f for path in (*fence.hidden, *fence.read_only) for f in path.parents})
            if folder.is_relative_to(fence.root)
        ),
    ]
    # Paths go in as parameters, so that no file name is ever read as part of the profile.
    profile = _BASE + "".join(
        f'({rule} ({kind} (param "P{n}")))\n' for n, (rule, kind, _) in enumerate(rules)
    )
    parameters = (f"-DP{n}={path}" for n, (_, _, path) in enumerate(rules))
    return Launch(wrapper=(PROGRAM, "-p", profile, *parameters, "--"))
