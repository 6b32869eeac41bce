"""Reads a recording as its transcript."""

import io
import wave
from pathlib import Path

import av

from opendot.errors import OpendotError
from opendot.tools.documents.media import speech
from opendot.tools.documents.media.recordings import (
    Stretch,
    clock,
    opened,
    origin,
    stretch_of,
)
from opendot.tools.threads import stop_if
from opendot.tools.tool import Context, Result

_RATE, _SAMPLE_SIZE = 16_000, 2  # what speech models work on


def read(context: Context, path: Path, offset: int | None, limit: int | None) -> Result:
    with opened(path) as container:
        if not container.streams.audio:
            raise OpendotError("The file has no sound.")
        stretch = stretch_of(container, offset, limit)
    return Result(f"{stretch.heading('Audio')}\n{transcript(context, path, stretch)}{stretch.ending()}")


def transcript(context: Context, path: Path, stretch: Stretch) -> str:
    samples = _samples(context, path, stretch)
    if not samples.strip(b"\0"):  # speech models invent words for silence
        return "(silence)"
    with wave.open(sound := io.BytesIO(), "wb") as writer:
        writer.setparams((1, _SAMPLE_SIZE, _RATE, 0, "NONE", ""))
        writer.writeframes(samples)
    lines = [
        text if start is None else f"[{clock(stretch.start + start)}] {text}"
        for start, text in speech.transcribe(context, sound.getvalue(), path.name)
        if text
    ]
    return "\n".join(lines) or "(no speech)"


def _samples(context: Context, path: Path, stretch: Stretch) -> bytearray:
    samples = bytearray()
    resampler = av.AudioResampler("s16", "mono", _RATE)
    wanted = int((stretch.end - stretch.start) * _RATE) * _SAMPLE_SIZE
    with opened(path, stretch.start) as container:
        first = origin(container) + stretch.start
        for frame in container.decode(audio=0):
            stop_if(context.caller.cancel, "read")
            if frame.time is None or frame.time + frame.samples / frame.sample_rate > first:
                for converted in resampler.resample(frame):
                    samples += bytes(converted.planes[0])[: converted.samples * _SAMPLE_SIZE]
            if len(samples) >= wanted:
                break
    return samples[:wanted]
