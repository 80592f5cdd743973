"""Square crops of views all round, with cameras in the frame of a unit cube round the person."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import grid_sample

from mvh_models.data.crop import Crops, Subject, crop
from mvh_models.data.sphere import Sphere
from mvh_models.data.view import View
from mvh_models.geometry.batch import stack
from mvh_models.geometry.camera import Camera, values_at
from mvh_models.geometry.precision import full_precision

HALF_DIAGONAL = 3**0.5 / 2
TRACE = 0.05
"""A finger covers little of a small crop's pixel."""


@dataclass(frozen=True)
class Cube:
    """Its axes are those of the first crop's camera, which so looks along z, as LaRa's published weights expect."""

    centre: Float[Tensor, "*batch 3"]
    side: Float[Tensor, "*batch"]
    axes: Float[Tensor, "*batch 3 3"]
    """Turns the cube's directions into the world's."""

    @full_precision
    def inside(self, camera: Camera) -> Camera:
        pose = camera.world_to_camera.clone()
        pose[..., :3, :3] = camera.rotation @ self.axes
        pose[..., :3, 3] = (camera.rotation @ self.centre + camera.translation) / self.side
        return replace(camera, world_to_camera=pose)


@dataclass(frozen=True)
class Sources:
    pictures: Float[Tensor, "*batch views 3 h w"]
    """On white."""
    coverage: Float[Tensor, "*batch views h w"]
    clearance: Float[Tensor, "*batch views h w"]
    """Pixels from the person, or from what the picture does not show; negative inside."""
    camera: Camera
    """In the cube's frame."""
    cube: Cube

    def gaps(self, points: Float[Tensor, "n 3"], overruled: int = 0) -> Float[Tensor, "n"]:
        """About how far points of the cube are outside the visual hull, leaving out the views that object most."""
        pixels, z = self.camera.project(points)
        found = torch.stack([values_at(*pair) for pair in zip(self.clearance, pixels, strict=True)])
        beyond = (pixels - pixels.clamp(0, self.camera.width)).abs().amax(-1) * (found > 0)
        gaps = found.maximum(beyond) * z.clamp_min(0) / self.camera.focal[:, None]
        return gaps.T.topk(overruled + 1).values[:, -1]


@full_precision
def sample_maps(maps: Float[Tensor, "views c h w"], camera: Camera, points: Tensor) -> Float[Tensor, "views c n"]:
    pixels, _ = camera.project(points)
    grid = 2 * pixels / pixels.new_tensor([camera.width, camera.height]) - 1
    return grid_sample(maps.float(), grid[:, None], align_corners=False)[:, :, 0]


def _clearance(view: View, crops: Crops, least: float) -> Tensor:
    empty = crops.mask.numpy() < least
    mask = view.person()
    if view.coverage is None and any(edge.any() for edge in (mask[0], mask[-1], mask[:, 0], mask[:, -1])):
        # The picture cuts the person off, so it says nothing of what lies beyond it.
        pixels, _ = view.camera.project(crops.camera.position + crops.camera.rays().flatten(0, 1))
        shown = ((pixels > 0) & (pixels < torch.tensor(mask.shape[::-1]))).all(-1)
        empty &= shown.view(empty.shape).numpy()
    outside, inside = (cv2.distanceTransform(side.view(np.uint8), cv2.DIST_L2, 5) for side in (empty, ~empty))
    return torch.from_numpy(outside - (inside - 1).clip(0)).clamp(-len(empty), len(empty))


def square_crop(view: View, sphere: Sphere, size: int) -> Crops:
    return crop(view, sphere.camera(view.camera.position, size, size))


def as_sources(views: Sequence[View], crops: Sequence[Crops], sphere: Sphere, least: float = TRACE) -> Sources:
    """A pixel counts as person from a share of `least`."""
    every = stack(crops)
    cube = Cube(sphere.centre, 2 * sphere.radius, every.camera.rotation[0].T)
    clearance = torch.stack([_clearance(*pair, least) for pair in zip(views, crops, strict=True)])
    return Sources(every.image + 1 - every.mask[:, None], every.mask, clearance, cube.inside(every.camera), cube)


def crop_sources(
    views: Sequence[View], subject: Subject, up: Float[Tensor, "3"], size: int, least: float = TRACE
) -> Sources:
    sphere = Sphere.around(views, subject, up)
    return as_sources(views, [square_crop(view, sphere, size) for view in views], sphere, least)
