"""Making folders, and describing them without any of opendot's code."""

import hashlib
import os
import re
import stat
import subprocess
from contextlib import suppress

import zstandard


def make(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def walk(root, without=()):
    """Each path's type, mode and content. Paths with a part in `without` are left out."""
    found, folders = {}, [os.fspath(root)]
    for folder in folders:
        for entry in os.scandir(folder):
            if entry.name in without:
                continue
            mode, content = entry.stat(follow_symlinks=False).st_mode, None
            if stat.S_ISDIR(mode):
                folders.append(entry.path)
            elif stat.S_ISLNK(mode):
                content = os.readlink(entry.path)
            elif stat.S_ISREG(mode) and os.access(entry.path, os.R_OK):
                with open(entry.path, "rb") as file:
                    content = hashlib.file_digest(file, "sha256").hexdigest()
            found[entry.path[len(folders[0]) + 1 :]] = stat.filemode(mode), content
    return found


def sh(root, script):
    done = subprocess.run(["bash", "-ec", script], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def act(workspace, script, **options):
    """Runs a script as one action, with no guard or fence in the way."""
    with workspace.action(script, **options):
        sh(workspace.root, script)
    return workspace.log(last=1)[0]


def numbered(lines):
    return "".join(f"line {number}\n" for number in range(1, lines + 1))


def stored_bytes(home):
    """Everything under opendot's home, with each zstd frame in it decompressed too."""
    found = []
    for path in home.rglob("*"):
        if path.is_file():
            data = path.read_bytes()
            found.append(data)
            for match in re.finditer(re.escape(zstandard.FRAME_HEADER), data):
                with suppress(zstandard.ZstdError):
                    found.append(
                        zstandard.ZstdDecompressor().decompressobj().decompress(data[match.start() :])
                    )
    return b"".join(found)
