"""MVHumanNet++: `main_data/{train,test}/ID/`, with depth in a tree beside it."""

from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from mvh_models.body.model import BodyParams
from mvh_models.data.capture import Capture
from mvh_models.errors import DataError
from mvh_models.io.arrays import read_arrays

_BODY_KEYS = ("betas", "global_orient", "body_pose", "transl")
# The stored eye poses are implausible, so they are left out.
_OPTIONAL_BODY_KEYS = ("left_hand_pose", "right_hand_pose", "jaw_pose", "expression")


class MVHumanNetPP(Capture):
    def __init__(self, folder: Path, up: Float[Tensor, "3"] | None = None, depth: Path | None = None) -> None:
        super().__init__(folder, up)
        self.split = folder.parent.name if folder.parent.name in ("train", "test") else None
        trees = [depth, depth / "absdepth"] if depth else [parent / "absdepth" for parent in folder.parents[:3]]
        candidates = (tree / self.name / inner for tree in reversed(trees) for inner in ("depths", ""))
        self.depth_folder = next((path for path in candidates if path.is_dir()), None)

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
        if max(abs(K[0, 2] / width - 0.5), abs(K[1, 2] / height - 0.5)) > 0.2:
            raise DataError(
                f"The pictures of {camera} in {self.folder} are {width}x{height}, but camera.npz has its centre at "
                f"({K[0, 2]:.0f}, {K[1, 2]:.0f}). If they were resized, scale `intrinsic` with them."
            )
        return K

    def _world_up(self) -> Float[Tensor, "3"]:
        return torch.tensor([0.0, 0.0, -1.0], device="cpu")

    def body(self, frame: str) -> BodyParams | None:
        """None where the fit is missing or failed, which the dataset marks with NaN."""
        files = (self.folder / name / f"{frame}.npz" for name in ("smplx_params_new", "smplx_params"))
        if (path := next((path for path in files if path.is_file()), None)) is None:
            return None
        arrays = read_arrays(path)
        if missing := [key for key in _BODY_KEYS if key not in arrays]:
            raise DataError(f"{path} lacks {', '.join(missing)}. Restore it from its source.")
        keys = [key for key in _BODY_KEYS + _OPTIONAL_BODY_KEYS if key in arrays]
        values = {key: torch.tensor(arrays[key], dtype=torch.float32).reshape(1, -1) for key in keys}
        if not all(value.isfinite().all() for value in values.values()):
            return None
        return BodyParams(str(arrays.get("body_model", "smplx")), **values)
