import random
import shutil
import subprocess

import pytest

PIECES = [
    *(
        "s/a/b/",
        "s|a|b|g",
        "s",
        "y/a/b/",
        "/a/",
        "\\,a,",
        "1",
        "$",
        ",",
        "!",
        "{",
        "}",
        ";",
        "\n",
        " ",
        "p",
        "#",
    ),
    *(
        "a",
        "i\\\n",
        "c",
        "\\",
        "/",
        "[",
        "]",
        "[/]",
        "[[:alpha:]]",
        "^",
        ":x",
        "bx",
        "b",
        "q",
        "e",
        "w /o",
        "W /o",
        "I",
    ),
]


def test_every_sed_script_that_gnu_sed_finds_unsafe_asks(scene):
    """With --sandbox, sed refuses a script that has an e, r or w before it runs any of it."""
    if b"GNU" not in subprocess.run([shutil.which("sed"), "--version"], capture_output=True).stdout:
        pytest.skip("needs GNU sed")
    chance, unsafe = random.Random(1), []
    for _ in range(1500):
        script = "".join(chance.choices(PIECES, k=chance.randint(1, 6)))
        done = subprocess.run(["sed", "--sandbox", "-n", "-e", script], input=b"", capture_output=True)
        if b"sandbox" in done.stderr:
            unsafe.append(f"sed -n -e '{script}' f")
    assert len(unsafe) > 100
    assert scene.not_judged("ask", unsafe) == []
