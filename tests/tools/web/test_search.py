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
    monkeypatch.setattr(DDGS, "_get_engines", lambda *_: [engine])
    return engine


def test_a_search_asks_first_and_lists_its_results(model, engine):
    model.fails("web_search", query="unasked")
    model.answers.append("once")
    text = model.ok("web_search", query="widgets", limit=2)
    assert engine.queries == ["widgets"]
    assert text.startswith("Widget 0\nhttps://example.invalid/0\nAbout widgets\n\n")
    assert text.count("https://") == 2


def test_a_failing_engine_is_reported(model_with, engine):
    assert "the engine is down" in model_with(yes=True).fails("web_search", query="down")
