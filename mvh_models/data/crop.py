"""Upright crops of the person. A crop is a new camera at the same position, so its geometry stays exact."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from mvh_models.data.closeup import MARGIN, MILD_SHRINK
from mvh_models.data.view import View, convex_outline
from mvh_models.errors import DataError
from mvh_models.geometry.batch import map_tensors
from mvh_models.geometry.camera import Camera, intrinsics, look_at, nearest_point
from mvh_models.io.images import to_tensor

PERSON_SIZES = (0.3, 4.0)
"""Metres; a subject outside this range means wrong units or a wrong calibration."""
DEPTH_TOLERANCE = 0.75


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

    @property
    def person_depth(self) -> Float[Tensor, "*views h w"]:
        """0 also where less than half of a pixel is person."""
        return self.depth * (self.mask >= 0.5)


@dataclass(frozen=True)
class Subject:
    """Where the masks of some views place the person."""

    centre: Float[Tensor, "3"]
    outlines: list[Float[Tensor, "_points 3"]]
    """For each view, rays through the convex outline of its mask."""


def outline_rays(view: View) -> Float[Tensor, "points 3"]:
    return view.camera.directions(torch.from_numpy(convex_outline(view.person())) + 0.5)


def locate(views: Sequence[View]) -> Subject:
    """Triangulate the middle of the masks, and check that a person could stand there."""
    outlines, middles = [], []
    for view in views:
        moments = cv2.moments(view.person().view(np.uint8))
        pixels = np.vstack([convex_outline(view.person()), np.array([moments["m10"], moments["m01"]]) / moments["m00"]])
        rays = view.camera.directions(torch.from_numpy(pixels.astype(np.float32) + 0.5))
        outlines.append(rays[:-1])
        middles.append(rays[-1])
    positions, directions = torch.stack([view.camera.position for view in views]), torch.stack(middles)
    centre = nearest_point(positions, directions)
    for view, offset, outline, middle in zip(
        views, (centre - positions).numpy(), outlines, directions.numpy(), strict=True
    ):
        distance, points = float(view.camera.rotation.numpy()[2] @ offset), outline.numpy().T
        size = distance * float(np.square(points[:, None] - points[..., None]).sum(0).max()) ** 0.5
        miss = float(np.linalg.norm(distance * middle - offset))
        if not PERSON_SIZES[0] < size < PERSON_SIZES[1] or miss > 0.35 * size:
            raise DataError(
                f"The masks and cameras of {', '.join(view.name for view in views)} do not agree on one person: they "
                f"give a subject {abs(size):.2f} m across, {distance:.2f} m away, whose rays miss by {miss:.2f} m. "
                "Check the masks, and that the extrinsics are world-to-camera and in metres."
            )
    return Subject(centre, outlines)


def middle_of(views: Sequence[View]) -> Float[Tensor, "3"]:
    """As `locate` finds it, and without the views that cut the person off where two show them whole."""
    whole = [view for view in views if not (view.person()[[0, -1]].any() or view.person()[:, [0, -1]].any())]
    return locate(whole if len(whole) >= 2 else views).centre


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
    cameras: Sequence[Camera], subject: Subject, up: Float[Tensor, "3"], width: int, height: int, zoom: float = 1
) -> list[Camera]:
    """Upright cameras that face the person and hold the whole of each mask, all at one scale in metres."""
    poses, middles, distances, footprint = [], [], [], 0.0
    for camera, outline in zip(cameras, subject.outlines, strict=True):
        position = camera.position
        pose = look_at(position, subject.centre, up)
        rays = outline.numpy() @ pose[:3, :3].numpy().T
        slopes = rays[:, :2] / rays[:, 2:].clip(0.1)
        poses.append(pose)
        middles.append(((slopes.min(0) + slopes.max(0)) / 2).tolist())
        distances.append(float((subject.centre - position).norm()))
        footprint = max(footprint, distances[-1] * float((np.ptp(slopes, axis=0) / (width, height)).max()))
    focals = [distance * zoom / (footprint * MARGIN) for distance in distances]
    return [
        Camera(intrinsics(focal, width / 2 - focal * middle[0], height / 2 - focal * middle[1]), pose, width, height)
        for pose, middle, focal in zip(poses, middles, focals, strict=True)
    ]


def crop(view: View, camera: Camera) -> Crops:
    """What `camera`, which shares the view's position, sees of the person."""
    mask = view.person()
    coverage = mask.view(np.uint8) * np.uint8(255) if view.coverage is None else view.coverage
    left, top, width, height = cv2.boundingRect(coverage)
    box = np.s_[top : top + height, left : left + width]
    cutout = cv2.cvtColor(view.pixels[box], cv2.COLOR_RGB2RGBA)
    cutout[..., 3] = coverage[box]
    cutout = cv2.copyMakeBorder(cv2.cvtColor(cutout, cv2.COLOR_RGBA2mRGBA), 2, 2, 2, 2, cv2.BORDER_CONSTANT)
    cutout, source = _shrunk(cutout, view.camera.window(left - 2, top - 2, width + 4, height + 4), camera)
    rgba = torch.from_numpy(_warp_planes(cutout, source, camera))

    depth: np.ndarray = np.zeros((camera.height, camera.width), np.float32)
    if view.depth is not None:
        # Turning a camera scales z by a factor that is linear in the pixel position.
        size = (camera.width, camera.height)
        a, b, c = (_homography(camera, view.camera)[2]).astype(np.float32)
        stretch = a * np.arange(camera.width, dtype="f") + (b * np.arange(camera.height, dtype="f") + c)[:, None]
        depth = cv2.warpPerspective(view.depth.numpy(), _homography(view.camera, camera), size, flags=cv2.INTER_NEAREST)
        depth = depth / stretch
    return Crops(rgba[:3], rgba[3], torch.from_numpy(depth), camera)


