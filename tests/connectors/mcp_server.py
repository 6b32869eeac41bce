"""An MCP server on the official SDK, with the habits of real ones on request.

Run it as a script for stdio (see `--help`), or use `tests.connectors.servers` for ready-made entries.
"""

import argparse
import base64
import io
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import anyio

PAGE = 30


def build(extra_tools=0, names=()):
    from mcp import types
    from mcp.server.mcpserver import Context, MCPServer
    from mcp.shared.exceptions import MCPError

    async def paged(context, call_next):
        result = await call_next(context)
        if context.method != "tools/list":
            return result
        start = int((context.params or {}).get("cursor") or 0)
        more = {"nextCursor": str(start + PAGE)} if start + PAGE < len(result["tools"]) else {}
        return {**result, "tools": result["tools"][start : start + PAGE], **more}

    server = MCPServer("stand-in", log_level="CRITICAL")
    server.middleware.append(paged)
    tool = server.tool(structured_output=False)

    @tool
    def echo(text: str, times: int = 1) -> str:
        """Say it back."""
        return text * times

    @tool
    def refuse() -> types.CallToolResult:
        return types.CallToolResult(content=[types.TextContent(text="The shelf is empty.")], is_error=True)

    @tool
    def protest() -> str:
        raise MCPError(types.INVALID_PARAMS, "No such shelf.")

    @tool
    def picture() -> types.CallToolResult:
        from PIL import Image

        Image.new("RGB", (8, 8), "red").save(file := io.BytesIO(), "PNG")
        image = types.ImageContent(data=base64.b64encode(file.getvalue()).decode(), mime_type="image/png")
        return types.CallToolResult(content=[types.TextContent(text="A red square."), image])

    @tool
    def surroundings() -> str:
        return json.dumps({"cwd": os.getcwd(), "env": dict(os.environ), "pid": os.getpid()})

    @tool
    def header(name: str, context: Context) -> str:
        return context.headers.get(name, "")

    @tool
    async def hang(mark: str, context: Context) -> str:
        await context.report_progress(0, message="Working on it")
        try:
            await anyio.sleep_forever()
        finally:
            Path(mark).touch()

    @tool
    def crash(mark: str) -> str:
        with open(mark, "a") as file:
            file.write("called\n")
        os._exit(7)

    @tool
    async def swap(old: str, new: str, context: Context) -> str:
        server.remove_tool(old)
        server.add_tool(lambda: new, name=new)
        await context.notify_tools_changed()
        await context.session.send_tool_list_changed()
        return "swapped"

    def answering(name):
        return lambda: name

    for name in [*names, *(f"tool_{number}" for number in range(extra_tools))]:
        server.add_tool(answering(name), name=name, description=f"Answers {name}.", structured_output=False)
    return server


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", type=int, default=0, help="offer this many more tools, in pages")
    parser.add_argument("--named", action="append", default=[], help="offer a tool of this name")
    parser.add_argument("--wait-for", type=Path, help="say nothing until this file exists")
    parser.add_argument("--stubborn", action="store_true", help="outlive stdin, and ignore SIGTERM")
    parser.add_argument("--pids", type=Path, help="start a child, and write both process ids here")
    options = parser.parse_args()
    if options.stubborn:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if options.pids:
        child = subprocess.Popen(["sleep", "600"], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        options.pids.write_text(f"{os.getpid()} {child.pid}\n")
    print("Starting up: a banner that is not JSON", flush=True)
    print("a line for the log", file=sys.stderr, flush=True)
    while options.wait_for and not options.wait_for.exists():
        time.sleep(0.02)
    build(options.tools, options.named).run()
    if options.stubborn:
        time.sleep(600)


if __name__ == "__main__":
    main()
