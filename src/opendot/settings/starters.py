"""The files that `opendot init` writes. Until they are edited they change no setting."""

CONFIG = """\
# opendot settings. Remove the # from a line to use it.
# Flags beat the environment, which beats a project's file, which beats yours. Rule lists add up.
# Whatever in a project's file widens permissions or redirects requests waits for `opendot trust`.

# Any model that LiteLLM knows, and the address of your own server if you run one.
# model = "gpt-5.1"
# api_base = "http://localhost:8000/v1"
# temperature = 0.2
# reasoning_effort = "medium"
# speech_model = "whisper-1"

# Limits. Spend and tokens are unlimited unless you set them.
# max_usd = 5
# max_tokens = 2_000_000
# max_steps = 200
# max_tool_output = 30_000
# shell_timeout = 120
# store_limit = "10GiB"

# What the model is told, and what it can call.
# instructions = "Answer briefly."
# persona = "reviewer"
# tools = ["read", "grep", "glob", "mcp__git__*"]
# skill_folders = ["docs/skills"]

# What never runs, and what runs without a question. Deny beats allow.
# deny = ["git push --force", "*.pem"]
# allow = ["npm install"]

# What history leaves out, and what it captures although it looks like a cache.
# skip = ["*.log"]
# snapshot = ["vendor/node_modules"]

# How shell commands are confined: auto, bubblewrap, landlock, seatbelt or off.
# fence = "auto"
"""

RULEBOOK = """\
```opendot
# Outside this block, write what the model should know: how to build and test, and what to leave alone.
# Inside it, each line is a rule, with commas between patterns. Remove the # from a line to use it.

# Never run or touch these, even with --yes.
# deny: git push --force, *.pem

# Run these without a question, once you have run `opendot trust`.
# allow: npm install

# Leave these out of history. Undo cannot bring them back.
# skip: *.log

# Capture these although they look like a cache.
# snapshot: vendor/node_modules
```
"""
