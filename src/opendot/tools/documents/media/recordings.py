"""Opens an audio or video file, and picks the stretch of it to read."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from opendot.errors import OpendotError

MAX_SECONDS = 600
"""As 16 kHz WAV this is 19 MB, and speech services take 25."""
# FFmpeg goes by content, and its playlist formats would open other files and addresses.
_FORMATS = "aac,aiff,amr,asf,avi,caf,flac,flv,matroska,mov,mp3,mpeg,mpegts,mpegvideo,ogg,w64,wav"
# Before 19, which needs Python 3.12, PyAV fails on tags that are not UTF-8 unless it is told otherwise.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}


@dataclass(frozen=True)
class Stretch:
    """In seconds. `duration` is the whole file's."""

    start: float
    end: float
    duration: float

    @property
    def is_whole(self) -> bool:
        return self.start == 0 and self.end == self.duration

    def heading(self, kind: str) -> str:
        part = "" if self.is_whole else f" This is {clock(self.start)} to {clock(self.end)}."
        return f"{kind}, {clock(self.duration)} long.{part}"

    def ending(self) -> str:
        return (
            f"\n[More from {clock(self.end)}: offset={self.end + 1:.0f}]" if self.end < self.duration else ""
        )


@contextmanager
def opened(path: Path, start: float = 0) -> Iterator[InputContainer]:
    """The file, at the last key frame before `start`."""
    if not path.stat().st_size:
        raise OpendotError("The file is empty, so it is not audio or video.")
    try:
        with path.open("rb") as file:
            options = {"format_whitelist": _FORMATS}
            with av.open(file, "r", container_options=options, **_ANY_TAGS) as container:
                if start:
                    seek(container, start)
                yield container
    except av.FFmpegError as error:
        cause = error.strerror
        raise OpendotError(f"The file is corrupt, encrypted, or is not audio or video: {cause}.") from error


def seek(container: InputContainer, second: float) -> None:
    container.seek(int((origin(container) + second) * av.time_base))


def origin(container: InputContainer) -> float:
    """The time stamp at which the recording starts."""
    return (container.start_time or 0) / av.time_base


def stretch_of(container: InputContainer, offset: int | None, limit: int | None) -> Stretch:
    """`offset` is the first second, counted from 1, and `limit` is how many. This may read to the end."""
    if container.duration:
        duration = container.duration / av.time_base
    else:  # browsers record without one
        ends = (
            float((packet.pts + (packet.duration or 0)) * packet.time_base)
            for packet in container.demux()
            if packet.pts is not None and packet.time_base
        )
        duration = max(ends, default=0) - origin(container)
    start = max((offset or 1) - 1, 0)
    if start >= duration:
        raise OpendotError(f"There is no second {start + 1}: the recording is {clock(duration)} long.")
    end = start + min(limit or MAX_SECONDS, MAX_SECONDS)
    return Stretch(start, duration if end > duration - 0.5 else end, duration)


def clock(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}" if minutes >= 60 else f"{minutes}:{second:02}"
