import base64
import io

from mcp import types
from PIL import Image

from opendot.connectors.results import as_result


def result_of(*content, **fields):
    return as_result(types.CallToolResult(content=list(content), **fields), vision=True)


def image(data):
    return types.ImageContent(data=base64.b64encode(data).decode(), mime_type="image/png")


def test_only_an_image_that_a_provider_accepts_is_attached():
    Image.new("RGB", (9000, 90)).save(wide := io.BytesIO(), "PNG")

    result = result_of(image(wide.getvalue()), image(b"not a picture"), image(wide.getvalue()[:100]))

    (attached,) = result.attachments
    assert Image.open(io.BytesIO(attached.data)).width < 2000
    assert result.text.count("cannot be read") == 2


def test_resources_and_audio_are_named():
    result = result_of(
        types.EmbeddedResource(resource=types.TextResourceContents(uri="note://1", text="Milk")),
        types.ResourceLink(name="list", uri="note://2"),
        types.AudioContent(data="AAAA", mime_type="audio/wav"),
    )

    assert result.text.startswith("[note://1]\nMilk\n[list: note://2]\n[audio/wav, 3 bytes")


def test_structured_content_is_given_only_when_there_is_no_text():
    assert result_of(structured_content={"é": 1}).text == '{"é": 1}'
    assert result_of(types.TextContent(text="one"), structured_content={"é": 1}).text == "one"
