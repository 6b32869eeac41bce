"""`Agent`: what the chat, `-p`, the servers and other programs all drive."""

import os
import threading
from collections.abc import Iterable
from concurrent.futures import Future, wait
from dataclasses import replace
from typing import Any, Self

from opendot.agent import telemetry
from opendot.agent.budget import Budget
from opendot.agent.choice import ModelChoice
from opendot.agent.delegation import delegate_tool
from opendot.agent.forgetting import forget_destroyed
from opendot.agent.kit import Hooks, Kit
from opendot.agent.loop import Loop
from opendot.agent.model import Model, ModelInfo
from opendot.agent.options import Tools, adjusted, as_tools, model_was_flagged
from opendot.agent.prompt import system_prompt
from opendot.agent.threads import in_thread, wait_for_a_lull
from opendot.agent.toolbox import Toolbox
from opendot.agent.turn import Approver, Turn
from opendot.agent.turn_taking import TurnTaking
from opendot.agent.wire import overhead_tokens
from opendot.connectors import Server
from opendot.errors import UsageError
from opendot.extensions import personas
from opendot.history.records import Record
from opendot.settings import Settings, load
from opendot.tools import memory
from opendot.tools.threads import background
from opendot.tools.todos import TodoStore, todo_tools
from opendot.tools.tool import Tool, tool
from opendot.workspace import Workspace
from opendot.workspace.caller import Caller


