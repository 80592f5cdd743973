"""A rig's calibration, in our file, EasyMocap's or Pose2Sim's."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from jaxtyping import Float

from mvh_models.annotate.videos import Recording, matched
from mvh_models.config import check_format
from mvh_models.data.calibration import HALF_PIXEL, is_off_centre, pose_matrix, rescaled, same_shape
from mvh_models.data.layouts.easymocap import FARTHEST_CAMERA
from mvh_models.errors import UserError
from mvh_models.io.arrays import read_value, reading
from mvh_models.io.opencv_yaml import MAX_BYTES, read_opencv_yaml

FORMAT_VERSION = 1
PADDING = 16
"""Codecs round a picture's sides up to a multiple of this."""


@dataclass(frozen=True)
class Lens:
    name: str
    size: tuple[int, int] | None
    K: Float[np.ndarray, "3 3"]
    """OpenCV's, with pixel centres at whole numbers, as are all positions in this package."""
    distortion: Float[np.ndarray, "coefficients"]
    pose: Float[np.ndarray, "4 4"]
    """World to camera, in metres."""

    @property
    def projection(self) -> Float[np.ndarray, "3 4"]:
        return self.K @ self.pose[:3]

    def entry(self) -> dict[str, Any]:
        arrays = {"K": self.K, "distortion": self.distortion, "world_to_camera": self.pose}
        return {"size": self.size} | {key: value.tolist() for key, value in arrays.items()}

    def of(self, recording: Recording, path: Path) -> "Lens":
        """For a video that may have been resized since."""
        size, K = recording.size, self.K
        if self.size is None:
            fits = not is_off_centre(K, *size)
        elif all(abs(own - given) < PADDING for own, given in zip(self.size, size, strict=True)):
            fits = True
        else:
            fits, K = same_shape(size, self.size), rescaled(K + HALF_PIXEL, self.size, *size) - HALF_PIXEL
        if not fits:
            raise UserError(
                f"{recording.path.name} is {size[0]}x{size[1]}, and {path} was made for another shape. "
                "Turn or resize the video as it was then, or calibrate again."
            )
        return replace(self, name=recording.name, size=size, K=K)


def _lens(name: str, size: Any, K: Any, distortion: Any, rotation: Any, translation: Any) -> Lens:
    rotation, K = np.array(rotation, float), np.array(K, float).reshape(3, 3)
    pose = pose_matrix(cv2.Rodrigues(rotation)[0] if rotation.size == 3 else rotation, translation)
    distortion = np.array(distortion, float).ravel()
    if distortion.size not in (0, 4, 5, 8, 12, 14) or not np.isfinite([*K.flat, *pose.flat, *distortion]).all():
        raise ValueError(f"the numbers of {name} are not those of an OpenCV camera")
    if min(K[0, 0], K[1, 1]) <= 0 or not np.allclose(pose[:3, :3] @ pose[:3, :3].T, np.eye(3), atol=1e-2):
        raise ValueError(f"{name} has no positive focal length, or no rotation")
    if np.linalg.norm(pose[:3, 3]) > FARTHEST_CAMERA:
        raise UserError(f"The calibration puts {name} over {FARTHEST_CAMERA:.0f} m away. Convert it to metres.")
    sides = (int(size[0]), int(size[1])) if min(size) > 0 else None
    return Lens(name, sides, K, distortion if distortion.size else np.zeros(5), pose)


def _ours(path: Path) -> list[Lens]:
    content = read_value(path)
    check_format(path, content["format_version"], FORMAT_VERSION)
    poses = {name: np.array(entry["world_to_camera"]) for name, entry in content["cameras"].items()}
    return [
        _lens(name, entry["size"], entry["K"], entry["distortion"], poses[name][:3, :3], poses[name][:3, 3])
        for name, entry in content["cameras"].items()
    ]


def _pose2sim(path: Path) -> list[Lens]:
    tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    cameras = {key: table for key, table in tables.items() if isinstance(table, dict) and "matrix" in table}
    if any(table.get("fisheye") for table in cameras.values()):
        raise UserError(f"{path} has fisheye cameras, which are not supported. Calibrate them with `mvh calibrate`.")
    keys = "size", "matrix", "distortions", "rotation", "translation"
    return [_lens(str(table.get("name", name)), *(table[key] for key in keys)) for name, table in cameras.items()]


def _easymocap(path: Path) -> list[Lens]:
    entries = read_opencv_yaml(path.with_name("intri.yml")) | read_opencv_yaml(path.with_name("extri.yml"))

    def lens(name: str) -> Lens:
        size = [entries.get(f"{side}_{name}", [0])[0] for side in "WH"]
        distortion = entries.get(f"dist_{name}", entries.get(f"D_{name}", ()))
        rotation = entries[f"R_{name}" if f"R_{name}" in entries else f"Rot_{name}"]
        return _lens(name, size, entries[f"K_{name}"], distortion, rotation, entries[f"T_{name}"])

    return [lens(key[2:]) for key in entries if key.startswith("K_")]


def read_rig(given: str, recordings: Sequence[Recording]) -> list[Lens]:
    """One lens for each video."""
    path = Path(given)
    if path.is_dir():
        path = next(
            (p for p in (path / "calibration.json", path / "intri.yml", *path.glob("*.toml")) if p.is_file()), path
        )
    read = {".json": _ours, ".toml": _pose2sim, ".yml": _easymocap}.get(path.suffix.lower())
    if read is None or not path.is_file() or path.stat().st_size > MAX_BYTES:
        raise UserError(f"calibration={given} is not a calibration. Give calibration.json, intri.yml or a TOML file.")
    with reading(path):
        lenses = read(path)
    order = matched(recordings, [lens.name for lens in lenses], path)
    return [lenses[index].of(recording, path) for index, recording in zip(order, recordings, strict=True)]


def easymocap_files(lenses: Sequence[Lens]) -> dict[str, str]:
    """The text of `intri.yml` and `extri.yml`."""
    intri, extri = (cv2.FileStorage(".yml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY) for _ in range(2))
    for file in (intri, extri):
        file.write("names", [lens.name for lens in lenses])
    for lens in lenses:
        assert lens.size is not None
        rotation = lens.pose[:3, :3].copy()
        for key, value in {"K": lens.K, "dist": lens.distortion[None], "W": lens.size[0], "H": lens.size[1]}.items():
            intri.write(f"{key}_{lens.name}", value)  # type: ignore[call-overload]
        for key, value in {"R": cv2.Rodrigues(rotation)[0], "Rot": rotation, "T": lens.pose[:3, 3:].copy()}.items():
            extri.write(f"{key}_{lens.name}", value)
    return {"intri.yml": intri.releaseAndGetString(), "extri.yml": extri.releaseAndGetString()}
