"""A model provider on loopback that follows a script, in OpenAI's, Anthropic's and Ollama's formats.

    with ScriptedServer([Say(calls=[call("write", path="a.txt", content="hi")]), "Done."]) as server:
        opendot(*server.flags(), "-p", "write a.txt")
        Agent(cwd=project, **server.options())
        assert server.requests[-1].results == [...]

Like the real ones, it answers a malformed conversation with status 400. Leaving the block then fails.
With no script it obeys the user's message: see `obey`.
"""

from tests.scripted.script import Call, Fail, Received, Say, Step, call, obey
from tests.scripted.server import ScriptedServer, closed_port_url

__all__ = ["Call", "Fail", "Received", "Say", "ScriptedServer", "Step", "call", "closed_port_url", "obey"]
