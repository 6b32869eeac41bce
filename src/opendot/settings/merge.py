"""The order in which sources of settings apply."""

import os
from pathlib import Path
from typing import Any

from opendot.errors import UsageError
from opendot.settings import keys, places, project, sources
from opendot.settings.options import OPTIONS
from opendot.settings.problems import Problems
from opendot.settings.sources import Layer
from opendot.settings.trust import HOW, Claims, granted, remembered_rules
from opendot.settings.values import Settings


def load(
    root: str | os.PathLike[str], *, trust: bool = False, lenient: bool = False, **flags: Any
) -> Settings:
    """The settings of the workspace at `root`. Nothing is written.

    `flags` are named as the fields of `Settings`. They beat the environment, then the project, then the user;
    rules, instructions and skill folders add up instead. `trust` trusts the project for this run alone.
    With `lenient`, a broken file is a notice and whatever did parse is kept, so that undo can always run.
    Nothing that obeys `deny` rules may use it.
    """
    root = Path(os.path.realpath(root))
    if not os.path.isdir(root):
        raise UsageError(f"{root} is not a folder.", "Name an existing one as the workspace.")
    home = places.home()
    data = places.data_folder(home, root)
    problems = Problems(lenient=lenient)
    grants = problems.attempt(lambda: granted(data), vital=False) or ()
    claims = Claims(grants, everything=trust)

    user = sources.from_file(home / "config.toml", home, problems)
    layers = [user]
    if folder := places.project_folder(home, root):
        layers.append(project.from_config(folder, root, user, claims, problems))
        project.claim_files(folder, root, claims, problems)
    layers += project.from_markdown(root, claims, problems)
    layers.append({"allow": problems.attempt(lambda: remembered_rules(data), vital=False) or ()})
    layers.append(sources.from_environment(problems))
    layers.append(sources.from_flags(flags, root))

    values = _merge(layers)
    values["keys"] = {
        **(problems.attempt(lambda: keys.from_home(home), vital=False) or {}),
        **project.from_dotenv(root, claims, problems),
        **keys.from_environment(),
        **values.get("keys", {}),
    }
    waiting = [claim.label for claim in claims.made if not claim.trusted]
    if waiting and not lenient:
        more = f"; and {len(waiting) - 8} more" if len(waiting) > 8 else ""
        problems.notices.append(
            f"Ignored until you trust this project: {'; '.join(waiting[:8])}{more}. {HOW}"
        )
    return Settings(
        root=root,
        home=home,
        data=data,
        trusted=trust or (bool(grants) and not waiting),
        claims=tuple(claims.made),
        incomplete=problems.passed_over,
        notices=tuple(problems.notices),
        **values,
    )


def _merge(layers: list[Layer]) -> Layer:
    merged: Layer = {}
    for layer in layers:
        for name, value in layer.items():
            if name not in OPTIONS or not OPTIONS[name].adds:
                merged[name] = value
            elif isinstance(value, str):
                merged[name] = f"{merged.get(name, '')}\n\n{value}".strip()
            else:
                # The last mention of a pattern stays, because in `skip` a later `!pattern` overrides.
                merged[name] = tuple(dict.fromkeys(reversed((*merged.get(name, ()), *value))))[::-1]
    return merged
