from contextlib import asynccontextmanager

import pytest

from opendot import Agent, settings
from opendot.connectors import browser
from opendot.tui.app import ChatApp
from tests.scripted import ScriptedServer
from tests.tui.driving import Chat


@pytest.fixture
def server():
    with ScriptedServer() as server:
        yield server


@pytest.fixture(autouse=True)
def opened_urls(monkeypatch):
    """No test opens a real browser."""
    urls = []
    monkeypatch.setattr(browser, "open_browser", urls.append)
    return urls


@pytest.fixture
def open_chat(project, server):
    """Opens the chat as the program does. `flags` are settings; with `scripted=False` it has no model."""

    @asynccontextmanager
    async def opened(*, size=(100, 40), scripted=True, session=None, wait=True, **flags):
        def load():
            return settings.load(project, **(server.options() if scripted else {}) | flags)

        app = ChatApp(load(), lambda: Agent(settings=load(), session=session, preload=False))
        try:
            async with app.run_test(size=size) as pilot:
                chat = Chat(app, pilot)
                if wait:
                    await chat.until(app.opened.is_set)
                yield chat
                assert "Unexpected fault" not in chat.transcript
        finally:
            if app.opened.is_set():
                app.agent.close()

    return opened
