"""Soft outlines for rasterised meshes, through which a silhouette has gradients."""

import cv2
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
def _near_outline(xy: np.ndarray, z: np.ndarray, faces: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """The drawn faces with pixels of both kinds around them, from the summed-area table of those that are covered."""
    height, width = sums.shape[0] - 1, sums.shape[1] - 1
    near = np.zeros(len(faces), np.bool_)
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        xs, ys = (xy[a, 0], xy[b, 0], xy[c, 0]), (xy[a, 1], xy[b, 1], xy[c, 1])
        left, right = min(max(int(min(xs)) - 1, 0), width), min(max(int(max(xs)) + 2, 0), width)
        top, bottom = min(max(int(min(ys)) - 1, 0), height), min(max(int(max(ys)) + 2, 0), height)
        count = sums[bottom, right] - sums[bottom, left] - sums[top, right] + sums[top, left]
        near[face] = 0 < count < (right - left) * (bottom - top) and min(z[a], z[b], z[c]) >= NEAR
    return faces[near]


@numba.njit(cache=True, nogil=True)
def _outermost_edges(xy: np.ndarray, faces: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """Between neighbours in a row of which one is covered, the edge that passes farthest from that one.

    Each is given as the row, the left neighbour's column and the edge's two ends.
    """
    height, width = covered.shape
    found: dict[tuple[int, int], tuple] = {(0, 0): (0.0, 0, 0)}  # From which Numba takes the types.
    found.clear()
    for face in range(len(faces)):
        for corner in range(3):
            a, b = np.int64(faces[face, corner]), np.int64(faces[face, (corner + 1) % 3])
            ax, ay, bx, by = xy[a, 0] - 0.5, xy[a, 1] - 0.5, xy[b, 0] - 0.5, xy[b, 1] - 0.5
            for row in range(max(int(np.ceil(min(ay, by))), 0), min(int(np.ceil(max(ay, by))), height)):
                x = ax + (bx - ax) * (row - ay) / (by - ay)
                left = int(np.floor(x))
                if 0 <= left < width - 1 and covered[row, left] != covered[row, left + 1]:
                    distance = x - left if covered[row, left] else left + 1 - x
                    if (row, left) not in found or distance > found[row, left][0]:
                        found[row, left] = distance, a, b
    edges = np.empty((len(found), 4), np.int64)
    for i, ((row, left), (_, a, b)) in enumerate(found.items()):
        edges[i] = row, left, a, b
    return edges


def _crossings(
    width: int, height: int, xy: np.ndarray, z: np.ndarray, faces: np.ndarray, pixels: np.ndarray
) -> np.ndarray:
    """Rows of an edge's two vertices, the axis along which it is crossed, and the pixels inside and outside it."""
    covered = np.zeros((height, width), bool)
    covered.ravel()[pixels] = True
    found, faces = [], _near_outline(xy, z, faces, cv2.integral(covered.view(np.uint8)))
    for axis, (points, mask) in enumerate([(xy, covered), (xy[:, ::-1].copy(), covered.T)]):
        row, left, a, b = _outermost_edges(points, faces, mask).T
        leads, (next_row, next_column) = mask[row, left], mask.strides
        inside, outside = (row * next_row + (left + step) * next_column for step in (~leads, leads))
        across, down = np.abs(points[a] - points[b]).T
        rows = np.stack([a, b, np.full_like(a, axis), inside, outside])
        found.append(rows[:, down >= across])  # A shallower edge is left to the other axis.
    return np.ascontiguousarray(np.hstack(found))


@full_precision
def outlined(mesh: Mesh, camera: Camera, seen: Fragments, values: Float[Tensor, "n c"]) -> Float[Tensor, "c h w"]:
    """The fragments' values over zero, with each pixel on the outline weighted by its covered share.

    Only the outline against the background is softened, and not where one part of the mesh hides another.
    """
    xy, z = camera.project(mesh.vertices)
    arrays = (tensor.detach().contiguous().cpu().numpy() for tensor in (xy, z, mesh.faces, seen.pixels))
    a, b, axis, inside, outside = torch.from_numpy(_crossings(seen.width, seen.height, *arrays)).to(z.device)
    order = torch.stack([axis, 1 - axis], 1)
    centre = camera.pixel_centres(inside)
    first, second = ((xy.index_select(0, end) - centre).gather(1, order) for end in (a, b))
    crossing = first[:, 0] - first[:, 1] * (second[:, 0] - first[:, 0]) / (second[:, 1] - first[:, 1])
    excess = crossing * (outside - inside).sign() - 0.5
    planes = values.T.contiguous()
    changes = excess * planes.index_select(1, torch.searchsorted(seen.pixels, inside))
    flat = planes.new_zeros(len(planes), seen.height * seen.width).index_add_(1, seen.pixels, planes)
    return flat.index_add_(1, torch.where(excess > 0, outside, inside), changes).unflatten(1, (seen.height, seen.width))
