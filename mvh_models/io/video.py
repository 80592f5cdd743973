"""H.264 video, which browsers and players open."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import imageio_ffmpeg
import numpy as np


@dataclass(frozen=True)
class Video:
    frames: Iterable[np.ndarray]
    """Each (h, w, 3) uint8, with even sides."""
    fps: int = 24


def write_video(path: Path, video: Video) -> None:
    frames = iter(video.frames)
    height, width = (first := next(frames)).shape[:2]
    writer = imageio_ffmpeg.write_frames(
        str(path.absolute()),
        (width, height),
        fps=video.fps,
        quality=None,
        macro_block_size=2,
        output_params=["-crf", "18", "-preset", "veryfast"],
    )
    writer.send(None)
    try:
        written = sum(writer.send(frame) is None for frame in chain([first], frames))
    finally:
        writer.close()
    # imageio-ffmpeg does not report it when FFmpeg fails after the last frame, as on a full disk.
    with suppress(RuntimeError):
        if imageio_ffmpeg.count_frames_and_secs(str(path.absolute()))[0] == written:
            return
    raise OSError(f"FFmpeg could not write all of {path}")
