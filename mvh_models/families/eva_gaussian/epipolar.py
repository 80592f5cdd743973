"""Looking along a ray's epipolar line in another view."""

from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import normalize

from mvh_models.families.eva_gaussian.matching import sample
from mvh_models.geometry.camera import Camera
from mvh_models.geometry.precision import full_precision
from mvh_models.nn.pixels import Pixels

WIDEST_PAIR = 100.0
"""Degrees beyond which a second partner shares too little surface to be worth asking."""


@dataclass(frozen=True)
class Partner:
    """For each view of a flattened batch, one other view of its scene."""

    index: Int[Tensor, "views"]
    weight: Float[Tensor, "views"]
    """A view's weights add up to one over its partners."""

    def pick(self, maps: Float[Tensor, "views c h w"]) -> Float[Tensor, "views c h w"]:
        """Each view's partner's map. It and its gradient stay channels-last."""
        return maps.permute(0, 2, 3, 1).index_select(0, self.index).permute(0, 3, 1, 2)


@full_precision
def nearest_partners(camera: Camera, centre: Float[Tensor, "batch 3"]) -> list[Partner]:
    """Each view's nearest view by angle, and its second nearest where there is one."""
    towards = normalize(camera.position - centre[:, None], dim=-1)
    batch, views = towards.shape[:2]
    angles = (towards @ towards.mT).clamp(-1, 1).acos().rad2deg() + 360 * torch.eye(views, device=centre.device)
    angles, nearest = angles.topk(min(views - 1, 2), largest=False)
    weights = (angles <= angles[..., :1].clamp_min(WIDEST_PAIR)) * (180.1 - angles).square()
    weights = (weights / weights.sum(-1, keepdim=True)).flatten(0, 1)
    index = (nearest + views * torch.arange(batch, device=centre.device)[:, None, None]).flatten(0, 1)
    return [Partner(*columns) for columns in zip(index.T, weights.T, strict=True)]


@full_precision
def places_along(
    other: Camera, own: Camera, rays: Pixels, depths: Float[Tensor, "views #n d"]
) -> tuple[Float[Tensor, "views n d 2"], Float[Tensor, "views n d"]]:
    """Where points along rays of `own` lie in the pictures of `other`, from -1 to 1; and those points' z."""
    own = own.resized(rays.width, rays.height)
    matrix = other.resized(2, 2).window(1, 1, 2, 2).K @ other.rotation
    start = (matrix @ (own.position - other.position)[..., None])[..., None]
    step = matrix @ own.directions(own.pixel_centres(rays.index)).mT
    x, y, z = (torch.addcmul(start[:, axis], step[:, axis, :, None], depths) for axis in range(3))
    z = z.clamp_min(0.01)
    return torch.stack([x / z, y / z], -1), z


def look_along(
    maps: Float[Tensor, "views c h w"], other: Camera, own: Camera, rays: Pixels, depths: Float[Tensor, "views #n d"]
) -> tuple[Float[Tensor, "views c n d"], Float[Tensor, "views n d"]]:
    """What `maps`, which cover the pictures of `other`, hold at points along rays of `own`; and those points' z."""
    places, z = places_along(other, own, rays, depths)
    return sample(maps, places), z
