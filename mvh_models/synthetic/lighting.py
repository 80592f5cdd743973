"""Light from a few lamps and from all round, with shadows, computed once per pose and shared by all views."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from mvh_models.geometry.camera import Camera, intrinsics, look_at
from mvh_models.geometry.mesh import Mesh
from mvh_models.render.mesh import nearest_depth
from mvh_models.synthetic.rigs import UP

SHADOW_SIZE = 224
LAMP_DISTANCE = 8.0
SKY_LAMPS = 9
"""Dim lamps that stand in for light from all round, so that hollows are darker."""


@dataclass(frozen=True)
class Lights:
    directions: Float[Tensor, "lamps 3"]
    """Towards each lamp. The first is the key light, which makes the highlights."""
    colours: Float[Tensor, "lamps 3"]
    ambient: float

    @classmethod
    def sample(cls, rng: np.random.Generator) -> "Lights":
        """From a studio's even light to a strong key."""
        contrast = rng.uniform(0.15, 1)
        azimuths = (
            rng.uniform(0, 2 * np.pi) + np.r_[np.arange(3) * 2.1 + rng.normal(0, 0.3, 3), np.arange(SKY_LAMPS) * 2.4]
        )
        heights = np.r_[rng.uniform(0.25, 0.8, 3), np.linspace(-0.2, 0.9, SKY_LAMPS)]
        across = np.sqrt(1 - heights**2)
        strengths = np.r_[0.3 + 0.45 * contrast, rng.uniform(0.25, 0.5, 2), np.full(SKY_LAMPS, 0.19 - 0.08 * contrast)]
        warmth = 1 + np.outer(rng.normal(0, 0.04, len(heights)) + rng.normal(0, 0.03), [1, 0, -1])
        directions = np.c_[np.cos(azimuths) * across, np.sin(azimuths) * across, -heights]
        return cls(torch.tensor(directions).float(), torch.tensor(strengths[:, None] * warmth).float(), 0.14)

    def on(self, mesh: Mesh, normals: Float[Tensor, "vertices 3"]) -> Float[Tensor, "vertices 4"]:
        """The factor by which each vertex's albedo is seen, and how much of the key light reaches it."""
        reached = torch.stack([_unshadowed(mesh, normals, direction) for direction in self.directions], 1)
        reached *= (normals @ self.directions.T).clamp_min(0)
        light = 1.22 * torch.tanh(
            (reached @ self.colours + self.ambient) ** 0.7 * 1.1
        )  # Roughly a camera's tone curve.
        return torch.cat([light, reached[:, :1]], 1)

    def highlight(self, camera: Camera, normals: np.ndarray) -> np.ndarray:
        """Blinn's term for the key light, from (3, n) normals."""
        return (normalize(self.directions[0] - camera.forward, dim=0).numpy() @ normals).clip(0.1, 1) ** 24 * 2


def _unshadowed(mesh: Mesh, normals: Tensor, direction: Float[Tensor, "3"]) -> Float[Tensor, "vertices"]:
    lens = intrinsics(SHADOW_SIZE * LAMP_DISTANCE / 2.5, SHADOW_SIZE / 2, SHADOW_SIZE / 2)
    lamp = Camera(lens, look_at(UP + LAMP_DISTANCE * direction, UP, UP), SHADOW_SIZE, SHADOW_SIZE)
    pixels, depth = lamp.project(mesh.vertices + 0.01 * normals)
    column, row = pixels.long().clamp(0, SHADOW_SIZE - 1).unbind(-1)
    return (1 - (depth - nearest_depth(mesh, lamp)[row, column] - 0.008) / 0.03).clamp(0, 1)
