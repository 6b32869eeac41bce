"""The copy is changed by a plain shell here, since applying does not care what changed it."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from opendot.history.scope import Scope
from opendot.workspace.sandbox.apply import Application
from opendot.workspace.sandbox.copy import Copy, state_of, walk
from opendot.workspace.sandbox.removal import empty


def sh(folder, script):
    return subprocess.run(
        ["bash", "-ec", script], cwd=folder, check=True, capture_output=True, text=True
    ).stdout


def tree(root):
    return {path: ((s := state_of(root / path)).kind, s.mode, s.data) for path, _ in walk(root)}


def held_under(root):
    targets = (os.path.realpath(f"/dev/fd/{fd}") for fd in os.listdir("/dev/fd"))
    return [target for target in targets if target.startswith(f"{root}/")]


@pytest.fixture
def apply(project, tmp_path):
    """Sets the workspace up, lets the sandbox and the user work, applies, and returns the notices."""

    def run(before, sandbox, user="", *, skip=(), hidden=()):
        sh(project, before)
        run.copy = copy = Copy(project, tmp_path / "box", hidden)
        sh(copy.root, sandbox)
        sh(project, user)
        notices = []
        Application(copy, Scope(str(project), skip), notices.append).run(copy.changes())
        return notices

    return run


def test_every_kind_of_change_arrives(apply, project):
    before = "mkdir -p gone/deep was-folder locked; touch gone/deep/f was-folder/f was-file locked/f mode"
    before += "; echo a > same-size; ln -s mode link; ln -s gone was-link; chmod 555 locked"
    sandbox = """
        rm -r gone was-folder was-file was-link; echo x > was-folder; mkdir -p was-file/empty was-link
        touch was-link/f $'odd \\n\\xff'; chmod 750 mode was-file; ln -sfn nowhere link
        touch -r same-size .t; echo b > same-size; touch -r .t same-size
        chmod 755 locked; rm locked/f; touch locked/g; chmod 500 locked
    """
    assert apply(before, sandbox) == []
    assert tree(project) == tree(apply.copy.root)


def test_many_removals_and_replacements_arrive_and_leave_nothing_open(apply, project):
    before = "mkdir -p gone/deep edited; touch gone/deep/{1..200} edited/{1..200}"
    assert apply(before, "rm -r gone; for f in edited/*; do echo new > $f; done") == []
    assert tree(project) == tree(apply.copy.root)
    assert not held_under(project)


@pytest.mark.parametrize(
    ("before", "sandbox", "user"),
    [
        ("seq 9 > f", "echo theirs > f", ""),
        ("seq 9 > f", "echo theirs >> f", "seq 0 9 > f"),
        ("", "echo theirs > f", ""),
    ],
    ids=["replaced", "merged", "new"],
)
@pytest.mark.parametrize("save", ["echo mine > f", "echo mine > new; mv new f"])
def test_a_save_while_the_sandboxs_version_is_being_written_is_kept(
    apply, project, monkeypatch, before, sandbox, user, save
):
    copy = shutil.copyfileobj
    monkeypatch.setattr(shutil, "copyfileobj", lambda *files: (copy(*files), sh(project, save)))
    (notice,) = apply(before, sandbox, user)
    assert "f.sandbox" in notice
    assert {file.name: file.read_text() for file in project.iterdir()} == {
        "f": "mine\n",
        "f.sandbox": (apply.copy.root / "f").read_text(),
    }


def test_a_save_while_a_deleted_file_is_being_compared_is_kept(apply, project, monkeypatch):
    monkeypatch.setattr("opendot.workspace.sandbox.apply.writer_of", lambda _: sh(project, "echo mine >> f"))
    (notice,) = apply("echo 1 > f", "rm f")
    assert "it was kept" in notice
    assert (project / "f").read_text() == "1\nmine\n"


def test_a_failed_apply_leaves_nothing_open(project, tmp_path):
    sh(project, "touch gone z")
    copy = Copy(project, tmp_path / "box", ())
    sh(copy.root, "rm gone; mkdir made; echo theirs > z")
    sh(project, "echo mine > z")
    with pytest.raises(FileNotFoundError):
        Application(copy, Scope(str(project), ()), lambda _: (project / "made").rmdir()).run(copy.changes())
    assert not held_under(project)


def test_emptying_a_folder_follows_no_symlink(project, tmp_path):
    sh(project, "mkdir mine; echo 1 > mine/file")
    sh(
        tmp_path,
        f"mkdir -p box/a/b; cd box; touch a/b/{{1..200}}; mkfifo a/pipe; ln -s {project}/mine a/folder",
    )
    sh(tmp_path, f"ln -s {project}/mine/file box/file; ln -s nowhere box/broken")
    before = tree(project)
    empty(tmp_path / "box")
    assert os.listdir(tmp_path / "box") == []
    assert tree(project) == before
    assert not held_under(tmp_path / "box")


def test_untouched_files_are_left_exactly_alone(apply, project):
    sh(project, "echo 1 > kept; echo 2 > edited; mkfifo pipe")
    before = (project / "kept").stat()
    apply("", "touch kept; echo 3 > edited; mkdir __pycache__; touch __pycache__/x")
    after = (project / "kept").stat()
    assert (after.st_ino, after.st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    assert sorted(os.listdir(project)) == ["edited", "kept", "pipe"]


def test_edits_to_separate_lines_are_merged(apply, project):
    assert apply("seq 9 > f", "sed -i 1s/.*/box/ f; chmod +x f", "sed -i 9s/.*/user/ f") == []
    assert (project / "f").read_text().split() == ["box", *"2345678", "user"]
    assert os.access(project / "f", os.X_OK)


def test_a_mode_from_one_side_and_binary_content_from_the_other_are_both_kept(apply, project):
    assert (
        apply(r"printf '\0' | tee a > b", r"printf '\0x' > a; chmod 700 b", r"chmod 700 a; echo >> b") == []
    )
    assert [(project / name).read_bytes() for name in "ab"] == [b"\0x", b"\0\n"]
    assert [(project / name).stat().st_mode & 0o777 for name in "ab"] == [0o700, 0o700]


@pytest.mark.parametrize("before", ["echo old > f", r"printf '\0' > f", "", "ln -s elsewhere f"])
def test_in_a_clash_the_users_version_stays_and_the_other_is_put_beside_it(apply, project, before):
    (notice,) = apply(before, "rm -f f; echo box > f", "rm -f f; echo user > f; echo also mine > f.sandbox")
    assert (project / "f").read_text() == "user\n"
    assert (project / "f.sandbox").read_text() == "also mine\n"
    assert (project / "f.sandbox-2").read_text() == "box\n"
    assert "f.sandbox-2" in notice


def test_a_file_that_the_user_deleted_stays_deleted(apply, project):
    assert apply("mkdir d; echo old > d/f", "echo box > d/f", "rm -r d")
    assert os.listdir(project / "d") == ["f.sandbox"]


def test_a_deleted_folder_keeps_what_the_user_edited_or_added(apply, project):
    (notice,) = apply("mkdir d; touch d/a d/b", "rm -r d", "echo user | tee d/b > d/c")
    assert sorted(os.listdir(project / "d")) == ["b", "c"]
    assert notice.startswith("d/b ")


def test_a_file_does_not_take_the_place_of_a_folder_that_the_user_filled(apply, project):
    assert apply("mkdir d", "rmdir d; echo box > d", "touch d/mine")
    assert (project / "d/mine").exists()
    assert (project / "d.sandbox").read_text() == "box\n"


def test_nothing_is_written_or_removed_through_a_symlink(apply, project, tmp_path):
    apply(
        "mkdir d; echo old | tee d/a > d/b", "rm d/a; echo box > d/b", "mv d ../outside; ln -s ../outside d"
    )
    assert [(tmp_path / "outside" / name).read_text() for name in "ab"] == ["old\n", "old\n"]
    assert (project / "d.sandbox/b").read_text() == "box\n"


def test_files_that_history_skips_are_never_replaced(apply, project):
    notices = apply("echo old | tee a.db > b.db", "rm a.db; echo box | tee b.db > c.db", skip=("*.db",))
    assert [(project / f"{name}.db").read_text() for name in "abc"] == ["old\n", "old\n", "box\n"]
    assert len(notices) == 2


def test_hidden_paths_are_neither_copied_nor_changed(apply, project):
    apply("mkdir .ssh; echo mine > .ssh/id", "mkdir .ssh; echo x > .ssh/new", hidden=[project / ".ssh"])
    assert os.listdir(project / ".ssh") == ["id"]


def test_a_replaced_file_keeps_its_owner_and_no_file_becomes_setuid(apply, project):
    (project / "f").touch()
    owner = 1234 if os.geteuid() == 0 else os.geteuid()
    os.chown(project / "f", owner, -1)
    apply("", "echo box | tee f > new; chmod 6755 new")
    assert (project / "f").stat().st_uid == owner
    assert (project / "new").stat().st_mode & 0o7777 == 0o755


REPOSITORY = "git init -q; echo 1 | tee a > b; git add .; git commit -qm first"


def test_commits_arrive_although_the_users_editor_ran_git_status(apply, project):
    assert (
        apply(REPOSITORY, "echo 2 > a; git commit -qam box; git gc -q", "touch -t 200101010000 b; git status")
        == []
    )
    assert sh(project, "git fsck; git status -s; git log --format=%s") == "box\nfirst\n"


def test_the_users_commits_and_index_stay_and_the_sandboxs_can_be_found(apply, project):
    sandbox = "echo 2 > a; git commit -qam box; git gc -q --prune=now"
    (notice,) = apply(REPOSITORY, sandbox, "echo 2 > b; git commit -qam user; touch c; git add c")
    assert (
        sh(project, "git fsck --no-dangling; git status -s; git log --format=%s")
        == " M a\nA  c\nuser\nfirst\n"
    )
    assert sh(project, f"git log -1 --format=%s {notice.split()[-1].rstrip('.')}") == "box\n"


def test_a_repository_that_the_user_worked_in_is_not_deleted(apply, project):
    assert apply(REPOSITORY, "rm -rf .git", "git commit -q --allow-empty -m user")
    assert sh(project, "git fsck; git log --format=%s") == "user\nfirst\n"


def test_a_file_that_a_program_is_writing_to_is_not_replaced(apply, project):
    with (project / "journal").open("a") as journal:
        (notice,) = apply("echo first > journal", "echo theirs > journal")
        journal.write("later\n")
    assert "running program" in notice
    assert (project / "journal").read_text() == "first\nlater\n"
    assert (project / "journal.sandbox").read_text() == "theirs\n"


def rows(path):
    with closing(sqlite3.connect(path)) as database:
        return [row for (row,) in database.execute("SELECT * FROM t")]


def insert(value, *, crash):
    """A script that adds a row. After a crash, the row is in the log and not in the database's own file."""
    code = f"d = sqlite3.connect('app.db'); d.execute('INSERT INTO t VALUES ({value})'); d.commit()"
    return f'{sys.executable} -c "import os, sqlite3; {code}; {"os._exit(0)" if crash else "d.close()"}"'


@pytest.mark.parametrize(("theirs_in_log", "mine_in_log"), [(False, True), (True, False), (True, True)])
def test_a_database_is_never_mixed_with_the_other_sides_log(apply, project, theirs_in_log, mine_in_log):
    with closing(sqlite3.connect(project / "app.db")) as database:
        database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (n)")
    (notice,) = apply("", insert(1, crash=theirs_in_log), insert(2, crash=mine_in_log))
    assert "app.db.sandbox" in notice
    assert (rows(project / "app.db"), rows(project / "app.db.sandbox")) == ([2], [1])


def test_a_database_that_the_user_left_alone_arrives_with_its_log(apply, project):
    with closing(sqlite3.connect(project / "app.db")) as database:
        database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (n)")
    assert apply("", insert(1, crash=True)) == []
    assert rows(project / "app.db") == [1]
