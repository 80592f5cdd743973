"""A mesh of surfels, fused from their depth all round."""

import math

import torch

from mvh_models.data.sphere import Sphere
from mvh_models.geometry.batch import stack
from mvh_models.geometry.mesh import Mesh
from mvh_models.geometry.surfels import Surfels
from mvh_models.render.fusion import fuse
from mvh_models.render.surfels import render_surfels

VIEWS = 24
GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


def fused_mesh(surfels: Surfels, cell: float) -> Mesh:
    bounds = torch.stack([surfels.means.amin(0), surfels.means.amax(0)])
    centre = bounds.mean(0)
    sphere = Sphere(centre, (surfels.means - centre).norm(dim=1).max() + 10 * cell, centre.new_tensor([0, 0, 1]))
    index = torch.arange(VIEWS, device=centre.device)
    heights, turns = 1 - (2 * index + 1) / VIEWS, GOLDEN_ANGLE * index
    level = (1 - heights.square()).sqrt()
    positions = centre + 4 * sphere.radius * torch.stack([level * turns.cos(), level * turns.sin(), heights], 1)
    size = math.ceil(3 * float(sphere.radius) / cell)
    cameras = [sphere.camera(position, size, size) for position in positions]
    drawn = stack([render_surfels(surfels, camera) for camera in cameras])
    colours = drawn.image / drawn.alpha[:, None].clamp_min(0.5)
    solid, spread = drawn.alpha >= 0.5, drawn.distortion.clamp_min(0).sqrt() / drawn.alpha.clamp_min(0.5)
    layered = solid & (spread > 2 * spread[solid].median() + cell)  # Their depth lies between two surfaces.
    return fuse((drawn.depth * solid).masked_fill(layered, torch.nan), colours, stack(cameras), bounds, cell)
