"""Skills: instructions for one kind of task, which the user calls as /name and the model can load."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Annotated

from opendot.errors import OpendotError
from opendot.extensions import pages
from opendot.settings import Settings
from opendot.settings.files import files_under, read_text
from opendot.settings.problems import suggest
from opendot.tools.registry import Registry
from opendot.tools.tool import Context, tool

_PLACEHOLDER = re.compile(r"(?i)(\\?)(\{\{\s*args\s*\}\})")
# The catalogue is sent with every request, so a large collection gets shorter descriptions.
_CATALOGUE_LENGTH = 6000
_FILES_LISTED = 50


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    instructions: str
    path: Path

    @property
    def folder(self) -> Path | None:
        """The folder of supporting files, for a skill that is a SKILL.md."""
        return self.path.parent if self.path.name.lower() == "skill.md" else None

    def render(self, args: str = "") -> str:
        """The instructions with `{{args}}` filled in. With no place for them, the arguments go last."""
        args = args.strip()
        text = _PLACEHOLDER.sub(lambda found: found[2] if found[1] else args, self.instructions)
        has_place = any(not escaped for escaped, _ in _PLACEHOLDER.findall(self.instructions))
        return "\n\n".join(filter(None, (text.strip(), "" if has_place else args, self._file_list())))

    def _file_list(self) -> str:
        if not self.folder:
            return ""
        others = (path for path in files_under(self.folder, "") if path != self.path)
        names = [str(path.relative_to(self.folder)) for path in islice(others, _FILES_LISTED + 1)]
        if not names:
            return ""
        listed = ", ".join(names[:_FILES_LISTED]) + (", ..." if len(names) > _FILES_LISTED else "")
        return f'Files in {self.folder}, to read with skill(name="{self.name}", file=...): {listed}'


def discover(settings: Settings, notice: pages.Notice) -> dict[str, Skill]:
    """All skills by name. The project's replace the user's, which replace the shipped ones."""
    skills = {}
    for page in pages.find(settings, "skill", notice, settings.skill_folders):
        try:
            skills[page.name] = Skill(page.name, page.description, page.body, page.path)
        except OpendotError as error:
            notice(pages.skipped("skill", page.name, error))
    return dict(sorted(skills.items()))


def expand(skills: Mapping[str, Skill], message: str) -> str | None:
    """What `/name arguments` stands for, or None if the message does not call a skill."""
    call = re.fullmatch(r"/(\S+)(.*)", message.strip(), re.DOTALL)
    skill = skills.get(pages.name_of(call[1])) if call else None
    return skill.render(call[2]) if call and skill else None


def register(registry: Registry, skills: Mapping[str, Skill]) -> None:
    """Adds the `skill` tool. With only the shipped skills, it is offered once one of them is mentioned."""

    def skill(
        context: Context,
        name: str,
        args: Annotated[str, "What to apply it to"] = "",
        file: Annotated[str | None, "One of the skill's files, to read instead"] = None,
    ) -> str:
        """Load a skill's instructions before doing a task that it describes."""
        name = pages.name_of(name).removeprefix("/")
        if name not in skills:
            raise OpendotError(f"There is no skill named {name}.", suggest(name, skills))
        return _supporting_file(skills[name], file, context) if file else skills[name].render(args)

    if not skills:
        return
    own = any(not each.path.is_relative_to(pages.SHIPPED) for each in skills.values())
    mentioned = None if own else "(?i)" + "|".join(map(re.escape, ("skill", *skills)))
    made = tool(effect="read", core=own, relevant=mentioned)(skill)
    room = min(_CATALOGUE_LENGTH // len(skills), 1024)
    catalogue = "".join(f"\n{each.name}: {each.description[:room]}" for each in skills.values())
    registry.add_tool(replace(made, description=made.description + catalogue))


def _supporting_file(skill: Skill, file: str, context: Context) -> str:
    """The user's skills are in opendot's home, which `read` may not enter, so they are served from here."""
    folder = Path(os.path.realpath(skill.folder)) if skill.folder else None
    path = Path(os.path.realpath(folder / file)) if folder else None
    if folder and path and path.is_relative_to(folder):
        workspace = context.workspace
        if not any(skill.path.is_relative_to(own) for own in (workspace.settings.home, pages.SHIPPED)):
            path = workspace.readable(path, caller=context.caller)
        if (text := read_text(path)) is not None:
            return text
    raise OpendotError(f"The skill {skill.name} has no file {file}.", "Load the skill to see its files.")
