"""EasyMocap's layout, for a rig of your own: `images/CAMERA/`, `mask/CAMERA/`, `intri.yml` and `extri.yml`."""

import json
from functools import cached_property, lru_cache
from pathlib import Path

import cv2
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from mvh_models.data.capture import Capture
from mvh_models.errors import DataError, UserError
from mvh_models.io.opencv_yaml import read_opencv_yaml

HALF_PIXEL = np.array([[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]])
"""OpenCV's calibrations put pixel centres at whole numbers."""
FARTHEST_CAMERA = 100.0


@lru_cache(maxsize=32)
def _undistortion(K: tuple[float, ...], distortion: tuple[float, ...], size: tuple[int, int]) -> np.ndarray:
    matrix = np.reshape(K, (3, 3))
    return cv2.initUndistortRectifyMap(matrix, np.array(distortion), np.eye(3), matrix, size, cv2.CV_32FC2)[0]


class EasyMocap(Capture):
    @staticmethod
    def recognises(folder: Path) -> bool:
        return (folder / "intri.yml").is_file() or (folder / "extri.yml").is_file()

    @cached_property
    def _calibration(self) -> dict[str, dict[str, np.ndarray]]:
        return {name: read_opencv_yaml(self.folder / name) for name in ("intri.yml", "extri.yml")}

    def _entry(self, file: str, key: str, *sizes: int) -> np.ndarray:
        value = self._calibration[file].get(key)
        if value is None or value.size not in sizes:
            raise UserError(
                f"{self.folder / file} needs {key} with {' or '.join(map(str, sizes))} numbers. "
                "Every folder under images/ must be calibrated under its own name."
            )
        return value

    def _pose(self, camera: str) -> np.ndarray:
        pose = np.eye(4)
        if f"R_{camera}" in self._calibration["extri.yml"]:
            rotation = self._entry("extri.yml", f"R_{camera}", 3, 9)
        else:
            rotation = self._entry("extri.yml", f"Rot_{camera}", 9)
        pose[:3, :3] = cv2.Rodrigues(rotation)[0] if rotation.size == 3 else rotation.reshape(3, 3)
        pose[:3, 3] = self._entry("extri.yml", f"T_{camera}", 3)
        if (distance := np.linalg.norm(pose[:3, 3])) > FARTHEST_CAMERA:
            raise UserError(
                f"{self.folder / 'extri.yml'} puts {camera} {distance:.0f} m from the origin. "
                "T must be in metres; divide millimetres by 1000."
            )
        return pose

    def _intrinsics(self, camera: str, width: int, height: int) -> np.ndarray:
        K = self._entry("intri.yml", f"K_{camera}", 9).reshape(3, 3) + HALF_PIXEL
        sides = [self._calibration["intri.yml"].get(f"{side}_{camera}", np.zeros(1))[0] for side in "WH"]
        if min(sides) > 0:
            factors = np.array([width / sides[0], height / sides[1], 1])
            if abs(factors[0] / factors[1] - 1) > 0.005:
                raise DataError(
                    f"The pictures of {camera} are {width}x{height}, but {self.folder / 'intri.yml'} was made for "
                    f"{sides[0]:.0f}x{sides[1]:.0f}. Turn the pictures, or correct W_{camera} and H_{camera}."
                )
            return K * factors[:, None]
        if max(abs(K[0, 2] / width - 0.5), abs(K[1, 2] / height - 0.5)) > 0.2:
            raise DataError(
                f"K_{camera} in {self.folder / 'intri.yml'} is centred far from the middle of its {width}x{height} "
                f"pictures. Add W_{camera} and H_{camera}, the size at which the camera was calibrated."
            )
        return K

    def _undistort(self, camera: str, picture: np.ndarray, smooth: bool) -> np.ndarray:
        keys = [key for key in (f"dist_{camera}", f"D_{camera}") if key in self._calibration["intri.yml"]]
        if not keys or not (distortion := self._entry("intri.yml", keys[0], 0, 4, 5, 8, 12, 14)).any():
            return picture
        height, width = picture.shape[:2]
        K = self._intrinsics(camera, width, height) - HALF_PIXEL
        positions = _undistortion(tuple(K.flat), tuple(distortion), (width, height))
        return cv2.remap(picture, positions, None, cv2.INTER_LINEAR if smooth else cv2.INTER_NEAREST)

    def _world_up(self) -> Float[Tensor, "3"]:
        """The mean of the pictures' up directions, or the world axis that it lies near."""
        mean = -self.poses[:, 1, :3].mean(0)
        if mean.norm() < 0.5:
            raise UserError(
                f"The cameras of {self.folder} do not agree on which way is up. "
                "Name the world's up axis with data.up=z (up=z for inference)."
            )
        up = normalize(mean, dim=0)
        near_axis = up.abs() > np.cos(np.radians(30))
        return up.sign() * near_axis if near_axis.any() else up

    def keypoints3d(self, frame: str) -> Float[Tensor, "25 4"] | None:
        files = (self.folder / name / f"{frame}.json" for name in ("keypoints3d", "output/keypoints3d"))
        if (path := next((path for path in files if path.is_file()), None)) is None:
            return None
        try:
            people = json.loads(path.read_bytes())
            return torch.tensor(people[0]["keypoints3d"][:25], dtype=torch.float32).view(25, 4) if people else None
        except (ValueError, LookupError, TypeError, RuntimeError) as error:
            raise DataError(f"{path} is not a list of people with 25 or more `keypoints3d` rows: {error}") from error
