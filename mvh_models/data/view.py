"""One picture with its camera, mask and depth."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int, UInt8
from torch import Tensor

from mvh_models.errors import DataError
from mvh_models.geometry.camera import Camera
from mvh_models.io.images import to_tensor

SPECK = 0.02
"""Islands below this share of the largest part of a mask do not widen the crop."""


@dataclass(frozen=True)
class View:
    """Free of lens distortion: the whole picture at its stored size, or a close-up of the person."""

    name: str
    pixels: UInt8[np.ndarray, "h w 3"]
    camera: Camera
    mask: Bool[Tensor, "h w"] | None
    depth: Float[Tensor, "h w"] | None
    """Camera z in metres; 0 off the person."""
    coverage: UInt8[np.ndarray, "h w"] | None = None
    """In a close-up, how much of each pixel is person, out of 255."""

    @cached_property
    def image(self) -> Float[Tensor, "3 h w"]:
        return to_tensor(self.pixels)

    def person(self) -> Bool[np.ndarray, "h w"]:
        """The mask, for work that cannot go on without one."""
        return required_mask(None if self.mask is None else self.mask.cpu().numpy(), self.name)


def required_mask(mask: Bool[np.ndarray, "h w"] | None, name: str) -> Bool[np.ndarray, "h w"]:
    if mask is None:
        raise DataError(f"{name} has no mask. Add one with the picture's name under masks/CAMERA/.")
    if not mask.any():
        raise DataError(f"The mask of {name} is empty. Choose another view, or repair the mask.")
    return mask


def convex_outline(mask: Bool[np.ndarray, "h w"]) -> Int[np.ndarray, "points 2"]:
    """Columns and rows of the hull of a mask without its specks."""
    parts = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    areas = [cv2.contourArea(part) for part in parts]
    least = SPECK * max(areas)
    kept = [part for part, area in zip(parts, areas, strict=True) if area >= least]
    return cv2.convexHull(np.concatenate(kept)).reshape(-1, 2)
