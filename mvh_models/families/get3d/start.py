"""The mean body in the A-pose as signed distances, for short runs to start from.

Checkpoints hold only what they add to it, so it must not change.
"""

import numpy as np
import torch
from jaxtyping import Float
from scipy.ndimage import binary_fill_holes
from scipy.spatial import KDTree
from torch import Tensor

from mvh_models.body.model import load_body
from mvh_models.geometry.mesh import Mesh
from mvh_models.synthetic.motion.actions import A_POSE
from mvh_models.synthetic.motion.keys import still_pose
from mvh_models.synthetic.traits import traits

CLOTH, FAR = 0.012, 0.25
"""Metres added all round, and at which distances are cut off."""


def body_distances(points: Float[Tensor, "x y z 3"]) -> Float[Tensor, "x y z"]:
    """In metres, negative inside. The middle of the body's surface is the origin."""
    with torch.device("cpu"):
        skin = Mesh(load_body()(still_pose(A_POSE)).vertices[0], torch.from_numpy(traits().skin_faces))
    corners = skin.vertices.numpy()[skin.faces.numpy()]
    normals, centres = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), corners.mean(1)
    centres -= np.average(centres, 0, np.linalg.norm(normals, axis=1))
    distances, nearest = KDTree(centres).query(points.numpy(), 4, distance_upper_bound=FAR)
    nearest = nearest.clip(max=len(centres) - 1)
    sides = ((points.numpy()[..., None, :] - centres[nearest]) * normals[nearest]).sum((-1, -2))
    distances = distances[..., 0].clip(max=FAR)
    signed = np.where((sides < 0) & (distances < FAR), -distances, distances) - CLOTH
    return torch.from_numpy(np.where(binary_fill_holes(signed < 0), -np.abs(signed), signed)).float()
