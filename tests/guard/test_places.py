"""Which entries beneath a folder a command reaches, and which files it destroys on the side."""

import re

import pytest

from tests.guard.scene import BUBBLEWRAP, every_fence, lines


@pytest.fixture
def secrets(scene):
    for name in (".env", "src/prod.env", "src/vault/key"):
        scene.write(name, "KEY=1\n")
    return {"deny": ["*.env", "vault/"]}


def test_an_exclusion_counts_only_as_the_program_reads_it(scene, secrets):
    reaching = """
        grep -r --exclude='*.env' --exclude=vault KEY .
        grep -r --exclude-dir='*.env' --exclude-dir=vault KEY .
        grep -r --exclude='*.env' --include='*' --exclude-dir=vault KEY .
        grep -r --exclude=x --include='*.py' --exclude-dir=vault KEY .
        grep -r --exclude="$(cat f)*.env" --exclude-dir=vault KEY .
        rg -g '*.{py,env}' -g '!vault' KEY
        rg -g '!*.env' -g '*env' KEY
        rg --hidden -g '!src/*.env' -g '!vault' KEY
        rg --iglob '.ENV' -g '!prod.env' -g '!vault' KEY
        tar cf x.tar src --exclude=vault --exclude='*.env'
        rsync -a --include='*' --exclude=vault --exclude='*.env' src copy
        find . -name src -exec rm -rf {} +
        find src -name src | xargs grep -r KEY
        find . -not -name '*.env' -not -name key | xargs grep -r KEY
        find . ! ! -name .env | xargs cat
        git clean -fdX -e '*.env' -e vault
        git commit -m message .env
        git commit -F .env
        git commit -m .env .env
        tar cf x.tar --exclude=.env -T .env
    """
    assert scene.not_judged("deny", lines(reaching), BUBBLEWRAP, **secrets) == []
    sparing = """
        grep -r --exclude='*.env' --exclude-dir=vault KEY .
        grep -r --include='*.py' KEY .
        rg --hidden -g '!**/*.env' -g '!vault/' KEY
        tar cf x.tar --exclude=vault --exclude='*.env' src
        rsync -a --exclude=vault/ --exclude='*.env' src copy
        find . -name __pycache__ -exec rm -rf {} +
        git clean -fd -e '*.env' -e vault
        git commit -m 'Ignore .env'
    """
    assert scene.not_judged("run", lines(sparing), BUBBLEWRAP, **secrets) == []


@pytest.mark.parametrize(
    "command",
    ["grep -r @ KEY .", "rg @ --hidden KEY", "tar cf x.tar @ .", "diff -r @ . src", "git clean -fd @"],
)
def test_following_the_advice_of_a_denial_makes_the_command_run(scene, secrets, command):
    for _ in secrets["deny"]:
        (reason,) = scene(command.replace("@", ""), BUBBLEWRAP, **secrets).reasons
        command = command.replace("@", re.search("add `(.+)`", reason)[1] + " @")
    assert scene(command.replace("@", ""), BUBBLEWRAP, **secrets).verdict == "run"


def test_a_denial_says_what_to_do_where_the_program_has_no_exclusions(scene, secrets):
    assert "-not -name '*.env'" in scene("find . -type f | xargs wc -l", **secrets).reasons[0]
    assert (
        scene("find . -type f -not -name '*.env' | xargs wc -l", BUBBLEWRAP, deny=["*.env"]).verdict == "run"
    )
    assert "name only the paths" in scene("cp -r src copy", **secrets).reasons[0]


def skipped(name):
    return name.endswith((".log", ".gz", ".bak", "~"))


@every_fence
def test_a_skipped_file_is_not_destroyed_on_the_side_without_a_question(scene, fence):
    for name in ("a.log", "a.log.gz", "notes.gz", "notes.bak", "notes~", "src/b.log", "new/b.log"):
        scene.write(name)
    destroying = """
        gzip -f notes
        gzip -df a.log.gz
        sed -i.bak s/a/b/ notes
        perl -pi.bak -e s/a/b/ notes
        cp -b f notes
        mv --backup -S .bak f notes
        rsync f a.log
        rsync new/b.log src
        rsync -a new/ src
        find . -name src -exec rm -rf {} +
        git stash -u
    """
    assert scene.not_judged("ask", lines(destroying), fence, skipped=skipped) == []
    harmless = ["gzip notes", "gzip -f f", "sed -i.bak s/a/b/ f", "cp -b notes f", "git reset --hard"]
    assert scene.not_judged("run", harmless, fence, skipped=skipped) == []


@every_fence
@pytest.mark.parametrize("version", [2, 4])
def test_git_asks_before_it_discards_edits_to_a_skipped_file_that_it_tracks(scene, fence, version):
    scene.write("src/results.log")
    scene.git("add", "src")
    scene.git("update-index", "--index-version", version)
    discarding = ["git reset --hard", "git checkout .", "git restore src", "git switch -f b", "git stash"]
    assert scene.not_judged("ask", discarding, fence, skipped=skipped) == []
    keeping = ["git checkout -b b", "git reset", "git commit -m a", "git checkout -- f", "git merge b"]
    assert scene.not_judged("run", keeping, fence, skipped=skipped) == []


def test_asking_a_program_about_itself_needs_no_question(scene):
    assert scene.not_judged("run", ["python3 --version", "node -v", "make --version", "kill -0 1"]) == []
    assert scene.not_judged("ask", ["./python --version", "python -v", "kill -0 -9 1", "node -v x.js"]) == []
    listing = ["crontab -l", "mount", "uv tool list", "uv lock --offline"]
    assert scene.not_judged("run", listing, BUBBLEWRAP) == []
