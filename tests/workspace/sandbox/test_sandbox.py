import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from opendot.errors import OpendotError, Refused, UsageError
from opendot.settings import load
from opendot.workspace import Workspace
from opendot.workspace.caller import Caller
from opendot.workspace.sandbox import sandboxed
from tests.scripted import Fail, Say, ScriptedServer, call
from tests.workspace.shell.watching import eventually


def test_the_result_is_one_action_that_undo_takes_back(project, image, containers):
    (project / "node_modules").mkdir()
    for name in ("edited", "gone", "node_modules/left-pad"):
        (project / name).write_text("old")
    with sandboxed(load(project), image) as box:
        ran = box.workspace.run("printf new > edited; rm gone; printf new > node_modules/left-pad; pwd")
        box.workspace.write("written", b"by a tool")
        assert ran.output == f"{project}\n"
        assert sorted(os.listdir(project)) == ["edited", "gone", "node_modules"]
        (project / "mine").write_text("meanwhile")
        record = box.apply(Caller())
    assert not containers()
    assert not box.workspace.root.exists()
    assert (record.kind, record.reversible) == ("sandbox", True)
    assert {change.path for change in record.changes} == {
        "edited",
        "gone",
        "written",
        "node_modules/left-pad",
    }
    with Workspace(project) as real:
        assert len(real.log()) == 1
        real.undo()
    assert sorted(os.listdir(project)) == ["edited", "gone", "mine", "node_modules"]
    assert (project / "node_modules/left-pad").read_text() == (project / "edited").read_text() == "old"


def test_nothing_of_the_host_is_within_reach_even_with_yes(project, tmp_path, image, monkeypatch):
    monkeypatch.setenv("PLAIN", "from the host")
    monkeypatch.setenv("HTTP_PROXY", "from the host")
    (tmp_path / "outside").write_text("from the host")
    (project / "link").symlink_to(tmp_path / "outside")
    with socket.create_server(("127.0.0.1", 0)) as server, sandboxed(load(project, yes=True), image) as box:
        workspace = box.workspace
        connect = f"nc -w 1 127.0.0.1 {server.getsockname()[1]}"
        ran = workspace.run(f"env; cat link; echo x > link; {connect}", unfenced=True)
        assert "from the host" not in ran.output
        assert "refused" in ran.output
        for attempt in (lambda: workspace.write("link", b"x"), lambda: workspace.readable("link")):
            with pytest.raises(Refused):
                attempt()
        with pytest.raises(Refused, match="--sandbox-net"):
            workspace.permit("fetch", "external", "example.invalid", caller=Caller(tool="web_fetch"))
        assert box.apply(Caller()) is None
    assert (tmp_path / "outside").read_text() == "from the host"


def test_the_network_can_be_turned_on(project, image):
    with socket.create_server(("127.0.0.1", 0)) as server, sandboxed(load(project), image, True) as box:
        box.workspace.start_job(f"echo hello | nc 127.0.0.1 {server.getsockname()[1]}")
        server.settimeout(60)
        with server.accept()[0] as connection:
            assert connection.recv(10) == b"hello\n"


def test_commands_behave_in_the_container_as_on_the_host(project, image):
    with sandboxed(load(project), image) as box:
        shell, root, cancel = box.workspace.shell, box.workspace.root, threading.Event()

        def run(command, **options):
            return shell.run(command, fenced=True, cwd=root, **options)

        outcome = run("echo one; echo two >&2; echo note > /tmp/note; exit 7")
        assert (outcome.status, outcome.output) == (7, "one\ntwo\n")
        assert shell.locate(Path("/tmp/note")).read_text() == "note\n"
        assert shell.locate(project / "file") == root / "file"

        outcome = run("sleep 600 & echo so far; sleep 600", cancel=cancel, on_output=lambda _: cancel.set())
        assert (outcome.cancelled, outcome.output) == (True, "so far\n")
        assert run("sleep 600", timeout=0.01).timed_out
        assert not shell.busy()

        job = shell.start("echo up; sleep 600", fenced=True, cwd=root)
        assert eventually(job.read) == "up\n"
        job.stop()
        left_behind = "(until [ -e go ]; do sleep 0.01; done; seq 200000 && touch done) & echo ok"
        assert run(left_behind).output == "ok\n"
        assert shell.busy()
        (root / "go").touch()
        eventually(lambda: not shell.busy())
        assert (root / "done").exists()


def test_skipped_folders_are_read_only_whatever_their_name(project, image):
    (project / 'da"ta, 1:2').mkdir()
    with sandboxed(load(project, skip=("da*",)), image) as box:
        assert "Read-only" in box.workspace.run('for d in */; do touch "$d/x"; done').output
        assert box.apply(Caller()) is None


