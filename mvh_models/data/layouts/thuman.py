"""THuman2.0 as GPS-Gaussian renders it: `{train,val}/{img,mask,depth,parm}/SCAN_PAIR/`.

Each pair has cameras of its own, so each is a capture with the one frame "0".
"""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from jaxtyping import Float
from torch import Tensor

from mvh_models.data.calibration import axis_vector
from mvh_models.data.capture import DEFAULT_OPTIONS, Capture, ReadOptions, find_picture, fitted_to, list_names
from mvh_models.geometry.camera import Camera
from mvh_models.io.arrays import read_value, reading
from mvh_models.io.images import read_integers

INVERSE_DEPTH_UNIT = 2**15


class RenderedTHuman(Capture):
    def __init__(self, folder: Path, options: ReadOptions = DEFAULT_OPTIONS) -> None:
        super().__init__(folder, options)
        self.split = {"train": "train", "val": "test"}.get(folder.parents[1].name)
        self.frames = ("0",)

    @staticmethod
    def recognises(folder: Path) -> bool:
        return folder.parent.name == "img" and (folder.parents[1] / "parm" / folder.name).is_dir()

    def _beside(self, tree: str) -> Path:
        return self.folder.parents[1] / tree / self.folder.name

    @cached_property
    def cameras(self) -> Sequence[str]:
        return tuple(stem for name in list_names(self.folder) if (stem := Path(name).stem).isdigit())

    def image_file(self, frame: str, camera: str) -> Path | None:
        return find_picture(self.folder, camera) if frame == "0" else None

    def mask_file(self, frame: str, camera: str) -> Path | None:
        return find_picture(self._beside("mask"), camera)

    def _pose(self, camera: str) -> np.ndarray:
        with reading(path := self._beside("parm") / f"{camera}_extrinsic.npy"):
            return np.vstack([read_value(path)[:3], [0, 0, 0, 1]])

    def _intrinsics(self, camera: str, width: int, height: int) -> np.ndarray:
        with reading(path := self._beside("parm") / f"{camera}_intrinsic.npy"):
            return read_value(path).reshape(3, 3)

    def _world_up(self) -> Float[Tensor, "3"]:
        return axis_vector("y")

    def _person(self) -> str:
        return self.folder.name.rpartition("_")[0]

    def _depth_folder(self) -> Path | None:
        return folder if (folder := self._beside("depth")).is_dir() else None

    def _depth_file(self, folder: Path, frame: str, camera: str) -> Path | None:
        return find_picture(folder, camera)

    def _depth(self, path: Path, name: str, camera: Camera) -> np.ndarray:
        inverse = fitted_to(read_integers(path), camera, path)
        return np.divide(INVERSE_DEPTH_UNIT, inverse, out=np.zeros_like(inverse), where=inverse > 0)
