"""Diffuse studio light with cast shadows, computed once per pose and shared by all views."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from mvh_models.geometry.camera import Camera, intrinsics, look_at
from mvh_models.geometry.mesh import Mesh
from mvh_models.render.mesh import rasterize
from mvh_models.synthetic.rigs import UP

SHADOW_SIZE = 192
LAMP_DISTANCE = 6.0


def _unshadowed(mesh: Mesh, normals: Tensor, direction: Float[Tensor, "3"]) -> Float[Tensor, "vertices"]:
    lens = intrinsics(SHADOW_SIZE * LAMP_DISTANCE / 2.6, SHADOW_SIZE / 2, SHADOW_SIZE / 2)
    lamp = Camera(lens, look_at(UP + LAMP_DISTANCE * direction, UP, UP), SHADOW_SIZE, SHADOW_SIZE)
    fragments = rasterize(mesh, lamp)
    nearest = fragments.image(fragments.depth, background=2 * LAMP_DISTANCE)
    pixels, depth = lamp.project(mesh.vertices + 0.015 * normals)
    column, row = pixels.long().clamp(0, SHADOW_SIZE - 1).unbind(-1)
    return (1 - (depth - nearest[row, column] - 0.015) / 0.05).clamp(0, 1)


def illuminate(
    mesh: Mesh, normals: Float[Tensor, "vertices 3"], rng: np.random.Generator
) -> Float[Tensor, "vertices 3"]:
    """The factor by which each vertex's albedo is seen."""
    ambient = rng.uniform(0.15, 0.55)
    light = (ambient * (1 + 0.4 * normals @ UP))[:, None].repeat(1, 3)
    first = rng.uniform(0, 2 * np.pi)
    for index in range(3):
        azimuth, elevation = first + index * 2.1 + rng.normal(0, 0.3), rng.uniform(0.2, 1.1)
        direction = torch.tensor([np.cos(azimuth), np.sin(azimuth), -np.tan(elevation)]).float() * np.cos(elevation)
        colour = torch.tensor((1.05 - ambient) * rng.uniform(0.4, 1) * rng.uniform(0.92, 1.08, 3)).float()
        light += ((normals @ direction).clamp_min(0) * _unshadowed(mesh, normals, direction))[:, None] * colour
    return light**0.6  # Roughly a camera's tone curve.
