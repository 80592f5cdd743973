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
    """Indices into the flattened image."""
    corners: Int[Tensor, "n 3"]
    barycentric: Float[Tensor, "n 3"]
    depth: Float[Tensor, "n"]
    width: int
    height: int

    def interpolate(self, attributes: Float[Tensor, "vertices channels"]) -> Float[Tensor, "n channels"]:
        a, b, c = (attributes.index_select(0, self.corners[:, i]) * self.barycentric[:, i, None] for i in range(3))
        return a + b + c

    def image(self, values: Tensor, background: float = 0) -> Tensor:
        """Per-fragment values laid out as (h, w, ...)."""
        canvas = values.new_full((self.height * self.width, *values.shape[1:]), background)
        return canvas.index_copy(0, self.pixels, values).unflatten(0, (self.height, self.width))


@numba.njit(cache=True, nogil=True)
def _nearest_faces(
    xy: np.ndarray, z: np.ndarray, faces: np.ndarray, width: int, height: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel, the nearest face or -1, and the inverse of its depth."""
    nearest = np.full(height * width, -1, np.int64)
    closeness = np.zeros(height * width)
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        if min(z[a], z[b], z[c]) < NEAR:
            continue
        ax, ay, bx, by, cx, cy = xy[a, 0], xy[a, 1], xy[b, 0], xy[b, 1], xy[c, 0], xy[c, 1]
        left, right = int(np.ceil(min(ax, bx, cx) - 0.5)), int(np.floor(max(ax, bx, cx) - 0.5))
        top, bottom = int(np.ceil(min(ay, by, cy) - 0.5)), int(np.floor(max(ay, by, cy) - 0.5))
        for row in range(max(top, 0), min(bottom + 1, height)):
            for column in range(max(left, 0), min(right + 1, width)):
                x, y = column + 0.5, row + 0.5
                u = (bx - x) * (cy - y) - (by - y) * (cx - x)
                v = (cx - x) * (ay - y) - (cy - y) * (ax - x)
                w = (ax - x) * (by - y) - (ay - y) * (bx - x)
                if (min(u, v, w) < 0 < max(u, v, w)) or abs(u + v + w) < 1e-6:
                    continue
                inverse_depth = (u / z[a] + v / z[b] + w / z[c]) / (u + v + w)
                if inverse_depth > closeness[row * width + column]:
                    closeness[row * width + column] = inverse_depth
                    nearest[row * width + column] = face
    return nearest, closeness


def _visibility(xy: Tensor, z: Tensor, faces: Tensor, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    arrays = (tensor.detach().contiguous().cpu().numpy() for tensor in (xy, z, faces))
    return _nearest_faces(next(arrays), next(arrays), next(arrays), camera.width, camera.height)


def nearest_depth(mesh: Mesh, camera: Camera) -> Float[Tensor, "h w"]:
    """Camera z without gradients, and infinity where nothing is seen."""
    closeness = _visibility(*camera.project(mesh.vertices), mesh.faces, camera)[1]
    return 1 / torch.from_numpy(closeness).to(mesh.vertices).view(camera.height, camera.width)


@full_precision
def rasterize(mesh: Mesh, camera: Camera) -> Fragments:
    """Both sides of every face are drawn. A face with a corner nearer than 1 cm is dropped."""
    xy, z = camera.project(mesh.vertices)
    nearest = _visibility(xy, z, mesh.faces, camera)[0]
    covered = np.flatnonzero(nearest >= 0)
    pixels = torch.from_numpy(covered).to(z.device)
    corners = mesh.faces.index_select(0, torch.from_numpy(nearest[covered]).to(z.device))

    centres = camera.pixel_centres(pixels)
    a, b, c = (xy.index_select(0, corner) - centres for corner in corners.T)
    areas = torch.stack([p[:, 0] * q[:, 1] - p[:, 1] * q[:, 0] for p, q in ((b, c), (c, a), (a, b))])
    weights = areas / z.index_select(0, corners.T.flatten()).view(3, -1)
    total = weights.sum(0)
    return Fragments(pixels, corners, (weights / total).T, areas.sum(0) / total, camera.width, camera.height)
