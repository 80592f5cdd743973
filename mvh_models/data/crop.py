"""Upright crops of the person. A crop is a new camera at the same position, so its geometry stays exact."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from mvh_models.data.capture import View
from mvh_models.errors import DataError
from mvh_models.geometry.batch import map_tensors
from mvh_models.geometry.camera import Camera, intrinsics, look_at, nearest_point

MARGIN = 1.04
PERSON_SIZES = (0.3, 4.0)
"""Metres; a subject outside this range means wrong units or a wrong calibration."""
DEPTH_TOLERANCE = 0.75
SPECK = 0.02
"""Islands below this share of the largest part of a mask do not widen the crop."""


@dataclass(frozen=True)
class Crops:
    image: Float[Tensor, "*views 3 h w"]
    """The person over black."""
    mask: Float[Tensor, "*views h w"]
    """The share of each pixel that is person."""
    depth: Float[Tensor, "*views h w"]
    """The crop camera's z; 0 off the person and where unknown."""
    camera: Camera

    def __getitem__(self, index: Any) -> "Crops":
        return map_tensors(self, lambda tensor: tensor[index])


@dataclass(frozen=True)
class Subject:
    """Where the masks of some views place the person."""

    centre: Float[Tensor, "3"]
    outlines: list[Float[Tensor, "_points 3"]]
    """For each view, rays through the convex outline of its mask."""


def outline_rays(view: View) -> Float[Tensor, "points 3"]:
    parts = cv2.findContours(view.person().view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    areas = [cv2.contourArea(part) for part in parts]
    hull = cv2.convexHull(np.concatenate([p for p, a in zip(parts, areas, strict=True) if a >= SPECK * max(areas)]))
    return view.camera.directions(torch.from_numpy(hull.reshape(-1, 2)) + 0.5)


def locate(views: Sequence[View]) -> Subject:
    """Triangulate the middle of the masks, and check that a person could stand there."""
    outlines = [outline_rays(view) for view in views]
    middles = []
    for view in views:
        moments = cv2.moments(view.person().view(np.uint8))
        middle = torch.tensor([[moments["m10"], moments["m01"]]], device="cpu") / moments["m00"] + 0.5
        middles.append(view.camera.directions(middle)[0])
    centre = nearest_point(torch.stack([view.camera.position for view in views]), torch.stack(middles))
    for view, outline, middle in zip(views, outlines, middles, strict=True):
        distance = float(view.camera.depth_of(centre))
        size = distance * float((outline[:, None] - outline).norm(dim=-1).max())
        miss = float((view.camera.position + distance * middle - centre).norm())
        if not PERSON_SIZES[0] < size < PERSON_SIZES[1] or miss > 0.35 * size:
            raise DataError(
                f"The masks and cameras of {', '.join(view.name for view in views)} do not agree on one person: they "
                f"give a subject {abs(size):.2f} m across, {distance:.2f} m away, whose rays miss by {miss:.2f} m. "
                "Check the masks, and that the extrinsics are world-to-camera and in metres."
            )
    return Subject(centre, outlines)


def check_depth(view: View, subject: Subject) -> None:
    """Depth maps come from other tools, in units that datasets do not always state."""
    known = np.zeros(0) if view.depth is None else view.depth.numpy()[::3, ::3]
    if known.any():
        found, expected = float(np.median(known[known > 0])), float(view.camera.depth_of(subject.centre))
        if abs(found - expected) > DEPTH_TOLERANCE:
            raise DataError(
                f"The depth map of {view.name} puts the person at {found:.3g}, and the cameras at {expected:.3g} m. "
                "Depth must be camera z in metres; data.depth=none does without it."
            )


def frame_person(
    views: Sequence[View], subject: Subject, up: Float[Tensor, "3"], width: int, height: int, zoom: float = 1
) -> list[Camera]:
    """Upright cameras that face the person and hold the whole of each mask, all at one scale in metres."""
    poses, middles, distances, footprint = [], [], [], 0.0
    for view, outline in zip(views, subject.outlines, strict=True):
        pose = look_at(view.camera.position, subject.centre, up)
        rays = outline.numpy() @ pose[:3, :3].numpy().T
        slopes = rays[:, :2] / rays[:, 2:].clip(0.1)
        poses.append(pose)
        middles.append(((slopes.min(0) + slopes.max(0)) / 2).tolist())
        distances.append(float((subject.centre - view.camera.position).norm()))
        footprint = max(footprint, distances[-1] * float((np.ptp(slopes, axis=0) / (width, height)).max()))
    focals = [distance * zoom / (footprint * MARGIN) for distance in distances]
    return [
        Camera(intrinsics(focal, width / 2 - focal * middle[0], height / 2 - focal * middle[1]), pose, width, height)
        for pose, middle, focal in zip(poses, middles, focals, strict=True)
    ]


def crop(view: View, camera: Camera) -> Crops:
    """What `camera`, which shares the view's position, sees of the person."""
    mask = view.person().view(np.uint8)
    left, top, width, height = cv2.boundingRect(mask)
    box = np.s_[top : top + height, left : left + width]
    cutout = np.pad(cv2.cvtColor(view.pixels[box], cv2.COLOR_RGB2RGBA) * mask[box][..., None], ((2, 2), (2, 2), (0, 0)))
    source = view.camera.window(left - 2, top - 2, width + 4, height + 4)
    shrink = float(camera.focal / source.focal)
    if shrink < 0.8:  # Averaging first keeps fine fabric from aliasing.
        source = source.resized(max(round(source.width * shrink), 1), max(round(source.height * shrink), 1))
        cutout = cv2.resize(cutout, (source.width, source.height), interpolation=cv2.INTER_AREA)
    rgba = torch.from_numpy(_warp(cutout, source, camera, cv2.INTER_LINEAR)).permute(2, 0, 1).contiguous() / 255

    depth = np.zeros((camera.height, camera.width), np.float32)
    if view.depth is not None:
        # Turning a camera scales z by a factor that is linear in the pixel position.
        a, b, c = (_homography(camera, view.camera)[2]).astype(np.float32)
        stretch = a * np.arange(camera.width, dtype="f") + (b * np.arange(camera.height, dtype="f") + c)[:, None]
        depth = _warp(view.depth.numpy(), view.camera, camera, cv2.INTER_NEAREST) / stretch
    return Crops(rgba[:3], rgba[3], torch.from_numpy(depth), camera)


def _homography(source: Camera, target: Camera) -> np.ndarray:
    """From the source's pixel indices to the target's, for two cameras at one position."""
    to_index = np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]])
    source_matrix, target_matrix = (to_index @ c.K.numpy() @ c.rotation.numpy() for c in (source, target))
    return target_matrix @ np.linalg.inv(source_matrix)


def _warp(picture: np.ndarray, source: Camera, target: Camera, interpolation: int) -> np.ndarray:
    return cv2.warpPerspective(picture, _homography(source, target), (target.width, target.height), flags=interpolation)
