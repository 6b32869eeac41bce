"""What no command and no tool may show to the model: credential files, and the values of keys."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

MASK = "[hidden by opendot]"

_IN_HOME = (
    ".opendot",
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".oci",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".my.cnf",
    ".git-credentials",
    ".vault-token",
    ".password-store",
    ".docker/config.json",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".terraform.d/credentials.tfrc.json",
    ".cache/huggingface/token",
    ".cache/huggingface/stored_tokens",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".gemini/oauth_creds.json",
    ".local/share/keyrings",
    ".mozilla",
    "Library/Keychains",
    "Library/Cookies",
    "Library/Application Support/Firefox",
    "Library/Application Support/Google/Chrome",
)
_IN_CONFIG = (
    "gcloud",
    "gh/hosts.yml",
    "git/credentials",
    "github-copilot",
    "glab-cli",
    "litellm",
    "op",
    "rclone",
    "sops",
    "chromium",
    "google-chrome",
)
_NAMED_BY = (
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "GNUPGHOME",
    "GOOGLE_APPLICATION_CREDENTIALS",
)

_SECRET_NAME = re.compile(
    r"(?:^|_)(?:(?:API|ACCESS|SECRET|PRIVATE)_?KEY(?:_ID)?|KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE"
    r"|CREDENTIALS|PAT)(?:_\d+)?$|^PGPASSWORD$|^AWS_BEARER_TOKEN_|^OTEL_\w+_HEADERS$"
)


def hidden_paths(opendot_home: Path) -> tuple[Path, ...]:
    """opendot's home and the usual credential stores, existing or not, with symlinks resolved."""
    home = os.path.expanduser("~")
    config = os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    paths = [
        str(opendot_home),
        *(f"{home}/{name}" for name in _IN_HOME),
        *(f"{config}/{name}" for name in _IN_CONFIG),
        *(value for name in _NAMED_BY if os.path.isabs(value := os.environ.get(name, ""))),
    ]
    return tuple(map(Path, dict.fromkeys(map(os.path.realpath, paths))))


def is_secret(name: str) -> bool:
    """Whether an environment variable of this name holds a credential."""
    # Git's numbered settings come in pairs, and it refuses to start when one half is missing.
    return bool(_SECRET_NAME.search(name.upper())) and not name.startswith("GIT_CONFIG_KEY_")


def secret_values(environ: Mapping[str, str], keys: Mapping[str, str]) -> tuple[str, ...]:
    """The values to mask. Placeholders such as `ollama` or `postgres` are left: they are also plain words."""
    values = {
        value.strip() for source in (environ, keys) for name, value in source.items() if is_secret(name)
    }
    return tuple(sorted(filter(_distinctive, values), key=lambda value: (-len(value), value)))


def _distinctive(value: str) -> bool:
    if value.startswith("/") and os.path.exists(value):
        return False
    return len(value) >= (16 if value.isalpha() or value.isdigit() else 8)


def mask(text: str, values: Iterable[str]) -> str:
    """`text` with each of `values` replaced by a mark."""
    present = [value for value in values if value in text]
    return StreamMask(present).feed(text, final=True) if present else text


class StreamMask:
    """Masks text that arrives in pieces, by holding back an ending that could be the start of a value."""

    def __init__(self, values: Iterable[str]) -> None:
        self._values = sorted(filter(None, values), key=len, reverse=True)
        self._held = ""

    def feed(self, text: str, *, final: bool = False) -> str:
        text = self._held + text
        present = "|".join(re.escape(value) for value in self._values if value in text)
        pieces, done = [], 0
        cut = len(text) if final else self._unfinished(text, 0)
        for match in re.finditer(present, text) if present else ():
            if match.start() >= cut:
                break
            pieces += [text[done : match.start()], MASK]
            done = match.end()
            if done > cut:
                cut = self._unfinished(text, done)
        self._held = text[cut:]
        return "".join(pieces) + text[done:cut]

    def _unfinished(self, text: str, after: int) -> int:
        """Where the longest ending of `text` starts that more text could complete to a value."""
        first = len(text)
        for value in self._values:
            start = text.find(value[0], max(after, len(text) - len(value) + 1), first)
            while start >= 0 and not value.startswith(text[start:]):
                start = text.find(value[0], start + 1, first)
            first = first if start < 0 else start
        return first
