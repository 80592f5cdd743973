"""Layouts with MVHumanNet++'s kind of depth and normal maps, and with our `labels.json`."""

from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from mvh_models.data import sidecar
from mvh_models.data.capture import Capture, Place, find_picture, first_file, fitted_to, retried
from mvh_models.geometry.camera import Camera
from mvh_models.io.images import read_depth, read_image

SHORTEST_NORMAL = 0.5
"""The background is grey, which decodes to about zero."""


class Labelled(Capture):
    def _side_folder(self, given: Place, tree: str, inner: str, suffix: str) -> Path | None:
        """`TREE/ID/INNER`, or `TREE/ID` in copies without that level."""
        roots = [given / tree, given] if isinstance(given, Path) else self.trees_beside(tree)
        candidates = (root / self.folder.name / level for root in roots for level in (inner, ""))
        return next((path for path in candidates if path.is_dir() and any(path.glob(f"*/*{suffix}"))), None)

    def _depth_folder(self) -> Path | None:
        return self._side_folder(self.options.depth, "absdepth", "depths", ".exr")

    def _depth_file(self, folder: Path, frame: str, camera: str) -> Path | None:
        return first_file(folder / camera / f"{frame}.exr")

    def _depth(self, path: Path, name: str, camera: Camera) -> np.ndarray:
        return fitted_to(read_depth(path), camera, path)

    def normals(self, frame: str, camera: str) -> Float[Tensor, "3 h w"] | None:
        return retried(partial(self._read_normals, frame, camera))

    def _read_normals(self, frame: str, name: str) -> Float[Tensor, "3 h w"] | None:
        if not (path := self.normals_folder and find_picture(self.normals_folder / name, frame)):
            return None
        _, camera, mask = self._open(frame, name)
        stored = fitted_to(read_image(path), camera, path).transpose(2, 0, 1).astype(np.float32, order="C") / 127.5 - 1
        stored[1:] *= -1  # The files have y up and z towards the camera.
        length = np.linalg.norm(stored, axis=0)
        known = (length > SHORTEST_NORMAL) & (True if mask is None else mask)
        return torch.from_numpy(np.divide(stored, length, out=np.zeros_like(stored), where=known))

    @cached_property
    def _labels(self) -> sidecar.Labels:
        return sidecar.read_labels(self.folder)

    def _person(self) -> str:
        """Splitting asks every outfit, so the labels of its frames are not kept for this."""
        return retried(partial(sidecar.read_labels, self.folder)).person or super()._person()

    def _caption(self) -> str | None:
        return self._labels.caption

    @property
    def attributes(self) -> dict[str, str]:
        return self._labels.attributes

    def action(self, frame: str) -> str | None:
        return self._labels.actions.get(frame)
