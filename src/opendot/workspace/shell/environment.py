"""The environment that a command gets."""

import json
import os
from pathlib import Path

from opendot.guard.secrets import is_secret

UNATTENDED = {
    "DEBIAN_FRONTEND": "noninteractive",
    "EDITOR": "false",
    "GCM_INTERACTIVE": "never",
    "GH_PROMPT_DISABLED": "1",
    "GIT_EDITOR": "false",
    "GIT_MERGE_AUTOEDIT": "no",
    "GIT_PAGER": "cat",
    "GIT_TERMINAL_PROMPT": "0",
    "PAGER": "cat",
    "PIP_NO_INPUT": "1",
    "PYTHONUNBUFFERED": "1",
    "SSH_ASKPASS_REQUIRE": "never",
    "TERM": "dumb",
    "VISUAL": "false",
}
"""Nobody can answer a prompt or close an editor, so these make programs fail at once instead."""

_CACHES = {
    "XDG_CACHE_HOME": "",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "CCACHE_DIR": "ccache",
    "CCACHE_TEMPDIR": "ccache-tmp",
    "CLANG_MODULE_CACHE_PATH": "clang",
    "GOCACHE": "go-build",
    "MPLCONFIGDIR": "matplotlib",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "npm_config_cache": "npm",
}
# Downloads that programs keep among their caches. With no network, they have to be read where they are.
_DOWNLOADS = {
    "COREPACK_HOME": "node/corepack",
    "DENO_DIR": "deno",
    "HF_HOME": "huggingface",
    "PLAYWRIGHT_BROWSERS_PATH": "ms-playwright",
    "POETRY_VIRTUALENVS_PATH": "pypoetry/virtualenvs",
    "TORCH_HOME": "torch",
}
# These would make bash do something other than what the text that was judged says.
_NEVER_PASSED = ("BASH_ENV", "CDPATH", "OLDPWD")


def environment(cwd: Path, scratch: Path, *, keys: bool, caches: bool, terminal: bool) -> dict[str, str]:
    """The user's environment, with or without `keys`, and with `caches` moved to scratch or not."""
    own: dict[str, str | None] = dict(os.environ)
    # The model library is configured through variables, and this one holds what the user had in them.
    own |= json.loads(own.pop("OPENDOT_USER_ENV", None) or "{}")
    environ = {
        name: value
        for name, value in own.items()
        if value is not None and name not in _NEVER_PASSED and (keys or not is_secret(name))
    }
    environ |= {"PWD": str(cwd), "TMPDIR": str(scratch)}
    if caches:
        host = environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        for name, folder in _DOWNLOADS.items():
            if os.path.isdir(f"{host}/{folder}"):
                environ.setdefault(name, f"{host}/{folder}")
        environ |= {name: f"{scratch}/.cache/{folder}".rstrip("/") for name, folder in _CACHES.items()}
    return environ if terminal else environ | UNATTENDED
