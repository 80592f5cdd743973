"""The views of one frame, cut to the person."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import interpolate, normalize, pad

from mvh_models.data.capture import Capture
from mvh_models.data.crop import middle_of
from mvh_models.data.splits import without_depth
from mvh_models.data.view import View
from mvh_models.errors import DataError
from mvh_models.families.surfels.matching import match_views
from mvh_models.families.surfels.settings import SurfelSettings
from mvh_models.geometry.batch import stack
from mvh_models.geometry.camera import Camera

BORDER = 1.08


@dataclass(frozen=True)
class Target:
    image: Float[Tensor, "*views 3 h w"]
    """The person over black."""
    mask: Float[Tensor, "*views h w"]
    within: Float[Tensor, "*views h w"]
    """1 inside the camera's picture."""
    normals: Float[Tensor, "*views 3 h w"]
    """In the world; 0 where unknown."""
    camera: Camera


@dataclass(frozen=True)
class Shown:
    target: Target
    matched: Float[Tensor, "*views h w"]
    """The depth on which the views agree, or 0."""
    background: Float[Tensor, "*views 3"]
    """Random, so that surfels cannot hide in the ground's colour."""


def _target(view: View, normals: Tensor | None, box: np.ndarray, shape: np.ndarray, size: list[int]) -> Target:
    mask, camera = torch.from_numpy(view.person())[None].float(), view.camera
    world = torch.zeros_like(view.image) if normals is None else torch.einsum("ij,ihw->jhw", camera.rotation, normals)
    (left, top), (width, height) = (box[:2] + (box[2:] - shape) // 2).tolist(), shape.tolist()
    layers = torch.cat([view.image * mask, mask, torch.ones_like(mask), world * mask])
    layers = pad(layers, (-left, left + width - camera.width, -top, top + height - camera.height))
    layers = interpolate(layers[None], size[::-1], mode="bilinear", antialias=True)[0]
    window = camera.window(left, top, width, height).resized(*size)
    return Target(layers[:3], layers[3], layers[4], normalize(layers[5:], dim=0), window)


class Subject:
    """Views without a usable mask are left out, and named in `notes`."""

    def __init__(self, capture: Capture, frame: str, cameras: Sequence[str], settings: SurfelSettings) -> None:
        (self.capture,), self.frame = without_depth([capture]), frame
        self.notes: Sequence[str] = ()
        self.views: dict[str, View] = {}
        for name in cameras:
            try:
                (view := self.capture.view(frame, name)).person()
                self.views[name] = view
            except DataError as error:
                self.notes = (*self.notes, f"Left out: {error}")
        if len(self.views) < 2:
            raise DataError(f"Frame {frame} of {capture.folder} needs two views with masks. {' '.join(self.notes[:1])}")
        self.centre = middle_of(list(self.views.values()))
        boxes = np.array([cv2.boundingRect(view.person().view(np.uint8)) for view in self.views.values()])
        shape = (boxes[:, 2:].max(0) * BORDER).astype(int).clip(16)
        sides = (shape * min(settings.size / shape.max(), 1)).round().astype(int).clip(12).tolist()
        self.targets = [
            _target(view, capture.normals(frame, name) if settings.normal_prior else None, box, shape, sides)
            for (name, view), box in zip(self.views.items(), boxes, strict=True)
        ]
        views = stack(self.targets)
        self.matches = match_views(views.image, views.normals, views.mask, views.within, views.camera, self.centre)

    def __len__(self) -> int:
        return len(self.targets)

    def draw(self, index: int, rng: np.random.Generator, stage: str) -> tuple[str, Shown]:
        shown = Shown(self.targets[index], self.matches.depth[index], torch.from_numpy(rng.random(3, "f")))
        return list(self.views.values())[index].name, shown
