"""ZJU-MoCap as Neural Body distributes it: `annots.npy` lists the cameras and every picture."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from torch import Tensor

from mvh_models.body.model import BodyParams
from mvh_models.data.calibration import HALF_PIXEL, is_off_centre, pose_matrix, snapped_to_axis
from mvh_models.data.capture import Capture, first_file
from mvh_models.data.fits import read_easymocap_fit
from mvh_models.errors import DataError
from mvh_models.io.arrays import read_value, reading


def _frame_of(picture: Path) -> str:
    """Most stems are the frame; those of sequences 313 and 315 are like `CoreView_313_Camera_(1)_0001_2019-…`."""
    return picture.stem.split("_")[4] if "_" in picture.stem else picture.stem


class ZJUMoCap(Capture):
    @staticmethod
    def recognises(folder: Path) -> bool:
        return (folder / "annots.npy").is_file()

    @cached_property
    def _index(self) -> tuple[dict[str, dict[str, Any]], dict[tuple[str, str], Path]]:
        """Each camera's calibration, and the picture of each frame and camera."""
        with reading(path := self.folder / "annots.npy"):
            annots = read_value(path)
            rows = [[Path(name) for name in row["ims"]] for row in annots["ims"]]
            if any(name.is_absolute() or ".." in name.parts for row in rows for name in row):
                raise ValueError("it lists pictures outside its own folder")
            names = [picture.parent.name for picture in rows[0]]
            cameras = {name: {k: np.array(annots["cams"][k][i]) for k in "KDRT"} for i, name in enumerate(names)}
            return cameras, {(_frame_of(row[0]), name): p for row in rows for name, p in zip(names, row, strict=True)}

    @cached_property
    def cameras(self) -> Sequence[str]:
        return tuple(self._index[0])

    @cached_property
    def frames(self) -> Sequence[str]:
        return tuple(dict.fromkeys(frame for frame, _ in self._index[1]))

    def image_file(self, frame: str, camera: str) -> Path | None:
        picture = self._index[1].get((frame, camera))
        return picture and first_file(self.folder / picture)

    def mask_file(self, frame: str, camera: str) -> Path | None:
        picture = self._index[1][frame, camera].with_suffix(".png")
        return first_file(self.folder / "mask_cihp" / picture, self.folder / "mask" / picture)

    def _pose(self, camera: str) -> np.ndarray:
        return pose_matrix(self._index[0][camera]["R"], self._index[0][camera]["T"], to_metres=0.001)

    def _intrinsics(self, camera: str, width: int, height: int) -> np.ndarray:
        K = self._index[0][camera]["K"] + HALF_PIXEL
        if is_off_centre(K, width, height):
            raise DataError(
                f"The {width}x{height} pictures of {camera} in {self.folder} are not of the calibrated size."
            )
        return K

    def _distortion(self, camera: str) -> Sequence[float]:
        return self._index[0][camera]["D"].ravel().tolist()

    def _world_up(self) -> Float[Tensor, "3"]:
        return snapped_to_axis(super()._world_up())

    def body(self, frame: str) -> BodyParams | None:
        files = (self.folder / name / f"{int(frame)}.npy" for name in ("new_params", "params"))
        return read_easymocap_fit(first_file(*files))
