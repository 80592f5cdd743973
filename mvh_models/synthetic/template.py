"""The open body's mean T-pose, on which garments are cut: x to its left, y up, z forward, in metres."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from scipy import sparse
from scipy.spatial import ConvexHull
from torch import Tensor

from mvh_models.body.model import OPEN_BODY_FILE, load_body
from mvh_models.geometry.mesh import Mesh
from mvh_models.io.arrays import read_arrays

CHIN, HIPS, KNEE, ANKLE = 0.215, -0.42, -0.75, -1.18
SHOULDER, WRIST = 0.174, 0.65
"""Heights and sideways distances of landmarks."""


@dataclass(frozen=True)
class Template:
    points: Float[Tensor, "vertices 3"]
    normals: Float[Tensor, "vertices 3"]
    drape: Float[Tensor, "vertices 3"]
    """Offsets that smooth anatomy away under cloth, and close the toes into a shoe."""
    body_faces: Int[Tensor, "body 3"]
    skirt_faces: Int[Tensor, "skirt 3"]
    hair_faces: Int[Tensor, "hair 3"]
    is_skirt: Bool[Tensor, "vertices"]
    is_hair: Bool[Tensor, "vertices"]


def _smoothed(points: np.ndarray, faces: np.ndarray, rounds: int = 14) -> np.ndarray:
    """Laplacian smoothing with its shrinkage added back."""
    edges = np.concatenate([faces[:, [0, 1]], faces[:, [1, 2]], faces[:, [2, 0]]]).T
    links = sparse.coo_array((np.ones(edges.shape[1]), edges), (len(points),) * 2) + sparse.eye_array(len(points))
    average = (sparse.diags_array(1 / links.sum(1)) @ links).tocsr()
    passes = [points]
    for _ in range(2 * rounds):
        passes.append(average @ passes[-1])
    return 2 * passes[rounds] - passes[-1]


def _on_hull(points: np.ndarray) -> np.ndarray:
    """Each point pushed from the middle out to the convex hull."""
    middle = (points.min(0) + points.max(0)) / 2
    planes = ConvexHull(points - middle).equations
    gauge = ((points - middle) @ planes[:, :3].T / -planes[:, 3]).max(1, keepdims=True)
    return middle + (points - middle) / gauge


@cache
def template() -> Template:
    body = load_body()
    helpers = read_arrays(OPEN_BODY_FILE, ("f_skirt", "f_hair"))
    skirt, hair = (torch.from_numpy(helpers[key].astype(np.int64)) for key in ("f_skirt", "f_hair"))
    points, index = body.template.numpy(), torch.arange(len(body.template))
    draped = _smoothed(points, body.faces.numpy())
    for side in (-1, 1):
        foot = torch.isin(index, body.faces).numpy() & (points[:, 1] < ANKLE - 0.015) & (points[:, 0] * side > 0)
        draped[foot] = _on_hull(points[foot])
    draped_points = torch.from_numpy(draped).float()
    normals = Mesh(draped_points, torch.cat([body.faces, skirt, hair])).vertex_normals()
    drape = draped_points - body.template
    return Template(
        body.template, normals, drape, body.faces, skirt, hair, *(torch.isin(index, f) for f in (skirt, hair))
    )