def uncut(view: View, camera: Camera) -> Float[Tensor, "3 h w"]:
    """What `camera`, which shares the view's position, sees of the whole picture, whose edges are drawn out."""
    pixels, source = _shrunk(view.pixels, view.camera, camera)
    size, homography = (camera.width, camera.height), _homography(source, camera)
    return to_tensor(cv2.warpPerspective(pixels, homography, size, borderMode=cv2.BORDER_REPLICATE))


def _shrunk(picture: np.ndarray, source: Camera, target: Camera) -> tuple[np.ndarray, Camera]:
    """Averaged down to about the target's scale, so that warping does not alias."""
    if (shrink := float(target.focal / source.focal)) >= MILD_SHRINK:
        return picture, source
    source = source.resized(max(round(source.width * shrink), 1), max(round(source.height * shrink), 1))
    return cv2.resize(picture, (source.width, source.height), interpolation=cv2.INTER_AREA), source


def _homography(source: Camera, target: Camera) -> np.ndarray:
    """From the source's pixel indices to the target's, for two cameras at one position."""
    to_index = np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]])
    source_matrix, target_matrix = (to_index @ c.K.numpy() @ c.rotation.numpy() for c in (source, target))
    return target_matrix @ np.linalg.inv(source_matrix)


def _warp_planes(picture: np.ndarray, source: Camera, target: Camera) -> np.ndarray:
    """Channels first, in [0, 1]. A standing person fills half a square, so only their rectangle is computed."""
    homography, size = _homography(source, target), (target.width, target.height)
    corners = np.array([(x, y, 1) for x in (0, source.width) for y in (0, source.height)]) @ homography.T
    landed = corners[:, :2] / corners[:, 2:] if corners[:, 2].min() > 0 else np.array([(0, 0), size])
    left, top = np.floor(landed.min(0)).clip(0, size).astype(int).tolist()
    right, bottom = np.ceil(landed.max(0)).clip(0, size).astype(int).tolist()
    planes = np.zeros((picture.shape[2], target.height, target.width), np.float32)
    if right > left and bottom > top:
        shift = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]])
        warped = cv2.warpPerspective(picture, shift @ homography, (right - left, bottom - top), flags=cv2.INTER_LINEAR)
        for plane, channel in zip(planes, cv2.split(warped), strict=True):
            # Twice as fast as NumPy's division, which converts the bytes in a pass of its own.
            cv2.addWeighted(channel, 1 / 255, channel, 0, 0, plane[top:bottom, left:right], cv2.CV_32F)
    return planes
