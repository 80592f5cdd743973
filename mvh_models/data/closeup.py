"""Close-ups: the rectangle of a picture that holds the person, with no more pixels than a crop will use."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, UInt8

from mvh_models.data.view import View, convex_outline
from mvh_models.geometry.camera import Camera
from mvh_models.io.images import JPEG_REDUCTIONS, Picture

MARGIN = 1.04
"""A crop is this much larger than the person in it."""
MILD_SHRINK = 0.8
"""Down to this scale interpolation needs no averaging first to keep fine fabric from aliasing."""
MILD_STRETCH = 1.1
"""A crop may enlarge a close-up this much, where that lets the JPEG be decoded at half the size."""
SAME_SURFACE = 0.004
"""Neighbouring depths within this share of each other are interpolated."""


@dataclass(frozen=True)
class Closeup:
    stored_size: tuple[int, ...]
    """Width and height of the whole picture."""
    window: tuple[int, ...]
    """Left, top, width and height of the part of it that is shown."""
    pixels: UInt8[np.ndarray, "h w 3"]
    coverage: UInt8[np.ndarray, "h w"]
    depth: Float[np.ndarray, "h w"] | None

    def view(self, name: str, camera: Camera) -> View:
        """`camera` is that of the whole picture."""
        height, width = self.coverage.shape
        mask = torch.from_numpy(person_in(self.coverage))
        depth = None if self.depth is None else torch.from_numpy(self.depth)
        return View(name, self.pixels, camera.window(*self.window).resized(width, height), mask, depth, self.coverage)


def person_in(coverage: UInt8[np.ndarray, "h w"]) -> Bool[np.ndarray, "h w"]:
    return coverage >= 128


def _widened(start: int, length: int, step: int, limit: int) -> tuple[int, int]:
    """The start and length of a range grown to multiples of `step`, as far as `limit` has them."""
    end = min(-(-(start + length) // step), limit // step) * step
    start = min(start // step * step, end - step)
    return start, end - start


def _shrunk_depth(depth: Float[np.ndarray, "h w"], size: tuple[int, int]) -> Float[np.ndarray, "rows columns"]:
    nearest = cv2.resize(depth, size, interpolation=cv2.INTER_NEAREST_EXACT)
    between = cv2.resize(depth, size, interpolation=cv2.INTER_LINEAR)
    return np.where(np.abs(between - nearest) < SAME_SURFACE * nearest, between, nearest)


def close_in(
    picture: Picture, mask: Bool[np.ndarray, "h w"], depth: Float[np.ndarray, "h w"] | None, size: int
) -> Closeup:
    """For crops whose longer side is `size`. A person of about that size, or smaller, keeps every pixel."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    extent = int(np.ptp(convex_outline(mask[top : top + height, left : left + width]), axis=0).max()) + 1
    scale = size / MARGIN / extent
    reduction = max(
        (step for step in JPEG_REDUCTIONS if step * scale <= MILD_STRETCH and step <= min(mask.shape)), default=1
    )
    left, width = _widened(left, width, reduction, mask.shape[1])
    top, height = _widened(top, height, reduction, mask.shape[0])
    box = np.s_[top : top + height, left : left + width]

    pixels: np.ndarray = picture.region(left, top, width, height, reduction)
    coverage: np.ndarray = mask[box].view(np.uint8) * np.uint8(255)
    shape = (width // reduction, height // reduction)
    coverage = cv2.resize(coverage, shape, interpolation=cv2.INTER_AREA)
    if scale * reduction < MILD_SHRINK:
        shape = (max(round(width * scale), 1), max(round(height * scale), 1))
        pixels, coverage = (cv2.resize(array, shape, interpolation=cv2.INTER_AREA) for array in (pixels, coverage))
    if depth is not None:
        depth = _shrunk_depth(depth[box] * mask[box], shape) * person_in(coverage)
    return Closeup(picture.size, (left, top, width, height), pixels, coverage, depth)
