"""Tools that live elsewhere: MCP servers and Composio apps."""
