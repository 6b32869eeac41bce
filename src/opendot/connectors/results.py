"""Turns what an MCP tool returned into what the model gets."""

import base64
import io
import json

from mcp import types

from opendot.errors import OpendotError
from opendot.tools.tool import Attachment, Result


def as_result(returned: types.CallToolResult, *, vision: bool) -> Result:
    lines: list[str] = []
    attachments: list[Attachment] = []
    for block in returned.content:
        match block.resource if isinstance(block, types.EmbeddedResource) else block:
            case types.TextContent(text=text):
                lines.append(text)
            case types.TextResourceContents(uri=uri, text=text):
                lines.append(f"[{uri}]\n{text}")
            case types.ResourceLink() as link:
                lines.append(f"[{link.name}: {link.uri}] {link.description or ''}".rstrip())
            case (
                types.ImageContent(data=data, mime_type=kind)
                | types.AudioContent(data=data, mime_type=kind)
                | types.BlobResourceContents(blob=data, mime_type=kind)
            ):
                line, attachment = _binary(data, kind or "binary data", vision)
                lines.append(line)
                attachments += [attachment] if attachment else []
    has_text = any(isinstance(block, types.TextContent) for block in returned.content)
    if returned.structured_content is not None and not has_text:
        lines.append(json.dumps(returned.structured_content, ensure_ascii=False))
    nothing = "The tool failed and gave no reason." if returned.is_error else "Done."
    return Result("\n".join(lines) or nothing, tuple(attachments), returned.is_error)


def _binary(encoded: str, kind: str, vision: bool) -> tuple[str, Attachment | None]:
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        return f"[{kind}, damaged]", None
    if not (vision and kind.startswith("image/")):
        return f"[{kind}, {len(data):,} bytes, which this model cannot take in]", None
    from opendot.tools.documents import images

    # A provider refuses a damaged or oversized image, and then every later request of the session.
    try:
        with images.open_image(io.BytesIO(data)) as image:
            return f"[{kind}, attached]", images.attachment(image)
    except (OpendotError, OSError):
        return f"[{kind}, which cannot be read as an image]", None
