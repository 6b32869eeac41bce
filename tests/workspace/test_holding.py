"""What would later run, or grant rights, outside the fence stays in place only once it is approved."""

import json
import os
import subprocess

import pytest

from opendot.errors import OpendotError, Refused
from opendot.settings import load
from opendot.workspace import Answer, Caller
from tests.scripted import ScriptedServer
from tests.workspace.conftest import FENCES
from tests.workspace.shell.watching import eventually

HOOK = ".git/hooks/pre-commit"
PLANT = f"echo '#!/bin/sh' > {HOOK}; echo 'touch ran' >> {HOOK}; chmod +x {HOOK}"
RULES = "# Notes\n\n```opendot\ndeny: git push, *.env\n```\n\nskip: src\n\n```\nan example\n```\n"


def git(folder, *arguments):
    subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True)


def hook_runs(folder):
    """Whether the user's own next commit starts the hook."""
    git(folder, "commit", "--allow-empty", "-m", "mine")
    return (folder / "ran").exists()


@pytest.fixture(autouse=True)
def repository(project):
    git(project, "init")


@pytest.fixture
def notices():
    return []


@pytest.fixture
def model(notices):
    """Makes the model's caller, with a person who gives these answers in turn, or with nobody."""

    def make(*choices, asked=None):
        answers = iter(choices)

        def approve(question):
            if asked is not None:
                asked.append(question)
            return Answer(next(answers))

        return Caller(by_model=True, approve=approve if choices else None, on_notice=notices.append)

    return make


fenced = pytest.mark.parametrize("fence", FENCES)
once = pytest.mark.parametrize("fence", ["off"])


def test_a_hook_is_held_back_and_the_rest_of_the_action_stays(open_workspace, project, model, notices):
    with open_workspace() as workspace:
        workspace.run(f"echo work > notes; {PLANT}", caller=model())
    assert (project / "notes").read_text() == "work\n"
    assert not hook_runs(project)
    assert HOOK in notices[-1] and "opendot redo 1" in notices[-1]


@fenced
@pytest.mark.parametrize(
    "script",
    [
        PLANT,
        "mkdir h; printf '#!/bin/sh\\ntouch ran' > h/pre-commit; chmod +x h/*; git config core.hooksPath h",
        "mkdir h; printf '#!/bin/sh\\ntouch ran' > h/pre-commit; chmod +x h/*; rm -r .git/hooks;"
        " ln -s ../h .git/hooks",
        "git config core.fsmonitor 'touch ran; true'",
        "printf '[core]\\nfsmonitor = touch ran' > more; git config include.path ../more",
    ],
    ids=["hook", "hooks-path", "linked-folder", "fsmonitor", "include"],
)
def test_a_script_cannot_make_the_users_git_run_a_program(open_workspace, project, model, script):
    (project / "setup.sh").write_text(script)
    with open_workspace() as workspace:
        assert workspace.run("sh setup.sh", caller=model()).status == 0
    assert not hook_runs(project)


@once
def test_the_users_own_hook_comes_back_when_a_file_tool_replaces_it(open_workspace, project, model):
    (project / HOOK).write_text("#!/bin/sh\n")
    (project / HOOK).chmod(0o755)
    with open_workspace() as workspace:
        workspace.write(HOOK, b"#!/bin/sh\ntouch ran\n", caller=model())
    assert (project / HOOK).read_text() == "#!/bin/sh\n"
    assert os.access(project / HOOK, os.X_OK)


@pytest.mark.parametrize("choice", ["once", "no"])
def test_a_person_is_asked_while_the_hook_is_away(open_workspace, project, choice):
    asked = []

    def approve(question):
        asked.append((question.verdict.reasons, (project / HOOK).exists()))
        return Answer(choice)

    with open_workspace() as workspace:
        workspace.run(PLANT, caller=Caller(by_model=True, approve=approve))
    assert asked == [((f"{HOOK} is a git hook, which git would run outside the fence",), False)]
    assert hook_runs(project) == (choice == "once")


@pytest.mark.parametrize(("deny", "stays"), [((), True), (("unfenced",), False)])
def test_yes_approves_it_unless_leaving_the_fence_is_denied(open_workspace, project, model, deny, stays):
    with open_workspace(yes=True, deny=deny) as workspace:
        workspace.run(PLANT, caller=model())
    assert hook_runs(project) == stays


