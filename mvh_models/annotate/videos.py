"""The videos of a rig."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import UInt8

from mvh_models.data.capture import list_names
from mvh_models.errors import UserError

SUFFIXES = (".mp4", ".mov", ".avi", ".mkv", ".m4v", ".webm", ".mts")
MOST_CAMERAS = 200


@dataclass(frozen=True)
class Recording:
    path: Path
    size: tuple[int, int]
    """Width and height, once turned upright as the file says."""
    fps: float
    length: int

    @property
    def name(self) -> str:
        """Fit for a folder, and for a key in EasyMocap's files."""
        return re.sub(r"[^A-Za-z0-9_-]", "_", self.path.stem)

    @classmethod
    def open(cls, path: Path) -> "Recording":
        stream = cv2.VideoCapture(str(path))
        found, picture = stream.read()
        fps, length = stream.get(cv2.CAP_PROP_FPS), int(stream.get(cv2.CAP_PROP_FRAME_COUNT))
        if found and not (stream.set(cv2.CAP_PROP_POS_FRAMES, length - 1) and stream.grab()):
            stream.open(str(path))  # The header of a trimmed video counts too many.
            length = sum(1 for _ in iter(stream.grab, False))
        stream.release()
        if not found or fps <= 0 or length < 1:
            raise UserError(f"Cannot read the video {path}. Restore it, or convert it to H.264 in an MP4 file.")
        return cls(path, (picture.shape[1], picture.shape[0]), fps, length)

    def read(self, numbers: Iterable[int]) -> Iterator[tuple[int, UInt8[np.ndarray, "h w 3"]]]:
        """RGB, in rising order. Every frame is decoded, as seeking is not exact."""
        stream, passed = cv2.VideoCapture(str(self.path)), 0
        try:
            for number in sorted(numbers):
                while passed <= number:
                    if not stream.grab():
                        raise UserError(f"{self.path} breaks off at frame {passed} of {self.length}. Restore it.")
                    passed += 1
                yield number, cv2.cvtColor(stream.retrieve()[1], cv2.COLOR_BGR2RGB)
        finally:
            stream.release()


def open_recordings(folder: str) -> list[Recording]:
    paths = [Path(folder, name) for name in list_names(Path(folder)) if name.lower().endswith(SUFFIXES)]
    if not 2 <= len(paths) <= MOST_CAMERAS:
        raise UserError(
            f"videos={folder} holds {len(paths)} videos. It needs one from each of 2 to {MOST_CAMERAS} cameras."
        )
    recordings = [*map(Recording.open, paths)]
    if len({recording.name.lower() for recording in recordings}) < len(recordings):
        raise UserError(f"Two videos in {folder} have the same name. Keep one for each camera.")
    seconds = min(recording.length / recording.fps for recording in recordings)
    slow, fast = (choose(recordings, key=lambda recording: recording.fps) for choose in (min, max))
    if (fast.fps - slow.fps) * seconds > 1:
        raise UserError(
            f"{slow.path.name} has {slow.fps:.5g} frames a second and {fast.path.name} {fast.fps:.5g}, so they drift "
            "apart. Convert the videos to one constant rate."
        )
    return recordings


def shared_span(recordings: Sequence[Recording], offsets: Sequence[int]) -> tuple[list[int], int]:
    """Each video's frame at the first moment that all of them show, and the number of such moments."""
    if len(offsets := offsets or [0] * len(recordings)) != len(recordings):
        names = ", ".join(recording.name for recording in recordings)
        raise UserError(f"offsets= has {len(offsets)} numbers. Give one for each of {names}.")
    starts = [offset - min(offsets) for offset in offsets]
    length = min(recording.length - start for recording, start in zip(recordings, starts, strict=True))
    if length < 1:
        raise UserError("With these offsets=, the videos share no moment. They count frames.")
    return starts, length


def matched(recordings: Sequence[Recording], names: Sequence[str], where: Path | str) -> list[int]:
    """For each video, the one of `names` that means its camera: cam01 is also Cam_01, cam01_json or 1."""

    def letters(name: str) -> str:
        return re.sub(r"[\W_]|json", "", name.lower())

    def numbers(name: str) -> list[int]:
        return [int(digits) for digits in re.findall(r"\d+", name)]

    for key in (letters, numbers, lambda name: numbers(name)[-1:]):
        found = [[i for i, name in enumerate(names) if key(name) and key(name) == key(r.name)] for r in recordings]
        if all(len(indices) == 1 for indices in found) and len({indices[0] for indices in found}) == len(found):
            return [indices[0] for indices in found]
    raise UserError(
        f"The videos {', '.join(r.name for r in recordings)} do not match the cameras of {where}: "
        f"{', '.join(names) or 'there are none'}. Give them the same names."
    )
