"""MVHumanNet++: `main_data/{train,test}/ID/`, with depth and normals in trees beside it."""

from functools import cached_property
from pathlib import Path

import numpy as np
from jaxtyping import Float
from torch import Tensor

from mvh_models.body.model import BodyParams
from mvh_models.data import sidecar
from mvh_models.data.calibration import axis_vector, is_off_centre
from mvh_models.data.capture import first_file
from mvh_models.data.fits import read_smplx_fit
from mvh_models.data.layouts.labelled import Labelled
from mvh_models.errors import DataError
from mvh_models.io.arrays import read_arrays


class MVHumanNetPP(Labelled):
    @staticmethod
    def recognises(folder: Path) -> bool:
        return (folder / "cameras").is_dir() and (folder / "images").is_dir()

    @cached_property
    def _calibration(self) -> dict[str, dict[str, np.ndarray]]:
        calibration = {}
        for camera in self.cameras:
            path = self.folder / "cameras" / camera / "camera.npz"
            arrays = calibration[camera] = read_arrays(path)
            shapes = [np.shape(arrays.get(key, ())) for key in ("intrinsic", "extrinsic")]
            if shapes not in ([(3, 3), (3, 4)], [(3, 3), (4, 4)]):
                raise DataError(f"{path} must hold `intrinsic` (3x3) and `extrinsic` (3x4).")
        return calibration

    def _pose(self, camera: str) -> np.ndarray:
        return np.vstack([self._calibration[camera]["extrinsic"][:3], [0, 0, 0, 1]])

    def _intrinsics(self, camera: str, width: int, height: int) -> np.ndarray:
        K = self._calibration[camera]["intrinsic"].copy()
        if is_off_centre(K, width, height):
            raise DataError(
                f"The pictures of {camera} in {self.folder} are {width}x{height}, but camera.npz has its centre at "
                f"({K[0, 2]:.0f}, {K[1, 2]:.0f}). If they were resized, scale `intrinsic` with them."
            )
        return K

    def _world_up(self) -> Float[Tensor, "3"]:
        return axis_vector("-z")

    def _normals_folder(self) -> Path | None:
        return self._side_folder(self.options.normals, "normal", "normal", ".jpg")

    def keypoints3d(self, frame: str) -> Float[Tensor, "25 4"] | None:
        return sidecar.read_keypoints3d(self.folder, frame)

    def keypoints2d(self, frame: str, camera: str) -> Float[Tensor, "25 3"] | None:
        """From the sidecar alone: the release does not say which picture the pixels of its `openpose/` count in."""
        return sidecar.read_keypoints2d(self.folder, frame, camera)

    def body(self, frame: str) -> BodyParams | None:
        files = (self.folder / name / f"{frame}.npz" for name in ("smplx_params_new", "smplx_params"))
        return read_smplx_fit(first_file(*files), "smplx")
