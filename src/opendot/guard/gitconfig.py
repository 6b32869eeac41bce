"""Reads git's settings files, and knows which settings name a program."""

import re

# Each of these names a program, or other settings that can.
_RUNS_UNBIDDEN = (
    r"core\.(?:fsmonitor|alternaterefscommand)|diff\.external|diff\..*\.(?:command|textconv)"
    r"|filter\..*\.(?:clean|smudge|process)|merge\..*\.driver|gpg\.(?:.*\.)?(?:program|defaultkeycommand)"
    r"|include\.path|includeif\..*\.path|hook\..*\.command|trailer\..*\.(?:cmd|command)|gc\.recentobjectshook"
)
_RUNS_ON_REQUEST = (
    r"core\.(?:hookspath|pager|editor|sshcommand|askpass|gitproxy|worktree)|pager\..*|sequence\.editor"
    r"|credential\.(?:.*\.)?helper|(?:difftool|mergetool|browser|man|guitool)\..*\.(?:cmd|path)|tar\..*\.command"
    r"|remote\..*\.(?:uploadpack|receivepack|vcs)|uploadpack\.packobjectshook|interactive\.difffilter"
    r"|sendemail\.(?:.*\.)?(?:\w*cmd|smtpserver)|instaweb\.(?:httpd|browser)|imap\.tunnel|init\.templatedir"
    r"|protocol\.(?:ext\.)?allow|(?:web|help)\.browser"
)
RUNS_UNBIDDEN = re.compile(_RUNS_UNBIDDEN, re.S)
"""Settings that make everyday commands, such as `git status`, start a program."""
_NAMES_PROGRAM = re.compile(f"{_RUNS_UNBIDDEN}|{_RUNS_ON_REQUEST}", re.S)
_INERT_VALUES = frozenset({"", "true", "false", "cat"})
_CONFIGURING_ALIAS = re.compile(
    r"^\s*[\"'\\!-]|\s(?:--e|-x|-O|--op|--up|--rec)|^\s*(?:bisect|submodule|config)\b"
)

_GAP = re.compile(r"(?:\s+|[#;][^\n]*)*+")
_SECTION = re.compile(r'\[([\w.-]+)(?:\s+"((?:[^"\\\n]|\\.)*+)")?\]')
_SETTING = re.compile(r'([A-Za-z][\w-]*)[ \t]*+(?:=((?:[^"\\\n#;]+|\\.|"(?:[^"\\\n]+|\\.)*+")*+))?', re.S)

Setting = tuple[str, str]


def settings(content: bytes) -> list[Setting] | None:
    """Each `section.subsection.key` in lower case with its value; None if git could not read the file."""
    text = content.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    found: list[Setting] = []
    section, at = "", 0
    while (gap := _GAP.match(text, at)) and gap.end() < len(text):
        if match := _SECTION.match(text, gap.end()):
            section = match[1] if match[2] is None else f"{match[1]}.{match[2]}"
        elif section and (match := _SETTING.match(text, gap.end())):
            value = "true" if match[2] is None else re.sub(r'\\\n|"|\\(["\\])', r"\1", match[2].strip())
            found.append((f"{section}.{match[1]}".lower(), value))
        else:
            return None
        at = match.end()
    return found


def names_program(key: str, value: str) -> bool:
    if key.startswith("alias."):
        return bool(_CONFIGURING_ALIAS.search(value))
    if key.startswith("submodule.") and key.endswith(".update"):
        return value.startswith("!")
    if key.startswith("url.ext::") or (key.endswith("url") and value.startswith("ext::")):
        return True
    is_path = key.endswith(("path", "dir", "worktree"))
    return bool(_NAMES_PROGRAM.fullmatch(key)) and (is_path or value not in _INERT_VALUES)
