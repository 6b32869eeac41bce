import pytest

from opendot import Agent
from opendot.agent.catalogue import catalogue, default_model, describe, local_models
from opendot.agent.model import NoModel
from opendot.agent.providers import PROVIDERS
from opendot.settings import load, save_key
from tests.scripted import ScriptedServer, call


@pytest.mark.parametrize("provider", [p for p in PROVIDERS if p.key_variables], ids=lambda p: p.name)
def test_each_providers_key_alone_chooses_its_model(provider, project, monkeypatch):
    monkeypatch.setenv(provider.key_variable, "key-of-this-provider")
    assert default_model(load(project)) == provider.default_model
    assert provider.name == "huggingface" or describe(provider.default_model).input_price


def test_openai_is_preferred(project, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a")
    monkeypatch.setenv("OPENAI_API_KEY", "b")
    assert default_model(load(project)) == "gpt-5.1"


async def test_with_no_key_a_running_ollama_is_used_with_native_tools(server, project, monkeypatch):
    monkeypatch.setenv("OLLAMA_API_BASE", server.origin)
    server.add(call("write", path="a", content="x"), "Done.")
    async with Agent(project) as agent:
        assert (await agent.run("go")).response == "Done."
    assert agent.model == "ollama/scripted"
    assert "write" in server.requests[0].tools
    assert (project / "a").exists()


async def test_with_nothing_connected_it_says_how_and_a_key_can_follow(server, project):
    async with Agent(project) as agent:
        with pytest.raises(NoModel, match="OPENAI_API_KEY"):
            await agent.connect()
        assert (await agent.run("hi")).exit_code == 1
        assert agent.sessions() == []
        agent.set_key("ANTHROPIC_API_BASE", server.origin)
        agent.set_key("ANTHROPIC_API_KEY", "pasted-key\n")
        assert (await agent.run("hi")).stop_reason == "done"
    assert server.requests[0].headers["x-api-key"] == "pasted-key"


@pytest.mark.parametrize(
    ("model", "hint"), [("claude-haiku-4-5", "ANTHROPIC_API_KEY"), ("mystery", "--api-base")]
)
async def test_a_model_that_cannot_be_reached_says_what_is_missing(model, hint, project):
    async with Agent(project, model=model) as agent:
        with pytest.raises(NoModel, match=hint):
            await agent.connect()


@pytest.mark.parametrize(
    ("model", "sent"), [(None, "scripted"), ("Qwen/Qwen3", "Qwen/Qwen3"), ("openai/x", "x")]
)
async def test_a_local_server_needs_no_key_and_no_prefix(model, sent, server, make):
    await make(model=model).run("hi")
    assert server.requests[0].body["model"] == sent


async def test_switching_provider_sends_neither_key_to_the_others_server(server, make, home):
    with ScriptedServer() as other:
        save_key(home / ".opendot", "ANTHROPIC_API_KEY", "anthropic-key")
        save_key(home / ".opendot", "ANTHROPIC_API_BASE", other.origin)
        agent = make(api_key="local-key")
        for model in ("anthropic/claude-haiku-4-5", "openai/second"):
            agent.set_model(model)
            await agent.run("hi")
        await agent.sibling(model="anthropic/claude-haiku-4-5").run("hi")
    assert [request.headers["x-api-key"] for request in other.requests] == ["anthropic-key"] * 2
    assert [request.headers["authorization"] for request in server.requests] == ["Bearer local-key"]


async def test_a_provider_that_only_litellm_knows_is_another_provider_too(server, make, home):
    with ScriptedServer() as other:
        save_key(home / ".opendot", "HOSTED_VLLM_API_KEY", "their-key")
        save_key(home / ".opendot", "HOSTED_VLLM_API_BASE", other.url)
        agent = make()
        agent.set_model("hosted_vllm/ours")
        await agent.run("hi")
        assert [request.headers["authorization"] for request in other.requests] == ["Bearer their-key"]

        save_key(home / ".opendot", "OPENAI_API_KEY", "openai-key")
        save_key(home / ".opendot", "OPENAI_API_BASE", other.url)
        agent = make(model="hosted_vllm/ours")
        agent.set_model("openai/second")
        await agent.run("hi")
        assert other.requests[-1].headers["authorization"] == "Bearer openai-key"
    assert not server.requests


def test_the_catalogue_has_prices_and_no_retired_models():
    models = {model.name: model for model in catalogue()}
    assert "deepseek/deepseek-chat" not in models
    assert (describe("gpt-5.1").input_price, describe("openai/gpt-5.1").output_price) == (1.25, 10)
    assert all(name.startswith("anthropic/") for name in models if models[name].provider == "anthropic")


def test_local_servers_are_listed_live(server, project, monkeypatch):
    assert local_models(load(project)) == []
    monkeypatch.setenv("OLLAMA_API_BASE", server.origin)
    names = [model.name for model in local_models(load(project, api_base=server.url))]
    assert names == ["openai/scripted", "ollama/scripted"]