def test_a_planted_git_hook_does_not_reach_the_real_workspace(project, image):
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    with sandboxed(load(project), image) as box:
        hook = box.workspace.root / ".git/hooks/pre-commit"
        hook.write_text("#!/bin/sh\n")
        hook.chmod(0o755)
        box.apply(Caller(by_model=True))
    assert not (project / ".git/hooks/pre-commit").exists()


def test_an_image_that_does_not_start_is_an_error(project, image, containers):
    with (
        pytest.raises(OpendotError, match="podman could not start NOT VALID"),
        sandboxed(load(project), "NOT VALID"),
    ):
        pass
    assert not containers()


def test_the_home_folder_is_not_copied(home):
    with pytest.raises(UsageError), sandboxed(load(home)):
        pass


def test_with_no_working_engine_nothing_runs(opendot, project, tmp_path, monkeypatch):
    for name in ("podman", "docker"):
        (tmp_path / name).write_text(f"#!/bin/sh\necho 'no {name} today' >&2; exit 1")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    with ScriptedServer([]) as server:
        done = opendot(*server.flags(), "-p", "go", "--sandbox", status=1)
        assert not server.requests
    assert "no podman today" in done.stderr
    assert "no docker today" in done.stderr


def test_an_edit_made_on_the_host_during_the_run_survives(opendot, project, image, containers):
    (project / "notes").write_text("1\n2\n3\n4\n5\n")
    (project / "both").write_text("old\n")

    def edit_meanwhile(_):
        (project / "notes").write_text("1\n2\n3\n4\nuser\n")
        (project / "both").write_text("user\n")
        return "Done."

    work = [
        call("shell", command="sed -i 1s/.*/box/ notes; echo box > both"),
        call("write", path="new", content="x"),
    ]
    with ScriptedServer([Say(calls=work), edit_meanwhile]) as server:
        done = opendot(*server.flags(), "-p", "go", "--sandbox", "--sandbox-image", image)
    assert (project / "notes").read_text() == "box\n2\n3\n4\nuser\n"
    assert (project / "both").read_text() == "user\n"
    assert "both.sandbox" in done.stderr
    assert not containers()
    assert "go" in opendot("sessions").stdout
    opendot("undo")
    assert sorted(os.listdir(project)) == ["both", "notes"]
    assert (project / "notes").read_text() == "1\n2\n3\n4\nuser\n"


def test_a_run_that_fails_applies_nothing(opendot, project, image, containers):
    with ScriptedServer([Say(calls=[call("shell", command="touch made")]), Fail(401)]) as server:
        opendot(*server.flags(), "-p", "go", "--sandbox", "--sandbox-image", image, status=1)
    assert not os.listdir(project)
    assert not containers()


def test_no_container_is_left_when_opendot_is_killed(project, image, containers):
    script = (
        "import os, sys; from opendot.settings import load; from opendot.workspace.sandbox import sandboxed\n"
        "with sandboxed(load('.'), sys.argv[1]) as box:\n"
        "    box.workspace.run('echo up; sleep 600', on_output=lambda _: os.kill(os.getpid(), 9))"
    )
    assert subprocess.run([sys.executable, "-c", script, image], cwd=project).returncode == -9
    eventually(lambda: not containers())


def test_what_does_not_fit_the_store_is_not_replaced(project, image, monkeypatch):
    monkeypatch.setenv("OPENDOT_STORE_LIMIT", "2MB")
    (project / "film").write_bytes(film := os.urandom(3_000_000))
    notices = []
    with sandboxed(load(project), image) as box:
        (box.workspace.root / "film").write_text("cut")
        box.apply(Caller(on_notice=notices.append))
    assert (project / "film").read_bytes() == film
    assert "film.sandbox" in notices[-1]


def test_a_cache_that_the_sandbox_deleted_comes_back(project, image):
    (project / ".hypothesis").mkdir()
    (project / ".hypothesis/example").write_text("found once")
    with sandboxed(load(project), image) as box:
        box.workspace.run("rm -r .hypothesis")
        box.apply(Caller())
    assert not (project / ".hypothesis").exists()
    with Workspace(project) as real:
        real.undo()
    assert (project / ".hypothesis/example").read_text() == "found once"


def test_a_path_rule_holds_for_the_copy_however_either_is_written(project, image):
    (project / "a/private").mkdir(parents=True)
    (project / "a/private/key").touch()
    for rule in (f"{project}/a/private", "a/private", "./a/private"):
        with sandboxed(load(project, deny=(rule,)), image) as box:
            for top in (project, "."):
                for command in (f"cat {top}/a/private/key", f"grep -r x {top}"):
                    assert box.workspace.explain(command).verdict == "deny", (rule, command)
                assert not box.workspace.may_read(f"{top}/a/private/key")
            assert box.workspace.may_read("a/public")
