"""Reads a video: as itself for a model that takes video, or else as sampled frames and a transcript."""

import io
import math
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer
from PIL import Image

from opendot.errors import Cancelled, OpendotError
from opendot.tools.documents import images
from opendot.tools.documents.media import audio
from opendot.tools.documents.media.recordings import (
    Stretch,
    clock,
    opened,
    origin,
    seek,
    stretch_of,
)
from opendot.tools.threads import stop_if
from opendot.tools.tool import Attachment, Context, Result

MAX_BYTES = 12 * 2**20
"""Requests may be 20 MB, and base64 adds a third."""
_FRAMES, _SIDE = 8, 768
_FRAME_RATE, _SOUND_RATE, _SOUND_BITS = 2, 16_000, 32_000
_MAX_PICTURE_BITS = 1_000_000
_SENT_AS_IT_IS = {
    "h264": (".mp4", "video/mp4"),
    "vp8": (".webm", "video/webm"),
    "vp9": (".webm", "video/webm"),
}


def read(context: Context, path: Path, offset: int | None, limit: int | None) -> Result:
    with opened(path) as container:
        if not container.streams.video:
            return audio.read(context, path, offset, limit)
        stream, has_sound = container.streams.video[0], bool(container.streams.audio)
        if stream.codec_context is None:
            raise OpendotError("The video is encrypted, or its codec is unknown.")
        suffix, media_type = _SENT_AS_IT_IS.get(stream.codec_context.name, (None, ""))
        kind = f"Video of {stream.codec_context.width} x {stream.codec_context.height} pixels"
        stretch = stretch_of(container, offset, limit)

    if context.video:
        if stretch.is_whole and path.suffix.lower() == suffix and path.stat().st_size <= MAX_BYTES:
            return Result(stretch.heading(kind), (Attachment(media_type, path.read_bytes()),))
        text = f"{stretch.heading(kind)} Compressed to {_FRAME_RATE} frames a second.{stretch.ending()}"
        return Result(text, (Attachment("video/mp4", _compressed(context, path, stretch)),))

    frames = dict(_sampled(context, path, stretch)) if context.vision else {}
    times = ", ".join(f"{clock(time)}.{int(time % 1 * 10)}" for time in frames)
    seen = f"The attached frames are at {times}." if context.vision else "This model cannot see images."
    try:
        heard = (
            f"Transcript:\n{audio.transcript(context, path, stretch)}" if has_sound else "It has no sound."
        )
    except Cancelled:
        raise
    except OpendotError as error:
        heard = f"No transcript. {error}"
    return Result(f"{stretch.heading(kind)} {seen}\n{heard}{stretch.ending()}", tuple(frames.values()))


def _sampled(context: Context, path: Path, stretch: Stretch) -> Iterator[tuple[float, Attachment]]:
    """The frame in the middle of each of several equal parts."""
    length = stretch.end - stretch.start
    count = min(_FRAMES, math.ceil(length))
    with opened(path) as container:
        for index in range(count):
            time = stretch.start + length * (index + 0.5) / count
            if frame := _frame_at(context, container, time):
                yield time, images.attachment(_upright(frame), _SIDE, photo=True)


def _frame_at(context: Context, container: InputContainer, time: float) -> av.VideoFrame | None:
    """What the screen shows then. A screen recording may hold one frame for minutes."""
    for start in (time, max(time - 15, 0)):  # in some formats a seek lands after the key frame
        seek(container, start)
        shown = None
        for frame in container.decode(video=0):
            stop_if(context.caller.cancel, "read")
            if frame.time is not None and frame.time - origin(container) > time:
                if shown or not start:
                    return shown or frame
                break
            shown = frame
        if shown:
            return shown
    return None


def _upright(frame: av.VideoFrame) -> Image.Image:
    """Scaled down, and turned the way the camera was held."""
    scale = min(1, _SIDE / max(frame.width, frame.height))
    width, height = (max(2, round(side * scale / 2) * 2) for side in (frame.width, frame.height))
    picture: Image.Image = frame.to_image(width=width, height=height)  # type: ignore[no-untyped-call,unused-ignore]
    return picture.rotate(frame.rotation, expand=True)


def _compressed(context: Context, path: Path, stretch: Stretch) -> bytes:
    budget = int(MAX_BYTES * 8 * 0.85 / (stretch.end - stretch.start + 2))
    bits = min(budget - _SOUND_BITS, _MAX_PICTURE_BITS)
    output = io.BytesIO()
    with opened(path) as source, av.open(output, "w", format="mp4") as target:
        source.streams.video[0].codec_context.thread_type = "AUTO"
        first = _frame_at(context, source, stretch.start)
        if not first:
            raise OpendotError("The video has no frames there.")
        options = {"preset": "veryfast", "crf": "26", "maxrate": str(bits), "bufsize": str(bits * 2)}
        picture = target.add_stream("libx264", _FRAME_RATE, options)
        picture.codec_context.width, picture.codec_context.height = _upright(first).size
        sound = target.add_stream("aac", _SOUND_RATE, layout="mono") if source.streams.audio else None
        if sound:
            sound.codec_context.bit_rate = _SOUND_BITS

        def show(frame: av.VideoFrame, tick: int) -> None:
            scaled = av.VideoFrame.from_image(_upright(frame))  # type: ignore[no-untyped-call,unused-ignore]
            scaled.pts, scaled.time_base = tick, Fraction(1, _FRAME_RATE)
            target.mux(picture.encode(scaled))

        show(first, last_tick := 0)
        seek(source, stretch.start)
        for frame in source.decode(*source.streams.video[:1], *source.streams.audio[:1]):
            stop_if(context.caller.cancel, "read")
            assert isinstance(frame, av.VideoFrame | av.AudioFrame)
            time = (frame.time or 0) - origin(source)
            if time > stretch.end + 2:  # the streams run a little apart
                break
            if not stretch.start <= time < stretch.end:
                continue
            tick = int((time - stretch.start) * _FRAME_RATE)
            if isinstance(frame, av.AudioFrame) and sound:
                frame.pts = None
                target.mux(sound.encode(frame))
            elif isinstance(frame, av.VideoFrame) and tick > last_tick:
                show(frame, last_tick := tick)
        target.mux([*picture.encode(None), *(sound.encode(None) if sound else ())])
    return output.getvalue()