class Agent(TurnTaking):
    """One conversation at a time, on a workspace that other agents may share.

    Making one is quick: the model, plugins, connectors and the first snapshot load in the background, from
    now on or, with `preload=False`, from `prepare()` or the first turn.

    `flags` are named as the fields of `Settings`, plus `trust`. `session` resumes a saved one ("" for the
    latest). With `save=False` no session is written and memory is neither read nor offered. `tools` are
    always described to the model. A `workspace` that is passed in is not closed.
    """

    def __init__(
        self,
        cwd: str | os.PathLike[str] = ".",
        *,
        workspace: Workspace | None = None,
        settings: Settings | None = None,
        model: Model | str | None = None,
        tools: Tools = (),
        hooks: Hooks = (),
        approve: Approver | None = None,
        todos: TodoStore | None = None,
        mcp_servers: Iterable[Server] = (),
        session: str | None = None,
        save: bool = True,
        preload: bool = True,
        kit: Kit | None = None,
        **flags: Any,
    ) -> None:
        if isinstance(model, str):
            flags["model"] = model
        settings = settings or (workspace.settings if workspace else None)
        self.settings = settings = adjusted(settings, flags) if settings else load(cwd, **flags)
        super().__init__(settings, session, todos, save=save)
        telemetry.start_log(settings)
        self.approve = approve
        """Asked about whatever cannot be undone. With None, such actions are declined."""
        self._plan = settings.plan or bool(workspace and workspace.settings.plan)
        self._budget = Budget(settings)
        self._choice = ModelChoice(settings, None if isinstance(model, str) else model)
        self._tools = as_tools(tools)
        self._hooks = list(hooks.items() if isinstance(hooks, dict) else hooks)
        self._owns_kit, self._owns_workspace = kit is None, workspace is None
        self._kit = kit or Kit(settings, self._hooks, mcp_servers, remember=save)
        self.registry, self.connectors = self._kit.registry, self._kit.connectors
        self.skills, self.personas = self._kit.skills, self._kit.personas
        self.persona = personas.choose(self.personas, settings.persona) if settings.persona else None
        if self.persona and self.persona.model and model is None and not model_was_flagged(settings):
            self._choice.switch(self.persona.model)
        # Plan mode travels with each call, so that it can be switched off.
        self.workspace = workspace or Workspace(settings.root, replace(settings, plan=False))
        self._prepared = False
        self._closed, self._closing = threading.Event(), threading.Lock()
        write_todos, read_todos = todo_tools(self._todos)
        self._standard = (
            tool(effect="read", core=True)(write_todos),
            tool(effect="read")(read_todos),
            delegate_tool(self._running_loop),
        )
        if preload:
            self.prepare()

    def prepare(self) -> None:
        """Starts what a turn will need, and returns at once."""
        if not self._prepared:
            self._prepared = True
            loading = self._choice.preload()
            background(lambda: self._snapshot_after(loading))
            if self._owns_kit:
                self.connectors.start()
                background(telemetry.tracing)

    def _snapshot_after(self, loading: Future[Model]) -> None:
        """It would slow the import and the first request, so it uses the time in which the model thinks."""
        wait([loading])
        wait_for_a_lull(self._closed)
        with self._closing:
            if not self._closed.is_set():
                self.workspace.prepare()

    def sibling(
        self, *, session: str | None = None, mcp_servers: Iterable[Server] = (), **flags: Any
    ) -> "Agent":
        """An agent for a new or saved session, with this one's workspace, model, tools, hooks and approver.

        It has a budget and todos of its own. Close it before this one. `flags` override any argument.
        """
        mcp_servers = tuple(mcp_servers)
        # Switched to afterwards, so that this agent's server and key do not follow it to another provider.
        model = None if flags.keys() & {"api_base", "api_key"} else flags.pop("model", None)
        self.prepare()
        settings = replace(self.settings, plan=self.plan, persona=self.persona.name if self.persona else None)
        shared: dict[str, Any] = {"tools": self._tools, "approve": self.approve, "save": self._save}
        if not mcp_servers and not flags.keys() & {"hooks", "save"}:
            shared["kit"] = self._kit
        other = Agent(
            workspace=self.workspace,
            settings=settings,
            session=session,
            mcp_servers=mcp_servers,
            **{**shared, "hooks": self._hooks, **flags, "preload": False},
        )
        if model or not (flags.get("model") or (flags.get("persona") and other._choice.chosen)):
            other.set_model(model or self._choice.chosen)
        return other

    def close(self) -> None:
        """Interrupts any turn, and ends the connectors and background jobs that this agent owns. It blocks."""
        with self._closing:
            self._closed.set()
        self.cancel()
        if self._owns_kit:
            self.connectors.close()
        if self._owns_workspace:
            self.workspace.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.cancel()
        await self._settled()
        await in_thread(self.close)

    def caller(self, **fields: Any) -> Caller:
        """For what the user does in this session: `workspace.run(text, caller=agent.caller(approve=ask))`."""
        caller = Caller(**{"session": self.session.id, **fields})

        def recorded(record: Record) -> None:
            caller.on_action(record)
            forget_destroyed(self.settings, record, caller.on_notice)

        return replace(caller, on_action=recorded)

    @property
    def model(self) -> str | None:
        """The model's name. None while it is not known whether a local server has one."""
        return self._choice.name

    async def connect(self) -> ModelInfo:
        """Waits until the model is ready, without calling it. Raises `NoModel` if there is none or no key."""
        return (await self._choice.get()).info

    def set_model(self, model: Model | str | None) -> None:
        """From the next turn on; None is the configured one.

        `api_base` and `api_key` go only to models of the provider that they were given for.
        """
        self._choice.switch(model)

    def set_key(self, variable: str, value: str) -> None:
        """A provider's variable for this agent and later siblings. `settings.save_key` keeps one for good."""
        self._choice.set_key(variable, value)
        self.settings = self._choice.settings

    def set_persona(self, name: str | None) -> None:
        """From the next turn on. The model follows the persona, if that names one."""
        previous, self.persona = self.persona, personas.choose(self.personas, name) if name else None
        if self.persona and self.persona.model:
            self._choice.switch(self.persona.model)
        elif previous and previous.model and previous.model == self._choice.chosen:
            self._choice.switch(None)
        self._system = None

    @property
    def plan(self) -> bool:
        """In plan mode every change is refused. Setting it holds from the next tool call."""
        return self._plan

    @plan.setter
    def plan(self, on: bool) -> None:
        if not on and self.workspace.settings.plan:
            raise UsageError("This workspace was opened in plan mode.", "Start again without --plan.")
        self._plan = on
        if turn := self._turn:
            turn.plan = on
            turn.post(lambda: self.session.switch_mode(turn.plan))
        else:
            self.session.switch_mode(on)

    @property
    def tools(self) -> list[Tool]:
        """All that the model can call now."""
        return list(self._toolbox(()).all().values())

    @property
    def context_used(self) -> tuple[int, int | None]:
        """The tokens in the context, and the model's window if that is known."""
        info, state = self._choice.info, self.session.state
        fixed = (
            0 if state.measured else overhead_tokens(self._prompt(), self._toolbox(()).offered(state.tools))
        )
        window = self._choice.windows.get(info.name, info.window) if info else None
        return self.session.context_tokens(fixed), window

    def take_notices(self) -> list[str]:
        """What the user should be told between turns. During one, these come as `Notice` events."""
        return self.registry.take_notices()

    def _new_turn(self) -> Turn:
        self.prepare()
        turn = Turn(self.workspace, self.registry, self.session, self._budget, self.approve)
        turn.plan = self._plan
        return turn

    async def _new_loop(self, turn: Turn, extra: tuple[Tool, ...]) -> Loop:
        return Loop(
            turn=turn,
            session=self.session,
            model=await turn.interruptible(self._choice.get()),
            system=self._prompt(),
            toolbox=self._toolbox(extra),
            emit=turn.emit,
            windows=self._choice.windows,
            skills=self.skills,
            todos=self._todos,
        )

    def _toolbox(self, extra: tuple[Tool, ...]) -> Toolbox:
        filters = (self.settings.tools, self.persona.tools if self.persona else None)
        own = (*self._standard, *self._tools, *extra)
        return Toolbox(
            self.registry,
            self.connectors,
            own,
            tuple(patterns for patterns in filters if patterns is not None),
        )

    def _prompt(self) -> str:
        """Fixed for the session, so that saving a memory does not void the provider's cache."""
        if self._system is None:
            self._system = system_prompt(
                self.workspace.root,
                self.persona.instructions if self.persona else "",
                self.settings.instructions,
                memory.recall(self.settings) if self._save else "",
            )
        return self._system
