"""Every later version must open and undo a store of each released format. Never regenerate these archives."""

import json
import os
import random
import tarfile
from pathlib import Path

from opendot.settings import data_folder, private_folder
from tests.trees import numbered

FIRST = {
    "notes.txt": numbered(20),
    "script": "true\n",
    "folder/" + os.fsdecode(b"caf\xe9"): "inner\n",
    "large": numbered(100) * 6000,  # stored in chunks
    "packed": random.Random(1).randbytes(20_000),
}


def test_a_store_of_format_1_opens_and_undoes(tmp_path, home, opendot):
    with tarfile.open(Path(__file__).with_name("format1.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    project = tmp_path.resolve() / "project"
    (tmp_path / "history").rename(private_folder(data_folder(home / ".opendot", project)) / "history")

    log = json.loads(opendot("log", "--all", "--json").stdout)
    assert [(row["id"], row["kind"], row["state"]) for row in log] == [
        (1, "write", "applied"),
        (2, "tool", "applied"),
        (None, "outside", "applied"),
        (3, "write", "undone"),
        (None, "undo", "applied"),
    ]
    assert (log[0]["session"], log[0]["turn"], log[0]["model"]) == ("s", 1, "m")
    opendot("check")
    opendot("redo")
    assert (project / "undone").read_text() == "redo brings this back\n"
    opendot("undo", "1")
    for name, content in FIRST.items():
        assert (project / name).read_bytes() == (content if isinstance(content, bytes) else content.encode())
    assert os.readlink(project / "link") == "notes.txt" and os.access(project / "script", os.X_OK)
    assert (project / "mine").exists() and not (project / "new").exists()
