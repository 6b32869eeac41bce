import json
import threading

import pytest

from opendot.agent import session_file
from opendot.agent.forgetting import forget_in_sessions
from opendot.agent.messages import UserMessage
from opendot.agent.saved import sessions_folder
from opendot.agent.session import Session
from opendot.errors import OpendotError
from opendot.settings import load
from tests.scripted import Say, call

SECRET = "TOPSECRET"


@pytest.fixture(autouse=True)
def files(project):
    (project / "my keys").mkdir()
    (project / "my keys" / "a.pem").write_text(f"{SECRET}\n")
    (project / "link").symlink_to("my keys/a.pem")
    (project / "my keys.txt").write_text("harmless\n")


def saved(project):
    return "".join(path.read_text() for path in sessions_folder(load(project).data).iterdir())


@pytest.mark.parametrize(
    "step",
    [
        call("read", path="my keys/a.pem"),
        call("read", path="link"),
        call("write", path="./my keys/b", content=SECRET),
        call("edit", path="my keys/a.pem", old=SECRET, new="other"),
        call("grep", pattern="TOP"),
        call("shell", command="cat 'my keys/a.pem'"),
        call("shell", command=r"cat my\ keys/*"),
        call("shell", command=f'for d in my*/; do echo {SECRET} > "$d"c; done'),
    ],
    ids=lambda step: step.arguments,
)
async def test_calls_about_a_forgotten_folder_are_erased_and_the_rest_resumes(step, server, make, project):
    server.add(Say(calls=[step, call("read", path="my keys.txt")]), "Done.")
    agent = make()
    await agent.run("go")
    assert SECRET in saved(project)
    assert [forget_in_sessions(agent.settings, ["my keys"]) for _ in range(2)] == [1, 0]
    assert SECRET not in saved(project)
    for each in (make(session=agent.session.id), agent):
        assert (await each.run("and now?")).stop_reason == "done"
        sent = json.dumps(server.requests[-1].body)
        assert SECRET not in sent and "harmless" in sent and SECRET not in each.export()


async def test_attachments_notes_and_summaries_are_erased_and_a_fork_brings_none_back(server, make, project):
    server.add("Seen.")
    server.summary = f"The key is {SECRET}."
    agent = make()
    agent.tell(f"The user ran `cat 'my keys/a.pem'`:\n{SECRET}")
    await agent.run('compare @"my keys/a.pem" with @"my keys.txt"')
    await agent.compact()
    forget_in_sessions(agent.settings, ["my keys/a.pem"])
    agent.fork()
    assert SECRET not in saved(project)
    await agent.run("and now?")
    assert "harmless" in server.requests[-1].text and SECRET not in server.requests[-1].text


async def test_a_forgotten_file_must_be_read_again_before_it_is_replaced(server, make, project):
    server.add(call("read", path="link"), "Seen.", call("write", path="link", content="x"), "Tried.")
    agent = make()
    await agent.run("read")
    forget_in_sessions(agent.settings, ["my keys"])
    await agent.run("write")
    assert (project / "link").read_text() == f"{SECRET}\n"


async def test_the_models_no_snapshot_command_erases_its_own_turn(server, make, project):
    server.add(
        call("shell", command=f"echo {SECRET} | tee new"),
        call("shell", command="OPENDOT_NO_SNAPSHOT=1 rm new"),
        "Gone.",
    )
    assert (await make(approve=lambda _: True).run("go")).stop_reason == "done"
    assert SECRET in server.requests[1].text
    assert SECRET not in saved(project) + json.dumps(server.requests[2].body)


async def test_the_users_no_snapshot_command_in_a_session_erases_it_too(server, make, project):
    server.add(call("read", path="link"), "Seen.")
    agent = make()
    await agent.run("read")
    agent.workspace.run("OPENDOT_NO_SNAPSHOT=1 rm -r 'my keys'", caller=agent.caller())
    assert SECRET not in saved(project)


@pytest.mark.parametrize(
    "command", [("forget", "my keys", "--yes"), ("run", "OPENDOT_NO_SNAPSHOT=1 rm 'my keys/a.pem'")]
)
def test_the_commands_erase_sessions(command, opendot, server, project):
    server.add(call("read", path="my keys/a.pem"), "Seen.")
    opendot(*server.flags(), "-p", "read it")
    assert SECRET in saved(project)
    opendot(*command)
    assert SECRET not in saved(project)


def test_lines_that_are_added_during_a_rewrite_are_kept(tmp_path):
    session = Session(tmp_path)
    session.begin_turn("first")
    session.add(UserMessage("doomed"))
    adding = threading.Thread(target=session.add, args=(UserMessage("late"),))

    def change(lines):
        if adding.ident is None:
            adding.start()
            adding.join()
        return [line for line in lines if line.entry != UserMessage("doomed")]

    assert session_file.rewrite(tmp_path / f"{session.id}.jsonl", change)
    assert Session.load(tmp_path, session.id).context() == [UserMessage("late")]


async def test_a_session_that_cannot_be_read_is_named_and_the_others_are_still_erased(server, make, project):
    server.add(call("read", path="link"), "Seen.")
    agent = make()
    await agent.run("read")
    (sessions_folder(agent.settings.data) / "0.jsonl").write_text('{"version": 99}')
    with pytest.raises(OpendotError, match=r"0\.jsonl"):
        forget_in_sessions(agent.settings, ["."])
    assert SECRET not in saved(project)
