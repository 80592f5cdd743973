"""The points of a fitted body that carry GP-NeRF's codes."""

from functools import cache

import numpy as np
import roma
import torch
from jaxtyping import Int
from scipy.spatial import KDTree
from torch import Tensor

from mvh_models.body.model import Body, BodyParams, load_body
from mvh_models.geometry.mesh import Mesh
from mvh_models.nerf.scene import Anchors


def _skin(body: Body) -> tuple[np.ndarray, np.ndarray]:
    """The vertices that faces use, and their places at rest on a body of unit height."""
    used = np.unique(body.faces.numpy())
    points = body.template.numpy()[used]
    return used, (points - (points.min(0) + points.max(0)) / 2) / np.ptp(points[:, 1])


@cache
def _spread(count: int) -> np.ndarray:
    """Places on the open body, each the furthest from those before it."""
    points = np.ascontiguousarray(_skin(load_body())[1].T)
    chosen, distances = [], np.full(points.shape[1], np.inf, np.float32)
    for _ in range(count):
        chosen.append(int(distances.argmax()))
        np.minimum(distances, np.square(points - points[:, chosen[-1:]]).sum(0), out=distances)
    return points.T[chosen]


@cache
def chosen_vertices(body: Body, count: int) -> Int[Tensor, "count"]:
    """The same places on any body, so that a model trained on one kind of fit runs on another."""
    used, points = _skin(body)
    return torch.from_numpy(used[KDTree(points).query(_spread(count))[1]])


def anchors_on(body: Body, params: BodyParams, count: int) -> Anchors:
    vertices, chosen = body(params).vertices[0], chosen_vertices(body, count)
    normals = Mesh(vertices, body.faces).vertex_normals()
    return Anchors(vertices[chosen], normals[chosen], roma.rotvec_to_rotmat(params.global_orient[0]))
