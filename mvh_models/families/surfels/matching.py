"""A first surface: the masks' visual hull, with its hollows found by sweeping each view's rays past its neighbours."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample, interpolate, max_pool2d

from mvh_models.geometry.camera import Camera, values_at
from mvh_models.geometry.mesh import Mesh
from mvh_models.render.fusion import fuse
from mvh_models.render.mesh import nearest_depth

ENOUGH, NEIGHBOURS, SEEING = 12, 7, 3
"""Views that matching needs, the most others that each is compared with, and the most that must see a point."""
WIDEST = 0.25
"""The least cosine between neighbours, beyond the nearest two."""
LARGEST = 256
"""Most pixels along a side at which views are matched."""
REACH, BEFORE, BEHIND, FINEST = 1.3, 0.03, 0.33, 0.008
"""Metres: about the person's middle that are carved, that are searched about the hull, and least of a pixel."""
HULL_CELL, CELL, STEP, AGREED = 2.5, 1.2, 0.9, 1.5
"""Pixels: of the hull's cells, of the surface's, between the depths tried, and within which two views agree."""
NORMALS, UNLIKE, DEEP = 0.25, 0.25, 0.03
"""The weight of normals against colours, the most that a pixel costs, and the cost of a metre behind the hull."""
Views = Float[Tensor, "views h w"]


@dataclass(frozen=True)
class Matches:
    depth: Views
    """0 where no two views agree on one."""
    surface: Mesh


def _neighbours(cameras: Camera, view: int) -> list[int]:
    cosines, order = (cameras.forward @ cameras.forward[view]).sort(descending=True)
    return order[1 : int((cosines > WIDEST).sum().clamp(3, NEIGHBOURS + 1))].tolist()


def _swept(looks: Float[Tensor, "views c h w"], cameras: Camera, view: int, hull: Mesh, step: float) -> Tensor:
    """The depth at which a view looks most like its neighbours, and NaN off it. The last channel is the mask."""
    camera = cameras[view]
    outer = nearest_depth(hull, camera)
    inside = (looks[view, -1] > 0.5) & outer.isfinite()
    index, offsets = inside.flatten().nonzero()[:, 0], torch.arange(-BEFORE - step, BEHIND + step, step)
    points = camera.unproject(camera.pixel_centres(index), outer[inside] + offsets[:, None])
    costs = []
    for other in _neighbours(cameras, view):
        grid = cameras[other].project(points)[0] * 2 / torch.tensor([camera.width, camera.height]) - 1
        seen = grid_sample(looks[other, None], grid[None], align_corners=False)[0]
        cost = looks.new_zeros(1, *inside.shape, len(offsets))
        cost[0, inside] = (seen - looks[view][:, None, inside]).abs().sum(0).clamp_max(UNLIKE).T
        costs.append(avg_pool2d(cost.movedim(3, 1), 3, 1, 1).movedim(1, 3)[0, inside])
    total = (
        torch.stack(costs, -1).topk(min(SEEING, len(costs) // 2 + 1), largest=False).values.mean(-1)
        + DEEP * offsets.abs()
    )
    best = total[:, 1:-1].argmin(1) + 1
    before, at, after = (total[range(len(best)), best + shift] for shift in (-1, 0, 1))
    between = ((before - after) / (2 * (before + after - 2 * at)).clamp_min(1e-6)).clamp(-0.5, 0.5)
    return torch.full_like(outer, torch.nan).masked_scatter(inside, outer[inside] + offsets[best] + step * between)


def _confirmed(depth: Views, cameras: Camera, view: int, tolerance: float) -> Tensor:
    camera, agreed = cameras[view], torch.zeros(depth[view].numel(), dtype=torch.bool)
    points = (camera.position + camera.rays() * depth[view, ..., None].nan_to_num()).flatten(0, 1)
    for other in _neighbours(cameras, view):
        pixels, z = cameras[other].project(points)
        agreed |= (values_at(depth[other], pixels) - z).abs() < tolerance
    return depth[view].where(agreed.view_as(depth[view]), torch.nan)


def match_views(
    images: Float[Tensor, "views 3 h w"],
    normals: Float[Tensor, "views 3 h w"],
    masks: Views,
    within: Views,
    cameras: Camera,
    centre: Float[Tensor, "3"],
) -> Matches:
    """Normals are in the world, and so alike from every side. Sparse rigs match wrongly, and get the plain hull."""
    looks = torch.cat([within[:, None], images, *[NORMALS * normals] * bool(normals.any()), masks[:, None]], 1)
    if (factor := LARGEST / max(looks.shape[2:])) < 1:
        looks = interpolate(looks, scale_factor=factor, recompute_scale_factor=True, mode="area")
    cameras, every = cameras.resized(looks.shape[3], looks.shape[2]), range(len(looks))
    pixel = max(float((cameras.depth_of(centre) / cameras.focal).median()), FINEST)
    seen, looks, bounds = looks[:, 0] > 0.5, looks[:, 1:], torch.stack([centre - REACH, centre + REACH])
    # A coarse hull loses thin parts unless the masks are grown.
    empty, clear = (seen & (mask < 0.5) for mask in (looks[:, -1], max_pool2d(looks[:, -1], 3, 1, 1)))
    depth = torch.full_like(looks[:, -1], torch.nan)
    hull = fuse(depth.masked_fill(clear, 0), looks[:, :3], cameras, bounds, HULL_CELL * pixel)
    if len(looks) >= ENOUGH:
        depth = torch.stack([_swept(looks, cameras, view, hull, STEP * pixel) for view in every])
        depth = torch.stack([_confirmed(depth, cameras, view, AGREED * pixel) for view in every])
    bounds = torch.stack(hull.vertices.aminmax(dim=0))
    surface = fuse(depth.masked_fill(empty, 0), looks[:, :3], cameras, bounds, CELL * pixel)
    return Matches(interpolate(depth.nan_to_num()[None], masks.shape[1:], mode="nearest-exact")[0], surface)
