import mmap
import os
import resource
import shutil
import socket
import subprocess
import sys

import pytest

from opendot import Workspace
from opendot.errors import OpendotError
from tests.conftest import PROGRAM
from tests.trees import act, make, sh, walk

EDITS = [
    "sed -i s/one/two/ a.txt",
    "cat > new.txt <<EOF\nhello\nEOF",
    "mv a.txt d/moved.txt",
    "mv d renamed",
    "chmod 751 a.txt; chmod 2750 d; chmod 700 empty",
    "ln -s a.txt link; ln -sfn nowhere old-link",
    "mkdir -p x/y/z; rmdir empty",
    "rm a.txt; mkdir a.txt; echo in > a.txt/inner",
    "rm -r d; echo flat > d",
    "rm -r d; ln -s empty d",
    "rm old-link; mkdir old-link; echo x > old-link/b.txt",
    "mv a.txt A.TXT",
    "mv a.txt t; mv d a.txt; mv t d",
    "mv a.txt t; mv d/b.txt a.txt; mv t d/b.txt",
    "mv a.txt d/b.txt",
    "cp -p a.txt copy; mv a.txt moved",
    "mv a.txt t; mkdir a.txt; mv t a.txt/inner",
    ": > a.txt",
    "ln a.txt hard; echo more >> hard",
    "rm -rf ./*",
]


@pytest.mark.parametrize("script", EDITS)
def test_undo_and_redo_restore_bytes_names_modes_and_links(ws, script):
    make(ws.root, {"a.txt": "one\n", "d/b.txt": "b\n", "d/e/c.bin": b"\0\1"})
    sh(ws.root, "mkdir empty; ln -s d old-link")
    before = walk(ws.root)
    act(ws, script)
    after = walk(ws.root)
    for _ in range(2):
        ws.undo()
        assert walk(ws.root) == before
        ws.redo()
        assert walk(ws.root) == after
    assert [record.kind for record in ws.log(all=True)].count("outside") == 0


def test_awkward_names_return_and_print_safely(project, opendot):
    names = [
        "a b",
        "new\nline",
        "[x]*?",
        "-dash",
        os.fsdecode(b"bad\xff\xfe"),
        "\x1b[31mred",
        "é/ü",
        "back\\slash",
    ]
    make(project, dict.fromkeys(names, "content\n"))
    before = walk(project)
    opendot("run", "rm -r ./*")
    assert walk(project) == {}
    shown = "".join(
        opendot(*command).stdout for command in (["log"], ["show", "1"], ["log", "--json"], ["undo"])
    )
    assert walk(project) == before
    assert "\x1b" not in shown and "new\\nline" in shown and "bad\\xff\\xfe" in shown


def test_untouched_files_keep_their_inode_and_mtime(ws):
    make(ws.root, {"data.db": os.urandom(30_000_000), "note": "a\n"})
    before = os.stat(ws.root / "data.db")
    act(ws, "ls")
    act(ws, "echo b >> note")
    assert [change.path for change in ws.undo().changes] == ["note"]
    after = os.stat(ws.root / "data.db")
    assert (after.st_ino, after.st_mtime_ns, after.st_ctime_ns) == (
        before.st_ino,
        before.st_mtime_ns,
        before.st_ctime_ns,
    )


