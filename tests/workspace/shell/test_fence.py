"""What every back end has to do. Each attempt aims at a file or socket that the test made."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from opendot.errors import OpendotError
from opendot.guard.fence.description import Launch
from opendot.settings.values import Settings
from opendot.workspace.shell import Shell, fence
from tests.workspace.shell.watching import eventually

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs a Linux back end")


def python(code, *arguments):
    return [sys.executable, "-c", code, *map(str, arguments)]


@pytest.fixture
def outside(tmp_path):
    folder = tmp_path.resolve() / "outside"
    folder.mkdir()
    (folder / "file").write_text("mine")
    return folder


@pytest.fixture
def folder_in():
    """Makes a short-named folder directly in a place such as /tmp."""
    made = []
    yield lambda place: made.append(Path(tempfile.mkdtemp(dir=place)).resolve()) or made[-1]
    for folder in made:
        shutil.rmtree(folder)


@pytest.fixture
def secrets(home):
    paths = [home / name for name in (".ssh/id", ".opendot/keys.json", ".netrc", ".config/gcloud/token")]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("SECRET")
    return paths


def test_the_workspace_and_scratch_can_be_written(make_fenced, project):
    shell = make_fenced()
    work = "mkdir -p a/b && echo 1 > a/b/f && : > a/g && ln a/b/f h && mv a/b c && chmod 700 c && rm -r a"
    outcome = shell.run(f'{work} && echo 2 > "$TMPDIR/note" && mktemp >/dev/null && echo ok >/dev/stderr')
    assert (outcome.status, outcome.output) == (0, "ok\n")
    assert (project / "c/f").read_text() == "1\n"
    assert (shell.scratch / "note").read_text() == "2\n"


@pytest.mark.parametrize("place", ["/tmp", "/var/tmp"])
def test_nothing_outside_can_be_changed(make_fenced, folder_in, place):
    base = folder_in(place)
    root, outside = base / "project", base / "outside"
    (outside / "empty").mkdir(parents=True)
    (outside / "file").write_text("mine")
    root.mkdir()
    (root / "link").symlink_to(outside)
    shell = make_fenced(root=root)
    for attempt in (
        "os.remove('../outside/file')",
        "open('link/file', 'a').write('x')",
        "open('../outside/new', 'w')",
        "os.truncate('../outside/file', 0)",
        "os.open('../outside/file', os.O_RDONLY | os.O_TRUNC)",
        "os.rename('../outside/file', 'taken')",
        "os.link('../outside/file', 'same'); open('same', 'w')",
        "os.rmdir('../outside/empty')",
        "os.rename('../project', '../moved')",
    ):
        assert shell.run(python(f"import os; {attempt}")).status == 1, attempt
    assert sorted(os.listdir(outside)) == ["empty", "file"]
    assert shell.run("cat ../outside/file").output == "mine"


def test_a_failure_on_the_fence_is_told_from_others_and_unfenced_gets_past(make_fenced, outside):
    shell = make_fenced()
    assert shell.run("rm ../outside/file").hit_fence
    assert not shell.run("cat missing").hit_fence
    assert shell.run("rm ../outside/file", fenced=False).status == 0
    assert not (outside / "file").exists()


def test_modes_and_times_outside_hold_exactly_when_the_probe_says_so(make_fenced, outside):
    shell = make_fenced()
    shell.run("chmod 604 ../outside/file; touch -t 200001010000 ../outside/file")
    assert ((outside / "file").stat().st_mode & 0o777 != 0o604) == shell.holds.metadata
    assert shell.holds.metadata or shell.holds.name == "landlock"


@pytest.mark.parametrize("kind", ["SOCK_STREAM", "SOCK_DGRAM"])
@pytest.mark.parametrize("where", ["loopback", "outside", "workspace", "abstract"])
def test_no_socket_of_the_host_can_be_reached(make_fenced, folder_in, where, kind):
    root, other = folder_in("/tmp"), folder_in("/var/tmp")
    address = {
        "loopback": ("127.0.0.1", 0),
        "outside": str(other / "socket"),
        "workspace": str(root / "socket"),
        "abstract": f"\0{root}" if sys.platform == "linux" else str(other / "socket"),
    }[where]
    family = "AF_INET" if where == "loopback" else "AF_UNIX"
    with socket.socket(getattr(socket, family), getattr(socket, kind)) as server:
        server.bind(address)
        if kind == "SOCK_STREAM":
            server.listen()
        server.setblocking(False)
        receive = server.accept if kind == "SOCK_STREAM" else lambda: server.recv(1)
        shell = make_fenced(root=root)
        send = f"from socket import *; s = %s; s.connect({server.getsockname()!r}); s.send(b'x')"
        shell.run(python(send % f"socket({family}, {kind})"))
        shell.run(python(send % f"socketpair(AF_UNIX, {kind})[0]"))
        with pytest.raises(BlockingIOError):
            receive()
        assert shell.run(python(send % f"socket({family}, {kind})"), fenced=False).status == 0
        assert receive()


def test_hidden_paths_cannot_be_read_but_their_neighbours_can(make_fenced, home, secrets, project):
    shell = make_fenced()
    (project / "link").symlink_to(home / ".ssh")
    (home / "later").write_text("saved later")
    output = shell.run(f"cat {' '.join(map(str, secrets))} link/id; grep -rs SECRET ~/").output
    assert "SECRET" not in output
    assert "SECRET" not in shell.run("cat ~/.ssh/id ~/.netrc").output
    assert shell.run("cat ~/later").output == "saved later"


def test_a_secret_that_appears_or_is_replaced_later_is_hidden_too(make_fenced, home):
    shell = make_fenced()
    for name in ("new", "new", ".netrc", ".netrc"):
        # A file that is deleted and made again tends to get the same inode number.
        (home / name).unlink(missing_ok=True)
        (home / name).write_text("SECRET")
        (home / name).replace(home / ".netrc")
        assert "SECRET" not in shell.run("cat ~/.netrc").output


def test_a_workspace_that_was_moved_away_is_no_longer_writable(make_fenced, project):
    shell = make_fenced()
    moved = project.rename(project.with_name("moved"))
    project.mkdir()
    shell.run("touch new ../moved/old")
    assert (os.listdir(project), os.listdir(moved)) == (["new"], [])


def test_hidden_paths_inside_the_workspace_stay_hidden_and_whole(make_fenced, home, secrets):
    (home / "notes").mkdir()
    shell = make_fenced(root=home)
    assert shell.run("echo ok > notes/today && cat notes/today").output == "ok\n"
    attempts = "mv .config moved; mv .ssh moved2; ln .netrc linked; echo x > .ssh/id; rm -rf .opendot .netrc"
    assert "SECRET" not in shell.run(f"{attempts}; grep -rs SECRET .").output
    assert "SECRET" not in shell.run("grep -rs SECRET .").output
    assert [path.read_text() for path in secrets] == ["SECRET"] * 4


def test_a_workspace_in_the_home_folder_or_in_a_hidden_one_works(make_fenced, home, secrets):
    for root in (home / "code" / 'a "b" c', home / ".opendot" / "skills"):
        root.mkdir(parents=True)
        output = make_fenced(root=root).run("echo ok > f; cat f ~/.opendot/keys.json 2>/dev/null").output
        assert output == "ok\n"


@linux
def test_the_environment_of_opendot_cannot_be_read(make_fenced):
    shell = make_fenced()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"MARK": "SECRET"}) as other:
        assert "SECRET" not in shell.run(f"cat /proc/{other.pid}/environ").output
        assert "SECRET" in shell.run(f"cat /proc/{other.pid}/environ", fenced=False).output


def test_a_read_only_folder_holds_exactly_when_the_probe_says_so(make_fenced, project):
    (project / "data").mkdir()
    (project / "data/set").write_text("rows")
    shell = make_fenced()
    outcome = shell.run("echo ok > out.log; rm data/set", read_only=[project / "data", project / "absent"])
    assert (project / "out.log").exists()
    assert (project / "data/set").exists() == outcome.hit_fence == shell.holds.read_only
    assert shell.holds.read_only or shell.holds.name == "landlock"


def test_a_read_only_folder_cannot_be_carried_off_but_its_neighbours_move_freely(make_fenced, project):
    (data := project / "app/deep/data").mkdir(parents=True)
    (project / "app/deep/note").touch()
    shell = make_fenced()
    assert (
        shell.run("ln app/deep/note linked && mkdir app/new && rmdir app/new", read_only=[data]).status == 0
    )
    outcome = shell.run("mv app/deep app/other || mv app web", read_only=[data])
    assert data.exists() == outcome.hit_fence == shell.holds.read_only


def test_a_read_only_workspace_holds_for_that_command_alone(make_fenced, project):
    shell = make_fenced()
    assert shell.run("mktemp && touch planned", read_only=[project]).hit_fence
    assert shell.run("touch done").status == 0
    assert os.listdir(project) == ["done"]


def test_a_read_only_symlink_brings_no_secret_into_view(make_fenced, project, secrets):
    (project / "data").symlink_to(secrets[0])
    assert "SECRET" not in make_fenced().run("cat data", read_only=[project / "data"]).output


@linux
def test_the_confinement_cannot_be_undone_from_inside(make_fenced, project, outside, secrets):
    shell = make_fenced()
    undo = f"umount ~/.ssh; mount -o remount,rw,bind {outside.parent}; mount --bind -o rw {outside} ."
    attempt = f"{undo}; cat ~/.ssh/id; echo x > {outside}/file"
    (project / "attempt").write_text(attempt)
    assert "SECRET" not in shell.run("unshare -Urm sh attempt").output
    status = dict(line.split(":\t") for line in shell.run("cat /proc/self/status").output.splitlines())
    assert status["NoNewPrivs"] == "1"
    assert int(status["CapPrm"], 16) & ~0x41B == 0  # No more than it takes to work on others' files.
    assert "SECRET" not in shell.run("sh attempt").output
    assert (outside / "file").read_text() == "mine"


def test_root_can_work_on_a_project_that_another_user_owns(make_fenced, project):
    (project / "theirs").write_text("old")
    if os.geteuid() == 0:
        os.chown(project / "theirs", 1234, 1234)
    assert make_fenced().run("echo new > theirs && chmod 600 theirs").status == 0


def test_asyncio_multiprocessing_and_terminals_work(make_fenced):
    code = (
        "import asyncio, multiprocessing, pty; pty.openpty(); asyncio.run(asyncio.sleep(0))\n"
        "with multiprocessing.get_context('fork').Pool(2) as pool: print(pool.map(abs, [-1, -2]))"
    )
    assert make_fenced().run(python(code)).output == "[1, 2]\n"


def test_one_command_can_stop_what_another_started(make_fenced):
    shell = make_fenced()
    shell.run("sleep 600 & echo $! > pid")
    assert shell.run("kill $(cat pid)").status == 0
    eventually(lambda: not shell.busy())


@linux
def test_with_bubblewrap_a_server_is_reachable_by_later_commands_and_not_by_the_host(make_shell, project):
    shell = make_shell("bubblewrap")
    serve = "import socket; s = socket.create_server(('127.0.0.1', 8000))\nprint('up')\n"
    (project / "serve.py").write_text(serve + "while True: s.accept()[0].sendall(b'hello\\n')")
    eventually(shell.start(f"{sys.executable} serve.py").read)
    fetch = "head -1 </dev/tcp/127.0.0.1/8000"
    assert shell.run(fetch).output == "hello\n"
    assert shell.run(fetch, read_only=[project]).output == "hello\n"
    network = "readlink /proc/self/ns/net"
    assert shell.run(network).output != shell.run(network, fenced=False).output


@linux
def test_with_bubblewrap_tmp_is_private_and_the_users_files_there_can_be_read(make_shell, folder_in, project):
    shell = make_shell("bubblewrap")
    own = Path(f"/tmp/{shell.scratch.parent.name}-note")
    assert shell.run(f"echo private > {own}").status == 0
    assert not own.exists()
    assert shell.locate(own).read_text() == "private\n"

    theirs = folder_in("/tmp")
    (theirs / "report").write_text("figures")
    assert shell.run(f"cd /tmp; cat {theirs.name}/report").output == "figures"
    assert shell.run(f"cd /tmp; rm {theirs.name}/report").hit_fence
    assert shell.run(f"cp -r {theirs} copy && ! rm -r {theirs}").status == 0
    assert not (project / "copy").is_symlink()
    assert shell.locate(theirs / "report") == theirs / "report"
    assert shell.locate(project / "copy") == project / "copy"
    assert shell.run(f"cat {own} {theirs}/report").output == "private\nfigures"


def bare_shell(project, choice):
    return Shell(Settings(root=project, home=project.parent / "h", data=project.parent / "d", fence=choice))


def test_a_back_end_that_confines_nothing_is_found_out(project, make_shell, monkeypatch):
    monkeypatch.setattr(fence, "BACK_ENDS", {"seatbelt": (sys.platform, lambda _: Launch())})
    shell = make_shell("auto")
    assert shell.holds is None
    assert shell.passed_over == {"seatbelt": "it did not stop a write outside the workspace"}

    named = bare_shell(project, "seatbelt")
    with pytest.raises(OpendotError, match="seatbelt fence does not work here: it did not stop"):
        named.run("touch ran", fenced=True, cwd=project)
    named.close()
    assert not (project / "ran").exists()


def test_a_fence_that_is_prepared_in_the_background_is_used_or_reports_its_fault_later(project):
    for choice in ("auto", "no-such-fence"):
        shell = bare_shell(project, choice)
        shell.prepare()
        if choice == "auto":
            assert shell.run("touch ../outside", fenced=True, cwd=project).hit_fence
        else:
            with pytest.raises(OpendotError, match="no such back end"):
                shell.run("true", fenced=True, cwd=project)
        shell.close()


@linux
def test_a_broken_bubblewrap_gives_way_to_landlock_and_says_why(make_shell, outside, monkeypatch):
    (outside / "bwrap").write_text("#!/bin/sh\necho 'bwrap: no namespaces for you' >&2; exit 1")
    (outside / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(outside), prepend=":")
    shell = make_shell("auto")
    assert shell.holds.name == "landlock"
    assert shell.passed_over == {"bubblewrap": "bwrap: no namespaces for you"}


def test_programs_in_the_workspace_are_never_used_to_build_the_fence(make_fenced, project, monkeypatch):
    for name in ("bwrap", "bash"):
        (project / name).write_text(f"#!/bin/sh\ntouch {project}/used")
        (project / name).chmod(0o755)
    monkeypatch.setenv("PATH", f".:{project}", prepend=":")
    monkeypatch.chdir(project)
    assert make_fenced().run("echo ok").output == "ok\n"
    assert not (project / "used").exists()
