"""The mesh rasteriser: visibility in Numba without gradients, then interpolation in PyTorch with them."""

from dataclasses import dataclass

import numba
import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from mvh_models.geometry.camera import Camera
from mvh_models.geometry.mesh import Mesh
from mvh_models.geometry.precision import full_precision

NEAR = 0.01


@dataclass(frozen=True)
class Fragments:
    """The surface point seen at each covered pixel centre."""

    pixels: Int[Tensor, "n"]
    """Rising indices into the flattened image."""
    corners: Int[Tensor, "n 3"]
    barycentric: Float[Tensor, "n 3"]
    depth: Float[Tensor, "n"]
    width: int
    height: int

    def interpolate(self, attributes: Float[Tensor, "vertices channels"]) -> Float[Tensor, "n channels"]:
        planes = attributes.T.contiguous()  # PyTorch vectorises along the fragments, and not along a few channels.
        shares = zip(self.corners.T, self.barycentric.T, strict=True)
        a, b, c = (planes.index_select(1, corner) * weight for corner, weight in shares)
        return (a + b + c).T

    def image(self, values: Tensor, background: float = 0) -> Tensor:
        """Per-fragment values laid out as (h, w, ...)."""
        canvas = values.new_full((self.height * self.width, *values.shape[1:]), background)
        return canvas.index_copy_(0, self.pixels, values).unflatten(0, (self.height, self.width))


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _nearest_faces(
    xy: np.ndarray, z: np.ndarray, faces: np.ndarray, width: int, height: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel, the nearest face or -1, and the inverse of its depth."""
    nearest = np.full((height, width), -1, np.int32)
    closeness = np.zeros((height, width))
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        if min(z[a], z[b], z[c]) < NEAR:
            continue
        ax, ay, bx, by, cx, cy = xy[a, 0], xy[a, 1], xy[b, 0], xy[b, 1], xy[c, 0], xy[c, 1]
        left, right = int(np.ceil(min(ax, bx, cx) - 0.5)), int(np.floor(max(ax, bx, cx) - 0.5))
        top, bottom = int(np.ceil(min(ay, by, cy) - 0.5)), int(np.floor(max(ay, by, cy) - 0.5))
        by_a, by_b, by_c = 1.0 / z[a], 1.0 / z[b], 1.0 / z[c]
        for row in range(max(top, 0), min(bottom + 1, height)):
            for column in range(max(left, 0), min(right + 1, width)):
                x, y = column + 0.5, row + 0.5
                u = (bx - x) * (cy - y) - (by - y) * (cx - x)
                v = (cx - x) * (ay - y) - (cy - y) * (ax - x)
                w = (ax - x) * (by - y) - (ay - y) * (bx - x)
                # Without branches, which small faces would have mispredicted at every other pixel.
                inside = ((min(u, v, w) >= 0) | (max(u, v, w) <= 0)) & (abs(u + v + w) >= 1e-6)
                inverse_depth = inside * ((u * by_a + v * by_b + w * by_c) / (u + v + w))
                pixel = np.uint64(row), np.uint64(column)
                nearest[pixel] += (inverse_depth > closeness[pixel]) * (face - nearest[pixel])
                closeness[pixel] = max(closeness[pixel], inverse_depth)
    return nearest, closeness


@numba.njit(cache=True, nogil=True)
def _covered(nearest: np.ndarray) -> np.ndarray:
    """The columns, rows and faces of the pixels that have one."""
    found, count = np.empty((3, np.count_nonzero(nearest >= 0)), np.int32), 0
    for row in range(nearest.shape[0]):
        for column in range(nearest.shape[1]):
            if nearest[row, column] >= 0:
                found[0, count], found[1, count], found[2, count] = column, row, nearest[row, column]
                count += 1
    return found


def _visibility(xy: Tensor, z: Tensor, faces: Tensor, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    arrays = (tensor.detach().contiguous().cpu().numpy() for tensor in (xy, z, faces))
    return _nearest_faces(next(arrays), next(arrays), next(arrays), camera.width, camera.height)


def nearest_depth(mesh: Mesh, camera: Camera) -> Float[Tensor, "h w"]:
    """Camera z without gradients, and infinity where nothing is seen."""
    closeness = _visibility(*camera.project(mesh.vertices), mesh.faces, camera)[1]
    return 1 / torch.from_numpy(closeness).to(mesh.vertices)


@full_precision
def rasterize(mesh: Mesh, camera: Camera) -> Fragments:
    """Both sides of every face are drawn. A face with a corner nearer than 1 cm is dropped."""
    xy, z = camera.project(mesh.vertices)
    nearest = _visibility(xy, z, mesh.faces, camera)[0]
    columns, rows, faces = torch.from_numpy(_covered(nearest)).to(z.device)
    corners = torch.stack([corner.index_select(0, faces) for corner in mesh.faces.T.contiguous()])

    def at_corners(values: Tensor) -> list[Tensor]:
        return [values.contiguous().index_select(0, corner) for corner in corners]

    across, down = columns.to(z.dtype) + 0.5, rows.to(z.dtype) + 0.5
    x, y = [value - across for value in at_corners(xy[:, 0])], [value - down for value in at_corners(xy[:, 1])]
    areas = [x[p] * y[q] - y[p] * x[q] for p, q in ((1, 2), (2, 0), (0, 1))]
    a, b, c = (area / depth for area, depth in zip(areas, at_corners(z), strict=True))
    total, pixels = a + b + c, (rows * camera.width + columns).long()
    barycentric, depth = torch.stack([a, b, c]) / total, (areas[0] + areas[1] + areas[2]) / total
    return Fragments(pixels, corners.T, barycentric.T, depth, camera.width, camera.height)