def test_deleted_files_return_with_their_old_mtimes_in_bounded_memory(project):
    with open(project / "huge", "wb") as file:
        for offset in range(0, 2 * 2**30, 2**26):
            file.seek(offset)
            file.write(os.urandom(2**20))
        file.truncate(2 * 2**30)
    make(project, {f"photos/{number}.jpg": os.urandom(5000) for number in range(40)})
    for path in [project / "huge", project / "photos", *project.glob("photos/*")]:
        os.utime(path, (1e9, 1e9))
    checksum = sh(project, "cksum huge photos/*")
    measure = (
        "import resource, subprocess, sys\n"
        "for words in (['run', 'rm -r huge photos'], ['undo']): subprocess.run([sys.argv[1], *words], check=True)\n"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peak = int(subprocess.check_output([sys.executable, "-c", measure, PROGRAM], cwd=project).split()[-1])
    assert peak * (1 if sys.platform == "darwin" else 1024) < 300e6
    assert sh(project, "cksum huge photos/*") == checksum
    assert {os.stat(path).st_mtime for path in project.rglob("*")} == {1e9}
    (project / "huge").unlink()


def test_an_edit_that_keeps_the_size_and_forges_the_mtime_is_seen(ws):
    make(ws.root, {"a": "one"})
    act(ws, "sleep 0.05")
    assert act(ws, "touch -r a stamp; printf two > a; touch -r stamp a; rm stamp").changes
    ws.undo()
    assert (ws.root / "a").read_text() == "one"


def test_writes_in_one_clock_tick_are_all_seen(ws):
    file = ws.root / "a"
    for number in range(100):
        with ws.action("write"):
            file.write_text(f"{number:03}")
    for number in reversed(range(99)):
        ws.undo()
        assert file.read_text() == f"{number:03}"


@pytest.mark.parametrize("unmapped", [True, False])
def test_a_write_through_a_mapping_is_seen(ws, unmapped):
    make(ws.root, {"a": "one"})
    act(ws, "sleep 0.05")
    with ws.action("map"), open(ws.root / "a", "r+b") as file:
        mapping = mmap.mmap(file.fileno(), 0)
        mapping[:] = b"two"
        if unmapped:
            mapping.close()
    mapping.close()
    ws.undo()
    assert (ws.root / "a").read_text() == "one"


def test_a_write_through_one_hard_link_is_undone_in_all_and_they_stay_linked(ws):
    make(ws.root, {"a": "one", "d/keep": ""})
    os.link(ws.root / "a", ws.root / "d/b")
    assert {change.path for change in act(ws, "printf twice > a").changes} == {"a", "d/b"}
    ws.undo()
    assert (ws.root / "d/b").read_text() == "one" and (ws.root / "a").samefile(ws.root / "d/b")
    ws.write("d/b", b"three")
    assert (ws.root / "a").read_text() == "three"
    ws.undo()
    for script in ("rm a", "rm a d/b", "sed -i s/o/x/ a"):
        act(ws, script)
        ws.undo()
        assert (ws.root / "a").read_text() == "one" and (ws.root / "a").samefile(ws.root / "d/b")


@pytest.mark.parametrize("ending", ["rm t", "mv t u", "mv t ../gone", "mv other t"])
def test_a_write_through_a_passing_hard_link_is_seen(ws, ending):
    make(ws.root, {"d/a": "one", "other": ""})
    act(ws, "sleep 0.05")
    act(ws, f"ln d/a t; printf two > t; {ending}")
    ws.undo()
    assert (ws.root / "d/a").read_text() == "one"


def test_undo_never_writes_through_a_hard_link_to_a_file_outside(ws):
    make(ws.root, {"a": "mine", "../outside": "theirs"})
    act(ws, "ln -f ../outside a")
    ws.undo()
    assert (ws.root / "a").read_text() == "mine" and (ws.root / "../outside").read_text() == "theirs"


def test_undo_never_writes_through_a_symlink_that_replaced_a_folder(ws):
    make(ws.root, {"d/a": "one", "../outside/a": "two"})
    act(ws, "printf two > d/a")
    sh(ws.root, "rm -r d; ln -s ../outside d")
    ws.undo(force=True)
    assert (ws.root / "../outside/a").read_text() == "two" and (ws.root / "d/a").read_text() == "one"


def test_a_replaced_file_keeps_its_owner_and_extended_attributes(ws):
    if sys.platform != "linux":
        pytest.skip("needs Linux")
    make(ws.root, {"a": "one"})
    owner = (65534, 65534) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(ws.root / "a", *owner)
    os.setxattr(ws.root / "a", "user.tag", b"red")
    ws.write("a", b"two")
    ws.undo()
    info = os.stat(ws.root / "a")
    assert (info.st_uid, info.st_gid) == owner and os.getxattr(ws.root / "a", "user.tag") == b"red"


def test_a_moved_file_is_moved_back_with_its_extended_attributes(ws):
    if sys.platform != "linux":
        pytest.skip("needs Linux")
    make(ws.root, {"photos/a": "same", "photos/b": "same"})
    for name in "ab":
        os.setxattr(ws.root / "photos" / name, "user.tag", name.encode())

    def facts(folder):
        files = sorted((ws.root / folder).iterdir())
        return [
            (f.stat().st_ino, f.stat().st_mtime_ns, f.stat().st_nlink, os.getxattr(f, "user.tag"))
            for f in files
        ]

    before = facts("photos")
    act(ws, "mv photos sorted")
    for _ in range(2):
        ws.undo()
        assert facts("photos") == before
        ws.redo()
        assert facts("sorted") == before


def test_a_moved_file_is_copied_back_where_it_cannot_be_linked(ws, monkeypatch):
    def refuse(*_):
        raise PermissionError

    make(ws.root, {"a": "one"})
    before = walk(ws.root)
    act(ws, "mv a b")
    monkeypatch.setattr(os, "link", refuse)
    ws.undo()
    assert walk(ws.root) == before


def test_no_name_is_made_for_another_users_file_in_a_sticky_folder(ws, monkeypatch):
    make(ws.root, {"shared/mine/a": "one"})
    (ws.root / "shared").chmod(0o1777)
    before, inode = walk(ws.root), (ws.root / "shared/mine/a").stat().st_ino
    act(ws, "mv shared/mine shared/other")
    monkeypatch.setattr(os, "geteuid", lambda: 4242)
    ws.undo()
    assert walk(ws.root) == before and (ws.root / "shared/mine/a").stat().st_ino != inode


def test_closed_unreadable_and_special_files_neither_hang_nor_vanish(as_ordinary_user):
    def story(root):
        make(
            root,
            {
                "readonly": "r",
                "closed/inner": "i",
                "secret": "s",
                "sealed/x": "x",
                "plain": "p",
                "open/y": "y",
            },
        )
        sh(root, "chmod 444 readonly; chmod 555 closed; chmod 000 secret; mkfifo pipe")
        with socket.socket(socket.AF_UNIX) as server, Workspace(root) as ws:
            os.chdir(root)
            server.bind("socket")
            before = walk(root)
            for script in [
                "chmod u+w closed readonly; echo x > readonly; rm closed/inner; touch closed/new; chmod 555 closed",
                "chmod -R u+w closed; rm -rf closed readonly",
                "chmod 000 plain open",
                "chmod 600 secret",
                "mkdir made; touch made/a; chmod 500 made",
            ]:
                act(ws, script)
                ws.undo()
                assert walk(root) == before, script
                ws.redo()
                ws.undo()
            if os.geteuid() != 0:
                assert not act(ws, "mv secret elsewhere").reversible
                assert "not readable" in " ".join(ws.undo().notes)
                assert (root / "elsewhere").exists()
            act(ws, "mkdir new; mkfifo new/pipe; touch new/file")
            ws.undo()
            assert os.listdir(root / "new") == ["pipe"]

    folder = os.getcwd()
    try:
        as_ordinary_user(story)
    finally:
        os.chdir(folder)


def test_source_under_build_like_names_is_captured_even_after_a_venv_in_the_root(ws):
    files = ["src/env/a.py", "build/b.py", "dist/c.py", ".env", "lib/mine.py", "bin/tool", "venv/notes"]
    make(ws.root, {**dict.fromkeys(files, "source"), ".gitignore": ".env\nbuild\n"})
    before = walk(ws.root)
    act(ws, f"{sys.executable} -m venv --without-pip .")
    act(ws, "rm -r " + " ".join(files))
    ws.undo()
    assert all((ws.root / name).read_text() == "source" for name in files)
    ws.undo()
    assert walk(ws.root) == before


def test_source_beside_a_venv_that_was_there_first_is_captured(ws):
    make(ws.root, {"lib/mine.py": "source", "bin/tool": "source"})
    sh(ws.root, f"{sys.executable} -m venv --without-pip .")
    assert act(ws, "rm lib/mine.py bin/tool").reversible
    ws.undo()
    assert (ws.root / "lib/mine.py").read_text() == (ws.root / "bin/tool").read_text() == "source"


def test_a_deleted_app_returns_with_its_repository_and_dependencies(project, opendot):
    make(
        project,
        {"app/main.js": "x", "app/node_modules/a/index.js": "a", "app/node_modules/a/node_modules/b/i": "b"},
    )
    sh(project / "app", "git init -q; git add main.js; git commit -qm unpushed")
    before = walk(project)
    opendot("run", "true")
    opendot("run", "rm -rf app")
    opendot("undo")
    assert walk(project) == before
    assert "unpushed" in sh(project / "app", "git fsck; git log")


def test_undo_leaves_no_stray_cache_folder(ws):
    compile_it = f"env -u PYTHONDONTWRITEBYTECODE {sys.executable} -c 'import package'"
    ws.write("package/__init__.py", b"x = 1\n")
    assert act(ws, compile_it).changes == ()
    assert (ws.root / "package/__pycache__").is_dir()
    assert ws.undo().actions == (1,)
    assert walk(ws.root) == {}


def test_a_dependency_folder_that_a_script_moved_goes_back(ws):
    make(ws.root, {"app/main.js": "x", "app/node_modules/a/index.js": "a"})
    before = walk(ws.root)
    assert act(ws, "mv app web").reversible
    ws.undo()
    assert walk(ws.root) == before


def test_a_script_that_changes_a_dependency_folder_is_marked_and_nothing_in_it_is_removed(ws):
    make(ws.root, {"node_modules/a/index.js": "a"})
    act(ws, "sleep 0.02")
    record = act(ws, "mkdir node_modules/b; echo 1 > package-lock.json")
    assert not record.reversible and "node_modules" in record.escapes[0]
    assert "Reinstall" in " ".join(ws.undo().notes)
    assert (ws.root / "node_modules/a/index.js").exists()


def test_an_install_undoes_exactly(project, opendot, tmp_path):
    if not shutil.which("npm"):
        pytest.skip("needs npm")
    for name in ("old", "new"):
        make(
            tmp_path,
            {f"{name}/package.json": f'{{"name": "{name}", "version": "1.0.0"}}', f"{name}/index.js": name},
        )
        sh(tmp_path / name, f"npm pack --offline --pack-destination {project}")
    make(project, {"package.json": "{}"})
    install = "npm install --offline --no-audit --no-fund --no-update-notifier"
    sh(project, f"{install} ./old-1.0.0.tgz")
    before = walk(project)
    opendot("run", "--yes", f"{install} ./new-1.0.0.tgz")
    assert (project / "node_modules/new/index.js").exists()
    assert "Reinstall" not in opendot("undo").stdout
    assert walk(project) == before


def test_a_file_tool_in_a_dependency_folder_is_undoable(ws):
    make(ws.root, {"node_modules/a/index.js": "a"})
    act(ws, "true")
    before = walk(ws.root)
    ws.write("node_modules/a/index.js", b"patched")
    ws.write("node_modules/a/new/file.js", b"new")
    ws.undo(2)
    assert walk(ws.root) == before


def test_make_rebuilds_after_an_undo(ws):
    if not shutil.which("make"):
        pytest.skip("needs make")
    make(ws.root, {"main.c": "old", "Makefile": "out: main.c\n\tcp main.c out\n"})
    os.utime(ws.root / "main.c", (1e9, 1e9))
    ws.write("main.c", b"new")
    sh(ws.root, "make; sleep 0.02")
    ws.undo()
    sh(ws.root, "make")
    assert (ws.root / "out").read_text() == "old"


def test_more_changes_than_the_watcher_can_queue_are_all_seen(ws):
    act(ws, "true")
    with ws.action("many"):
        make(ws.root, {f"f{number}": "x" for number in range(7000)})
    assert len(ws.undo().changes) == 7000
    assert walk(ws.root) == {}


def test_a_file_tool_refuses_what_is_not_a_file(ws):
    sh(ws.root, "mkfifo pipe; mkdir folder; touch file")
    for path, words in [("pipe", "pipe"), ("folder", "a folder"), ("file/x", "not a folder")]:
        with pytest.raises(OpendotError, match=words):
            ws.write(path, b"x")
    assert ws.log() == []


def test_many_actions_leave_no_file_open(ws):
    act(ws, "true")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 40, hard))
    try:
        for number in range(100):
            ws.write("a", os.urandom(200_000 if number % 2 else 10))
            ws.undo()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert walk(ws.root) == {}


def test_a_preview_can_list_every_path_and_compare_only_the_first_few(ws):
    act(ws, "echo a > a; echo b > b; echo c > c")
    for found in (ws.show(1, most_diffs=2), ws.preview(most_diffs=2).diffs):
        assert [(diff.path, bool(diff.text)) for diff in found] == [("a", True), ("b", True), ("c", False)]
