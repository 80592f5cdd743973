"""Cameras as the published weights expect them: looking at the person from distance 1, in a world with z up."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

FIRST_AZIMUTH = 90
"""Where MVDream's front view stands: on +x."""


def camera_labels(azimuths: np.ndarray, elevations: np.ndarray) -> Float[Tensor, "views 16"]:
    """Row-major camera-to-world matrices with OpenGL's axes, from degrees round from the front and above the person."""
    around, above = np.radians(np.broadcast_arrays(azimuths + FIRST_AZIMUTH, elevations))
    backward = np.stack([np.cos(above) * np.sin(around), -np.cos(above) * np.cos(around), np.sin(above)], -1)
    right = np.stack([np.cos(around), np.sin(around), np.zeros_like(around)], -1)
    matrices = np.tile(np.eye(4, dtype=np.float32), (len(around), 1, 1))
    matrices[:, :3] = np.stack([right, np.cross(backward, right), backward, backward], -1)
    return torch.from_numpy(matrices).flatten(1)


def azimuth_cosines(labels: Float[Tensor, "*batch 16"]) -> Float[Tensor, "*batch"]:
    return labels[..., 4]
