"""HuMMan-Recon: sequences `pPERSON_aACTION/` from ten Kinects, whose depth comes from cameras of its own."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mvh_models.body.model import BodyParams
from mvh_models.data.calibration import HALF_PIXEL, pose_matrix
from mvh_models.data.capture import Capture, first_file
from mvh_models.data.fits import read_smplx_fit
from mvh_models.geometry.camera import Camera
from mvh_models.geometry.mesh import Mesh
from mvh_models.io.arrays import read_value, reading
from mvh_models.io.images import read_integers

LARGEST_STEP = 0.05
"""Metres between neighbouring depths beyond which they belong to different surfaces."""


def _surface(depth: torch.Tensor, camera: Camera) -> Mesh:
    """Two triangles between every four neighbouring pixels of one surface."""
    index = torch.arange(depth.numel(), device="cpu").view_as(depth)
    corners = torch.stack([index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]], -1).view(-1, 4)
    low, high = depth.flatten()[corners].aminmax(dim=1)
    quads = corners[(low > 0) & (high - low < LARGEST_STEP)]
    vertices = camera.unproject(camera.pixel_centres(index.flatten()), depth.flatten())
    return Mesh(vertices, torch.cat([quads[:, [0, 1, 2]], quads[:, [0, 2, 3]]]))


class HuMMan(Capture):
    """Its world is the first colour camera, so up lies along no axis."""

    images = "kinect_color"
    masks = ("kinect_mask_manual", "kinect_mask")

    @staticmethod
    def recognises(folder: Path) -> bool:
        return (folder / "kinect_color").is_dir()

    @cached_property
    def _calibration(self) -> Any:
        return read_value(self.folder / "cameras.json")

    def _sensor(self, camera: str, kind: str) -> tuple[np.ndarray, np.ndarray]:
        with reading(self.folder / "cameras.json"):
            entry = self._calibration[camera.replace("kinect", f"kinect_{kind}")]
            return np.reshape(entry["K"], (3, 3)) + HALF_PIXEL, pose_matrix(entry["R"], entry["T"])

    def _pose(self, camera: str) -> np.ndarray:
        return self._sensor(camera, "color")[1]

    def _intrinsics(self, camera: str, width: int, height: int) -> np.ndarray:
        return self._sensor(camera, "color")[0]

    def _person(self) -> str:
        return self.folder.name.partition("_")[0]

    def _depth_folder(self) -> Path | None:
        return folder if (folder := self.folder / "kinect_depth").is_dir() else None

    def _depth_inputs(self) -> Sequence[Path]:
        return [self.folder / "cameras.json"]

    def _depth(self, path: Path, name: str, camera: Camera) -> np.ndarray:
        from mvh_models.render.mesh import rasterize  # Numba is slow to import, and other layouts do without.

        depth = torch.from_numpy(read_integers(path) / 1000)
        K, pose = (torch.from_numpy(matrix).float() for matrix in self._sensor(name, "depth"))
        fragments = rasterize(_surface(depth, Camera(K, pose, depth.shape[1], depth.shape[0])), camera)
        return fragments.image(fragments.depth).numpy()

    def body(self, frame: str) -> BodyParams | None:
        return read_smplx_fit(first_file(self.folder / "smpl_params" / f"{frame}.npz"), "smpl")
