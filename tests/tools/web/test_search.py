import pytest
from ddgs.ddgs import DDGS
from ddgs.results import TextResult


class Engine:
    """Stands in for the hosted search engines, underneath the real ddgs."""

    name = provider = "stand-in"

    def __init__(self):
        self.queries = []

    def search(self, query, **_):
        self.queries.append(query)
        if query == "down":
            raise ConnectionError("the engine is down")
        return [TextResult(f"Widget {n}", f"https://example.invalid/{n}", "About widgets") for n in range(5)]


@pytest.fixture
def engine(monkeypatch):
    engine = Engine()

    def get_engines(_, category, backend):
        engine.chosen = set(backend.split(","))
        return [engine]

    monkeypatch.setattr(DDGS, "_get_engines", get_engines)
    return engine


def test_a_search_asks_first_and_lists_its_results(model, engine):
    model.fails("web_search", query="unasked")
    model.answers.append("once")
    text = model.ok("web_search", query="widgets", limit=2)
    assert engine.queries == ["widgets"]
    assert text.startswith("Widget 0\nhttps://example.invalid/0\nAbout widgets\n\n")
    assert text.count("https://") == 2


def test_allowing_a_host_sends_the_query_to_that_engine_alone(model_with, engine):
    model_with(allow=("host:html.duckduckgo.com",)).ok("web_search", query="widgets")
    assert engine.chosen == {"duckduckgo"}


def test_a_denied_host_is_left_out_and_with_all_denied_nothing_is_sent(model_with, engine):
    assert "Denied" in model_with(yes=True, deny=("host:*",)).fails("web_search", query="widgets")
    assert not engine.queries
    model = model_with(deny=("host:wikipedia.org",))
    model.answers.append("once")
    model.ok("web_search", query="widgets")
    assert "duckduckgo" in engine.chosen and "wikipedia" not in engine.chosen
    assert "html.duckduckgo.com" in model.questions[0].summary


def test_a_failing_engine_is_reported(model_with, engine):
    assert "the engine is down" in model_with(yes=True).fails("web_search", query="down")
