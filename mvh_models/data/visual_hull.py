"""The baseline that a reconstruction must beat: the visual hull, coloured from the nearest view."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from mvh_models.data.cube import HALF_DIAGONAL, Sources, sample_maps
from mvh_models.geometry.camera import Camera


def visual_hull(sources: Sources, camera: Camera) -> Float[Tensor, "3 h w"]:
    """Over black. Each ray steps on by its distance from the hull until it is inside, or has left the cube."""
    camera = sources.cube.inside(camera)
    origin, rays = camera.position, normalize(camera.rays().flatten(0, 1), dim=-1)
    nearest = -rays @ origin
    active = ((origin + rays * nearest[:, None]).norm(dim=1) < HALF_DIAGONAL).nonzero()[:, 0]
    lengths, hit = (nearest - HALF_DIAGONAL).clamp_min(0), torch.zeros_like(nearest, dtype=torch.bool)
    while len(active):
        gaps = sources.gaps(origin + rays[active] * lengths[active, None])
        hit[active] = gaps == 0
        lengths[active] += 0.7 * gaps.clamp_min(0.5 / sources.camera.width) * (gaps > 0)
        active = active[(gaps > 0) & (lengths[active] < nearest[active] + HALF_DIAGONAL)]
    view = (sources.camera.forward @ normalize(-origin, dim=0)).argmax()[None]
    coverage = sources.coverage[view, None]
    maps = torch.cat([sources.pictures[view] - (1 - coverage), coverage], 1)  # Without the white ground.
    found = sample_maps(maps, sources.camera[view], origin + rays * lengths[:, None])[0].T
    return (found[:, :3] / found[:, 3:].clamp_min(1e-3) * hit[:, None]).T.view(3, camera.height, camera.width)
