"""What an editor sends, in the agent's terms."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from urllib.parse import unquote, urlsplit

from acp import schema

from opendot.connectors import Server
from opendot.errors import UsageError
from opendot.servers.wire import attachment
from opendot.tools.tool import Attachment


@dataclass
class Message:
    text: str = ""
    context: list[str] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)


def message(blocks: Sequence[object]) -> Message:
    """A linked file becomes a mention, so that the workspace's rules judge whether it is read."""
    found = Message()
    previous: object = None
    for block in blocks:
        match block:
            case schema.TextContentBlock(text=text):
                found.text += f"\n\n{text}" if isinstance(previous, schema.TextContentBlock) else text
            case schema.ImageContentBlock(mime_type=kind, data=data):
                found.attachments.append(attachment(kind, data))
            case schema.ResourceContentBlock(uri=uri):
                name = _name(uri)
                quote = "'" if '"' in name else '"'
                found.text += f" @{quote}{name}{quote} " if uri.startswith("file:") else f" {uri} "
            case schema.EmbeddedResourceContentBlock(
                resource=schema.TextResourceContents(uri=uri, text=text)
            ):
                found.text += f" {_name(uri)} "
                found.context.append(f'<file uri="{escape(uri)}">\n{text}\n</file>')
            case schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents() as blob):
                found.attachments.append(attachment(blob.mime_type or "", blob.blob))
            case _:
                raise UsageError("Audio cannot be attached.", "Name the recording by its path.")
        previous = block
    return found


def _name(uri: str) -> str:
    return unquote(urlsplit(uri).path) if uri.startswith("file:") else uri


def mcp_servers(given: Sequence[object] | None) -> list[Server]:
    return [_server(each) for each in given or ()]


def _server(given: object) -> Server:
    match given:
        case schema.McpServerStdio(name=name, command=command, args=args, env=env):
            return Server(name=name, command=command, args=tuple(args), env={v.name: v.value for v in env})
        case schema.HttpMcpServer() | schema.SseMcpServer():
            headers = {header.name: header.value for header in given.headers}
            return Server(name=given.name, url=given.url, headers=headers, transport=given.type)
    raise UsageError("An MCP server must be reached by stdio, HTTP or SSE.")
