"""EasyMocap's layout, for a rig of your own: `images/CAMERA/`, `mask/CAMERA/`, `intri.yml` and `extri.yml`."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from mvh_models.body.model import BodyParams
from mvh_models.data.calibration import HALF_PIXEL, is_off_centre, pose_matrix, rescaled, same_shape, snapped_to_axis
from mvh_models.data.capture import first_file
from mvh_models.data.detections import Detection, read_detection
from mvh_models.data.fits import read_easymocap_fit, read_keypoints, read_smplx_fit
from mvh_models.data.layouts.labelled import Labelled
from mvh_models.errors import DataError, UserError
from mvh_models.io.opencv_yaml import read_opencv_yaml

FARTHEST_CAMERA = 100.0


class EasyMocap(Labelled):
    @staticmethod
    def recognises(folder: Path) -> bool:
        return (folder / "images").is_dir() and bool(first_file(folder / "intri.yml", folder / "extri.yml"))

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
        if f"R_{camera}" in self._calibration["extri.yml"]:
            rotation = self._entry("extri.yml", f"R_{camera}", 3, 9)
        else:
            rotation = self._entry("extri.yml", f"Rot_{camera}", 9)
        translation = self._entry("extri.yml", f"T_{camera}", 3)
        if (distance := np.linalg.norm(translation)) > FARTHEST_CAMERA:
            raise UserError(
                f"{self.folder / 'extri.yml'} puts {camera} {distance:.0f} m from the origin. "
                "T must be in metres; divide millimetres by 1000."
            )
        return pose_matrix(cv2.Rodrigues(rotation)[0] if rotation.size == 3 else rotation, translation)

    def _intrinsics(self, camera: str, width: int, height: int) -> np.ndarray:
        K = self._entry("intri.yml", f"K_{camera}", 9).reshape(3, 3) + HALF_PIXEL
        sides = [self._calibration["intri.yml"].get(f"{side}_{camera}", np.zeros(1))[0] for side in "WH"]
        if min(sides) > 0:
            if not same_shape((width, height), sides, tolerance=0.005):
                raise DataError(
                    f"The pictures of {camera} are {width}x{height}, but {self.folder / 'intri.yml'} was made for "
                    f"{sides[0]:.0f}x{sides[1]:.0f}. Turn the pictures, or correct W_{camera} and H_{camera}."
                )
            return rescaled(K, sides, width, height)
        if is_off_centre(K, width, height):
            raise DataError(
                f"K_{camera} in {self.folder / 'intri.yml'} is centred far from the middle of its {width}x{height} "
                f"pictures. Add W_{camera} and H_{camera}, the size at which the camera was calibrated."
            )
        return K

    def _distortion(self, camera: str) -> Sequence[float]:
        keys = [key for key in (f"dist_{camera}", f"D_{camera}") if key in self._calibration["intri.yml"]]
        return self._entry("intri.yml", keys[0], 0, 4, 5, 8, 12, 14).tolist() if keys else ()

    def _world_up(self) -> Float[Tensor, "3"]:
        return torch.tensor(up, device="cpu") if (up := self._labels.up) else snapped_to_axis(super()._world_up())

    def _depth_folder(self) -> Path | None:
        if self.options.depth:
            return super()._depth_folder()
        return self.folder / "depths" if any(self.folder.glob("depths/*/*.exr")) else None

    def _normals_folder(self) -> Path | None:
        return folder if (folder := self.folder / "normals").is_dir() else None

    def _detection(self, frame: str, camera: str) -> Detection | None:
        return read_detection(first_file(self.folder / "annots" / camera / f"{frame}.json"))

    def _result(self, kind: str, frame: str) -> Path | None:
        return first_file(*(self.folder / parent / kind / f"{frame}.json" for parent in ("", "output")))

    def keypoints3d(self, frame: str) -> Float[Tensor, "25 4"] | None:
        return read_keypoints(self._result("keypoints3d", frame))

    def body(self, frame: str) -> BodyParams | None:
        if path := first_file(self.folder / "smplx_params" / f"{frame}.npz"):
            return read_smplx_fit(path, "smplx")
        return read_easymocap_fit(self._result("smpl", frame))
