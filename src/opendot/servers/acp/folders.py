"""The workspaces that one editor has opened. Each stays open until the editor goes."""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path

from opendot.agent.agent import Agent
from opendot.agent.threads import in_thread
from opendot.errors import UsageError
from opendot.servers import offers
from opendot.servers.sessions import Sessions
from opendot.servers.wire import NotFound
from opendot.settings import Settings


class Folders:
    """`settings` gives those of a folder, or with None of the folder that the server was started for."""

    def __init__(self, settings: Callable[[Path | None], Settings]) -> None:
        self._settings = settings
        self.workspaces: dict[Path, Sessions] = {}
        self._folders: dict[str | None, Sessions] = {}
        self._models: dict[Path, list[str]] = {}
        self._opening = asyncio.Lock()

    async def open(self, cwd: str | None) -> Sessions:
        if cwd is not None and not (os.path.isabs(cwd) and os.path.isdir(cwd)):
            raise UsageError(f"cwd must be the absolute path of a folder, and {cwd!r} is not.")
        async with self._opening:
            if cwd not in self._folders:
                settings = await in_thread(lambda: self._settings(None if cwd is None else Path(cwd)))
                if settings.root not in self.workspaces:
                    agent = await in_thread(lambda: Agent(settings=settings, preload=False))
                    self.workspaces[settings.root] = Sessions(agent)
                self._folders[cwd] = self.workspaces[settings.root]
            return self._folders[cwd]

    def find(self, session_id: str) -> tuple[Sessions, Agent]:
        for sessions in self.workspaces.values():
            if agent := sessions.open.get(session_id):
                return sessions, agent
        raise NotFound(f"No session {session_id!r} is open.", "Load it first.")

    async def models(self, agent: Agent) -> list[str]:
        """Looked up once for each workspace, since that asks the local servers."""
        root = agent.workspace.root
        if root not in self._models:
            self._models[root] = [model.name for model in await in_thread(lambda: offers.models(agent))]
        return self._models[root]

    async def close(self) -> None:
        for sessions in list(self.workspaces.values()):
            await sessions.close_all()
            await in_thread(sessions.agent.close)
