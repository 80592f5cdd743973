"""Soft outlines for rasterised meshes, through which a silhouette has gradients."""

import numba
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from mvh_models.geometry.camera import Camera
from mvh_models.geometry.mesh import Mesh
from mvh_models.geometry.precision import full_precision
from mvh_models.render.mesh import NEAR, Fragments


@numba.njit(cache=True, nogil=True)
def _outermost_edges(xy: np.ndarray, z: np.ndarray, faces: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """Between neighbours in a row of which one is covered, the ends of the edge that passes farthest from that one."""
    height, width = covered.shape
    ends, reach = np.full((height, width - 1, 2), -1, np.int64), np.full((height, width - 1), -1.0)
    for face in range(len(faces)):
        if min(z[faces[face, 0]], z[faces[face, 1]], z[faces[face, 2]]) < NEAR:
            continue
        for corner in range(3):
            a, b = faces[face, corner], faces[face, (corner + 1) % 3]
            ax, ay, bx, by = xy[a, 0] - 0.5, xy[a, 1] - 0.5, xy[b, 0] - 0.5, xy[b, 1] - 0.5
            for row in range(max(int(np.ceil(min(ay, by))), 0), min(int(np.ceil(max(ay, by))), height)):
                x = ax + (bx - ax) * (row - ay) / (by - ay)
                left = int(np.floor(x))
                if 0 <= left < width - 1 and covered[row, left] != covered[row, left + 1]:
                    distance = x - left if covered[row, left] else left + 1 - x
                    if distance > reach[row, left]:
                        reach[row, left], ends[row, left, 0], ends[row, left, 1] = distance, a, b
    return ends


def _crossings(xy: np.ndarray, z: np.ndarray, faces: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """Rows of an edge's two vertices, the axis along which it is crossed, and the pixels inside and outside it."""
    found, index = [], np.arange(covered.size).reshape(covered.shape)
    for axis, (points, pixels, mask) in enumerate([(xy, index, covered), (xy[:, ::-1], index.T, covered.T)]):
        ends = _outermost_edges(np.ascontiguousarray(points), z, faces, np.ascontiguousarray(mask))
        row, left = np.nonzero(ends[..., 0] >= 0)
        (a, b), leads = ends[row, left].T, mask[row, left]
        across, down = np.abs(points[a] - points[b]).T
        rows = np.stack([a, b, np.full_like(a, axis), pixels[row, left + ~leads], pixels[row, left + leads]])
        found.append(rows[:, down >= across])  # A shallower edge is left to the other axis.
    return np.hstack(found)


@full_precision
def outlined(mesh: Mesh, camera: Camera, seen: Fragments, values: Float[Tensor, "n c"]) -> Float[Tensor, "c h w"]:
    """The fragments' values over zero, with each pixel on the outline weighted by its covered share.

    Only the outline against the background is softened, and not where one part of the mesh hides another.
    """
    xy, z = camera.project(mesh.vertices)
    covered = seen.image(torch.ones_like(seen.pixels, dtype=torch.bool))
    arrays = (tensor.detach().contiguous().cpu().numpy() for tensor in (xy, z, mesh.faces, covered))
    a, b, axis, inside, outside = torch.from_numpy(_crossings(*arrays)).to(z.device)
    order = torch.stack([axis, 1 - axis], 1)
    centre = camera.pixel_centres(inside)
    first, second = ((xy.index_select(0, end) - centre).gather(1, order) for end in (a, b))
    crossing = first[:, 0] - first[:, 1] * (second[:, 0] - first[:, 0]) / (second[:, 1] - first[:, 1])
    excess = crossing * (outside - inside).sign() - 0.5
    flat = seen.image(values).flatten(0, 1)
    flat = flat.index_add(0, torch.where(excess > 0, outside, inside), excess[:, None] * flat.index_select(0, inside))
    return flat.unflatten(0, (seen.height, seen.width)).permute(2, 0, 1)
