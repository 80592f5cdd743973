"""A mesh from depth maps, through a truncated signed distance volume (Curless and Levoy, 1996)."""

import numpy as np
import torch
from jaxtyping import Float
from scipy.ndimage import binary_fill_holes
from skimage.measure import marching_cubes
from torch import Tensor

from mvh_models.errors import DataError
from mvh_models.geometry.camera import Camera, values_at
from mvh_models.geometry.mesh import Mesh

TRUNCATION = 3
"""In cells."""


def fuse(
    depth: Float[Tensor, "views h w"],
    images: Float[Tensor, "views 3 h w"],
    camera: Camera,
    bounds: Float[Tensor, "2 3"],
    cell: float,
) -> Mesh:
    """A closed, coloured surface within `bounds`. The cameras see all of it; depth is 0 off it, and NaN if unsure."""
    reach, corner = TRUNCATION * cell, bounds[0] - 2 * TRUNCATION * cell
    shape = ((bounds[1] - corner) / cell + 2 * TRUNCATION).ceil().long().tolist()
    points = corner + cell * torch.cartesian_prod(*(torch.arange(side, device=depth.device) for side in shape))

    def ahead(view: int, points: Tensor) -> Tensor:
        """How far points lie before the surface that a view sees, in units of the truncation."""
        pixels, z = camera[view].project(points)
        seen = values_at(depth[view], pixels)
        return torch.where(seen == 0, torch.inf, (seen - z) / reach).nan_to_num(-torch.inf, torch.inf, -torch.inf)

    distances = points.new_ones(len(points))
    index, total, count = torch.arange(len(points), device=depth.device), 0 * distances, 0 * distances
    for view in range(len(depth)):
        found = ahead(view, points[index])
        if not (kept := found < 4 * TRUNCATION).all():  # What one view sees well clear of the subject is empty.
            index, total, count, found = index[kept], total[kept], count[kept], found[kept]
        total, count = total + found.clamp(-1, 1) * (found > -1), count + (found > -1)
    distances[index] = torch.where(count > 0, total / count.clamp_min(1), -1)
    if distances.min() >= 0:
        raise DataError("The reconstruction has no solid surface to make a mesh of.")
    volume = np.pad(distances.view(shape).cpu().numpy(), 1, constant_values=1)
    volume[binary_fill_holes(volume < 0) & (volume >= 0)] = -1
    grid, faces, _, _ = marching_cubes(volume, 0, allow_degenerate=False)
    vertices = corner + cell * (torch.from_numpy(grid.copy()).to(corner) - 1)

    colours, weights = torch.zeros_like(vertices), vertices.new_zeros(len(vertices), 1)
    for view in range(len(depth)):
        weight = 1 / (ahead(view, vertices)[:, None].square() + 0.1).square()
        colours += weight * values_at(images[view], camera[view].project(vertices)[0]).T
        weights += weight
    return Mesh(vertices, torch.from_numpy(faces.astype(np.int64)).to(index), colours / weights.clamp_min(1e-20))
