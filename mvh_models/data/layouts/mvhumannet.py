"""The first release of MVHumanNet, from either rig."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from torch import Tensor

from mvh_models.body.model import BodyParams
from mvh_models.data.calibration import HALF_PIXEL, axis_vector, pose_matrix, rescaled, same_shape
from mvh_models.data.capture import first_file
from mvh_models.data.detections import Detection, read_detection
from mvh_models.data.fits import read_easymocap_fit, read_keypoints, read_matrix_fit
from mvh_models.data.layouts.labelled import Labelled
from mvh_models.errors import DataError
from mvh_models.io.arrays import read_value, reading

CALIBRATED_SIZES = ((4096, 3000), (2448, 2048))
"""Of the two rigs. The files do not state theirs, and pictures are stored at about half of it."""


class MVHumanNet(Labelled):
    masks = ("fmask_lr", "fmask")
    picture_tail, mask_tail = "_img", "_img_fmask"

    @cached_property
    def images(self) -> str:  # type: ignore[override]
        return "images_lr" if (self.folder / "images_lr").is_dir() else "images"

    @staticmethod
    def recognises(folder: Path) -> bool:
        return (folder / "camera_extrinsics.json").is_file() or (folder / "images_lr").is_dir()

    @cached_property
    def _extrinsics(self) -> dict[str, Any]:
        """Keys are like `1_CC32871A059.png` and `0_0_22327091.png`."""
        with reading(path := self.folder / "camera_extrinsics.json"):
            return {Path(key).stem.rpartition("_")[2]: entry for key, entry in read_value(path).items()}

    @cached_property
    def _to_metres(self) -> float:
        """Translations are in millimetres of a calibration board of the wrong size."""
        with reading(path := self.folder / "camera_scale.pkl"):
            return float(read_value(path)) / 1000

    @cached_property
    def _K(self) -> np.ndarray:
        with reading(path := self.folder / "camera_intrinsics.json"):
            return np.reshape(read_value(path)["intrinsics"], (3, 3)) + HALF_PIXEL

    @cached_property
    def _calibrated_size(self) -> tuple[int, int]:
        return min(CALIBRATED_SIZES, key=lambda size: np.abs(2 * self._K[:2, 2] - size).sum())

    def _pose(self, camera: str) -> np.ndarray:
        with reading(self.folder / "camera_extrinsics.json"):
            entry = self._extrinsics[camera]
            return pose_matrix(entry["rotation"], entry["translation"], self._to_metres)

    def _intrinsics(self, camera: str, width: int, height: int) -> np.ndarray:
        calibrated = self._calibrated_size
        if not same_shape((width, height), calibrated):
            raise DataError(
                f"The pictures of {camera} in {self.folder} are {width}x{height}, not the shape of the calibrated "
                f"{calibrated[0]}x{calibrated[1]}. Use the pictures as released."
            )
        return rescaled(self._K, calibrated, width, height)

    def _depth_folder(self) -> Path | None:
        """Only when named: MVHumanNet++'s, which may lie beside it, is for other crops of the same outfits."""
        return super()._depth_folder() if self.options.depth else None

    def _world_up(self) -> Float[Tensor, "3"]:
        return axis_vector("-z")

    def _detection(self, frame: str, camera: str) -> Detection | None:
        """Both kinds of file count pixels at the calibrated size."""
        files = (f"annots/{camera}/{frame}_img.json", f"openpose/{camera}/{frame}_img_keypoints.json")
        found = (read_detection(first_file(self.folder / name)) for name in files)
        return next((Detection(each.points, self._calibrated_size) for each in found if each), None)

    def _annotation(self, folder: str, frame: str, suffix: str) -> Path | None:
        """Pictures count every fifth raw frame from 5, and annotations count from 0."""
        return first_file(self.folder / folder / f"{int(frame) // 5 - 1:06d}{suffix}") if frame.isdigit() else None

    def keypoints3d(self, frame: str) -> Float[Tensor, "25 4"] | None:
        return read_keypoints(self._annotation("smplx/keypoints3d", frame, ".json"))

    def body(self, frame: str, model: str = "smplx") -> BodyParams | None:
        """This release has both kinds of fit; ask for `smpl` to get the other."""
        if model == "smpl":
            return read_matrix_fit(self._annotation("smpl_param", frame, ".pkl"))
        return read_easymocap_fit(self._annotation("smplx/smpl", frame, ".json"))