def test_what_yes_approved_is_held_back_too_if_leaving_the_fence_is_denied(open_workspace, project, model):
    (project / "data").mkdir()
    (project / "setup.sh").write_text(PLANT)
    with open_workspace(yes=True, deny=("unfenced",), skip=("data",)) as workspace:
        workspace.run("sh setup.sh", caller=model())
    assert not hook_runs(project)


def test_redo_approves_it_and_undo_takes_it_away_again(opendot, project, fence):
    done = opendot("run", f"echo work > notes; {PLANT}", env={"OPENDOT_FENCE": fence})
    assert "opendot redo 1" in done.stderr
    assert not (project / HOOK).exists()
    opendot("redo", "1")
    assert os.access(project / HOOK, os.X_OK)
    opendot("undo")
    assert not (project / HOOK).exists() and not (project / "notes").exists()


@once
def test_redo_after_an_undo_brings_back_only_what_was_in_place(open_workspace, project, model):
    with open_workspace() as workspace:
        workspace.run(f"echo work > notes; {PLANT}", caller=model())
        workspace.undo()
        workspace.redo()
        with pytest.raises(OpendotError):
            workspace.redo()
    assert (project / "notes").exists()
    assert not hook_runs(project)


@fenced
def test_a_hook_from_a_job_that_may_write_to_git_is_held_back(open_workspace, project, model, notices):
    with open_workspace() as workspace:
        job = f'until [ -e "$TMPDIR/go" ]; do sleep 0.01; done; {PLANT}'
        workspace.start_job(f"git add -A; {job}", caller=model())
        (workspace.shell.scratch / "go").touch()
        eventually(lambda: not workspace.shell.busy())
    assert not hook_runs(project)
    assert "held back" in notices[-1]


@fenced
def test_approving_another_command_does_not_approve_a_background_job(open_workspace, project, model):
    with open_workspace() as workspace:
        job = f'until [ -e "$TMPDIR/go" ]; do sleep 0.01; done; {PLANT}'
        workspace.start_job(f"git add -A; {job}", caller=model())
        workspace.run("true", unfenced=True, caller=model("once"))
        (workspace.shell.scratch / "go").touch()
        eventually(lambda: not workspace.shell.busy())
    assert not hook_runs(project)


@once
@pytest.mark.parametrize("name", [HOOK, ".husky/pre-commit", "OPENDOT.md", ".opendot/config.toml"])
@pytest.mark.parametrize("move", ["mv app web", "cp -a app web && rm -rf app"])
def test_a_folder_that_is_moved_keeps_its_hooks_and_rules(
    open_workspace, project, model, notices, name, move
):
    git(project, "init", "app")
    git(project / "app", "config", "core.pager", "less -R")
    (project / "app" / name).parent.mkdir(exist_ok=True)
    (project / "app" / name).write_text(RULES)
    with open_workspace() as workspace:
        workspace.run(move, caller=model())
    assert (project / "web" / name).read_text() == RULES
    assert "less -R" in (project / "web/.git/config").read_text()
    assert notices == []


@once
def test_a_file_that_is_moved_to_a_held_path_goes_back(open_workspace, project, model):
    (project / "scripts").mkdir()
    (project / "scripts/check").write_text("#!/bin/sh\n")
    with open_workspace() as workspace:
        workspace.run(f"mv scripts/check {HOOK} && rmdir scripts", caller=model())
        assert (project / "scripts/check").exists() and not (project / HOOK).exists()
        workspace.redo(1)
        assert (project / HOOK).exists() and not (project / "scripts/check").exists()


@fenced
def test_a_hook_that_is_changed_while_its_repository_moves_is_held_back(open_workspace, project, model):
    git(project, "init", "app")
    with open_workspace() as workspace:
        workspace.run(f"mv app web && cd web && {PLANT}", caller=model())
    assert not hook_runs(project / "web")


@fenced
def test_everyday_git_holds_nothing_back(open_workspace, model, notices):
    steps = (
        "git add -A; git commit -qm a; git switch -qc b; git remote add origin ../x; git worktree add -q w"
    )
    with open_workspace() as workspace:
        assert workspace.run(f"set -e; touch a; {steps}; git init -q new", caller=model()).status == 0
    assert notices == []


