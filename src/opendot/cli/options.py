"""Options that several commands share.

A command takes a whole group by annotating a parameter with it: `def explain(place: Place, rules: Rules)`.
"""

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from opendot.cli import terminal

if TYPE_CHECKING:
    from opendot.settings import Settings
    from opendot.workspace import Workspace


class Group:
    """The fields of a group are options."""


def _option(*names: str, panel: str, help: str, metavar: str | None = None) -> Any:
    return Option(*names, help=help, metavar=metavar, rich_help_panel=panel, show_default=False)


@dataclass(frozen=True)
class Place(Group):
    directory: Annotated[
        Path | None, Option("-C", metavar="DIR", help="Work in this folder.", exists=True, file_okay=False)
    ] = None

    @property
    def folder(self) -> Path:
        try:
            return (self.directory or Path.cwd()).resolve()
        except FileNotFoundError:  # an action deleted it, which is just when undo is wanted
            return Path(os.environ.get("PWD", "/"), self.directory or "").resolve()

    def settings(self, *groups: "Rules | Model", nearest: bool = False, lenient: bool = False) -> "Settings":
        """`nearest`: in a subfolder, use the workspace above. The caller shows `settings.notices`."""
        from opendot.settings import load

        root = self.folder
        if nearest:
            from opendot.workspace.finding import nearest as nearest_workspace

            root = nearest_workspace(root)
            if root != self.folder:
                terminal.err(f"Workspace: {root}", "dim")
        flags = {name: value for group in groups for name, value in dataclasses.asdict(group).items()}
        return load(root, lenient=lenient, **flags)

    def history(self) -> "Workspace":
        """For the history commands, which must work even when the settings have just been broken."""
        from opendot.workspace import Workspace

        settings = self.settings(nearest=True, lenient=True)
        for text in settings.notices if settings.incomplete else ():
            terminal.notice(text)
        return Workspace(settings.root, settings, watch=False)


@dataclass(frozen=True)
class Rules(Group):
    yes: Annotated[bool, _option("--yes", "-y", panel="Rules", help="Approve whatever would ask.")] = False
    allow: Annotated[
        list[str] | None,
        _option("--allow", panel="Rules", metavar="PATTERN", help="Approve what matches. Repeatable."),
    ] = None
    deny: Annotated[
        list[str] | None,
        _option("--deny", panel="Rules", metavar="PATTERN", help="Refuse what matches, always. Repeatable."),
    ] = None
    trust: Annotated[
        bool,
        _option(
            "--trust", panel="Rules", help="Trust this project's rules, plugins and servers for this run."
        ),
    ] = False
    plan: Annotated[bool, _option("--plan", panel="Rules", help="Read only: change nothing.")] = False


@dataclass(frozen=True)
class Model(Group):
    model: Annotated[
        str | None, _option("--model", "-m", panel="Model", metavar="NAME", help="Any LiteLLM model.")
    ] = None
    api_base: Annotated[
        str | None,
        _option("--api-base", panel="Model", metavar="URL", help="A local or other server for it."),
    ] = None
    persona: Annotated[
        str | None, _option("--persona", panel="Model", metavar="NAME", help="Work as this persona.")
    ] = None
    max_usd: Annotated[
        float | None, _option("--usd", panel="Limits", metavar="N", help="Stop after spending this much.")
    ] = None
    max_tokens: Annotated[
        int | None, _option("--tokens", panel="Limits", metavar="N", help="Stop after this many tokens.")
    ] = None
    max_steps: Annotated[
        int | None,
        _option("--max-steps", panel="Limits", metavar="N", help="Stop after this many model calls."),
    ] = None


def with_groups(command: Callable[..., Any]) -> Callable[..., Any]:
    """The command as typer should see it, with each group spread into its options."""
    own, groups = [], {}
    shared: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        kind = parameter.annotation
        if isinstance(kind, type) and issubclass(kind, Group):
            groups[parameter.name] = kind
            shared += inspect.signature(kind).parameters.values()
        else:
            own.append(parameter)

    @functools.wraps(command)
    def spread(**values: Any) -> Any:
        for name, kind in groups.items():
            values[name] = kind(**{field: values.pop(field) for field in kind.__annotations__})
        return command(**values)

    parameters = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in (*own, *shared)]
    spread.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return spread
