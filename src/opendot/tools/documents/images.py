"""Reads an image, scaled to what vision models take."""

import io
from pathlib import Path

from PIL import Image, ImageOps, UnidentifiedImageError

from opendot.errors import OpendotError
from opendot.tools.documents.paging import Page, Piece
from opendot.tools.tool import Attachment, Context, Result

MAX_SIDE = 1568
"""Providers scale anything larger down themselves, after it has been uploaded."""
_MAX_PNG = 2**20
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "ICO", "AVIF")


def read(context: Context, path: Path, offset: int | None, limit: int | None) -> Result:
    page = Page(context, "frame", offset, limit or 1)
    with open_image(path) as image:
        total = getattr(image, "n_frames", 1)

        def frame(number: int) -> Piece:
            image.seek(number - 1)
            text = f"{image.format} image, {image.width} x {image.height} pixels."
            if not context.vision:
                return Piece(number, f"{text} This model cannot see images.")
            return Piece(number, text, (attachment(image),))

        return page.fill(map(frame, page.numbers(total)), total)


def open_image(source: Path | io.BytesIO) -> Image.Image:
    try:
        return Image.open(source, formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise OpendotError(f"The image is absurdly large, and was not unpacked. {error}") from error
    except UnidentifiedImageError as error:
        raise OpendotError("The file is corrupt or has the wrong extension: it is not an image.") from error


def attachment(image: Image.Image, side: int = MAX_SIDE, *, photo: bool = False) -> Attachment:
    """Upright, opaque, at most `side` pixels long, and without metadata such as where it was taken."""
    photo = photo or image.format in ("JPEG", "MPO")
    try:
        image.draft(None, (side, side))
        image = ImageOps.exif_transpose(image)
    except (OSError, SyntaxError, ValueError) as error:
        raise OpendotError(f"The image is corrupt: {error}.") from error
    if image.mode.startswith("I;16"):  # a plain conversion would clip it to white
        image = image.convert("I").point(lambda value: value / 256)
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.thumbnail((side, side))
    flat = Image.new("RGB", image.size, _backdrop(image))
    flat.paste(image, mask=image if image.mode == "RGBA" else None)
    if not photo:
        flat.save(lossless := io.BytesIO(), "PNG", compress_level=3)
        if lossless.tell() <= _MAX_PNG:
            return Attachment("image/png", lossless.getvalue())
    flat.save(lossy := io.BytesIO(), "JPEG", quality=85)
    return Attachment("image/jpeg", lossy.getvalue())


def _backdrop(image: Image.Image) -> str:
    """White, unless all that the image shows is nearly white too."""
    if image.mode != "RGBA":
        return "white"
    shades = image.convert("L").histogram(image.getchannel("A"))
    return "white" if any(shades[:224]) else "black"