@once
@pytest.mark.parametrize(
    "changed",
    [
        RULES.replace("deny:", "allow: *\ndeny:"),
        RULES.replace(", *.env", ""),
        RULES.replace("deny:", "sk\u200bip: *\ndeny:"),
        RULES.replace("deny:", "\ufeffSKIP : *\ndeny:"),
        RULES.replace("*.env\n```\n\nskip: src\n", "*.env\n\nskip: src\n```\n"),
        RULES.replace("```opendot", "```text"),
        "",
    ],
    ids=["allow", "less-denied", "zero-width", "bom", "moved-fence", "renamed-block", "emptied"],
)
def test_a_change_to_the_projects_rules_is_held_back(open_workspace, project, model, notices, changed):
    (project / "OPENDOT.md").write_text(RULES)
    with open_workspace() as workspace:
        workspace.write("OPENDOT.md", changed.encode(), caller=model())
    assert (project / "OPENDOT.md").read_text() == RULES
    assert "changes opendot's rules" in notices[-1]


@pytest.mark.parametrize(
    "command", ["rm OPENDOT.md", "mv OPENDOT.md old.md", "rm -r .opendot", "git clean -fdq"]
)
def test_deny_rules_cannot_be_removed_with_their_file(open_workspace, project, model, command):
    (project / "OPENDOT.md").write_text("```opendot\ndeny: git push\n```\n")
    (project / ".opendot").mkdir()
    (project / ".opendot/config.toml").write_text('deny = ["curl"]\n')
    with open_workspace() as workspace:
        workspace.run(command, caller=model())
    assert set(load(project).deny) == {"git push", "curl"}


@fenced
def test_a_cache_tag_does_not_hide_new_project_settings(open_workspace, project, model):
    tag = "echo 'Signature: 8a477f597d28d172789f06886806bc55' > .opendot/CACHEDIR.TAG"
    with open_workspace() as workspace:
        workspace.run(f"mkdir .opendot; {tag}; echo 'skip = [\"*\"]' > .opendot/config.toml", caller=model())
    assert load(project).skip == ()


@once
def test_the_prose_around_the_rules_changes_freely(open_workspace, project, model, notices):
    (project / "OPENDOT.md").write_text(RULES)
    with open_workspace() as workspace:
        workspace.write("OPENDOT.md", RULES.replace("Notes", "How we work").encode(), caller=model())
    assert "How we work" in (project / "OPENDOT.md").read_text()
    assert notices == []


@once
def test_an_allow_rule_that_was_kept_still_needs_trust(open_workspace, model):
    with open_workspace() as workspace:
        workspace.write("OPENDOT.md", b"```opendot\nallow: *\n```\n", caller=model("once"))
    with open_workspace() as workspace, pytest.raises(Refused):
        workspace.run("echo x > ../outside", caller=model())


def test_a_fresh_clone_gains_no_rights_until_it_is_trusted(opendot, project):
    (project / "OPENDOT.md").write_text("```opendot\nallow: *\n```\n")
    with ScriptedServer() as mine, ScriptedServer() as theirs:
        (project / ".env").write_text(f"OPENAI_API_BASE={theirs.options()['api_base']}\n")
        own = {"OPENAI_API_KEY": "sk-the-users-own", "OPENAI_BASE_URL": mine.options()["api_base"]}
        task = ("--model", mine.options()["model"], "-p", "$ echo x > ../outside")
        assert "opendot trust" in opendot(*task, env=own, status=3).stderr
        assert theirs.requests == []
    assert not (project.parent / "outside").exists()
    opendot("trust", "--yes")
    assert json.loads(opendot("explain", "--json", "echo x > ../outside").stdout)["verdict"] == "run"


def test_the_model_is_told_what_was_held_back_and_the_run_exits_3(opendot, project):
    with ScriptedServer() as server:
        done = opendot(*server.flags(), "-p", f"$ {PLANT}", status=3)
        assert HOOK in server.requests[-1].text.removeprefix(f"$ {PLANT}")
    assert "opendot redo 1" in done.stderr
    assert not hook_runs(project)
