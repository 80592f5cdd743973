"""The user's OpenPose files, a folder for each video."""

from collections.abc import Sequence
from pathlib import Path

from mvh_models.annotate.videos import Recording, matched
from mvh_models.data.capture import list_names
from mvh_models.data.openpose import (
    PROBES,
    People,
    find_skeleton,
    numbered_files,
    read_people,
)
from mvh_models.data.views import spread


class KeypointFiles:
    def __init__(self, folder: str, recordings: Sequence[Recording], skeleton: str | None) -> None:
        names = [name for name in list_names(Path(folder)) if Path(folder, name).is_dir()]
        self.files: list[dict[int, Path]] = []
        for index, recording in zip(matched(recordings, names, folder), recordings, strict=True):
            files = numbered_files(Path(folder, names[index]))
            from_one = min(files) == 1 and max(files) == recording.length
            self.files.append({number - from_one: path for number, path in files.items()})
        probes = [path for files in self.files for path in spread(list(files.values()), PROBES)]
        self.skeleton = find_skeleton(probes, skeleton, f"keypoints={folder}")

    def people(self, view: int, frames: Sequence[int]) -> list[People]:
        return [read_people(self.files[view].get(frame), self.skeleton) for frame in frames]
