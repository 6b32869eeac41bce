"""The agent behind MCP, ACP and HTTP."""
