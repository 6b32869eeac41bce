"""Only the profile's text is checked here. On macOS the contract suite runs against the real thing."""

import re
import sys
from pathlib import Path

from opendot.guard.fence import seatbelt
from opendot.guard.fence.description import Description


def test_paths_are_parameters_and_denials_come_after_the_grant_they_narrow(monkeypatch):
    monkeypatch.setattr(seatbelt, "PROGRAM", sys.executable)
    root = Path('/Users/a") (allow default')
    fence = Description(
        root=root, scratch=Path("/tmp/s"), hidden=(root / ".ssh",), read_only=(root / "data",)
    )
    _, _, profile, *parameters, _ = seatbelt.render(fence).wrapper
    assert "allow default" not in profile
    assert profile.count("(") == profile.count(")")

    paths = dict(parameter.removeprefix("-D").split("=", 1) for parameter in parameters)
    found = re.findall(r'\((.+) \(subpath \(param "(\w+)"', profile)
    rules = [(rule, Path(paths[name])) for rule, name in found]
    grant = rules.index(("allow file-read* file-write*", root))
    assert grant < rules.index(("deny file-write*", root / "data"))
    assert grant < rules.index(("deny file-read* file-write*", root / ".ssh"))
